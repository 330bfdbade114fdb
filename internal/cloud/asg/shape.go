package asg

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// Shape is the size of an instance type. Pods is as many as the VPC CNI has addresses for, without prefix delegation.
type Shape struct{ VCPUs, MiB, Pods int64 }

// Shapes describes up to 100 instance types.
func (c *Client) Shapes(ctx context.Context, names []string) (map[string]Shape, error) {
	in := &ec2.DescribeInstanceTypesInput{}
	for _, name := range names {
		in.InstanceTypes = append(in.InstanceTypes, types.InstanceType(name))
	}
	out, err := c.ec2.DescribeInstanceTypes(ctx, in)
	if err != nil {
		return nil, fmt.Errorf("describing instance types: %w", err)
	}
	shapes := map[string]Shape{}
	for _, t := range out.InstanceTypes {
		interfaces, addresses := aws.ToInt32(t.NetworkInfo.MaximumNetworkInterfaces), aws.ToInt32(t.NetworkInfo.Ipv4AddressesPerInterface)
		shapes[string(t.InstanceType)] = Shape{
			VCPUs: int64(aws.ToInt32(t.VCpuInfo.DefaultVCpus)), MiB: aws.ToInt64(t.MemoryInfo.SizeInMiB),
			Pods: int64(interfaces*(addresses-1) + 2),
		}
	}
	return shapes, nil
}

package infra

import (
	"fmt"

	"github.com/aws/aws-cdk-go/awscdk/v2/awsec2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslambda"
	"github.com/aws/jsii-runtime-go"

	"github.com/asg-drainer/asg-drainer/internal/blueprint"
)

func (in *Installation) addNetwork() {
	network := in.cfg.Network
	in.securityGroups = *jsii.Strings(network.SecurityGroupIDs...)
	if !network.OwnsSecurityGroup() {
		return
	}
	group := awsec2.NewCfnSecurityGroup(in.Construct, new("SecurityGroup"), &awsec2.CfnSecurityGroupProps{
		GroupDescription: new(blueprint.GroupDescription), VpcId: &network.VPCID,
	})
	in.securityGroups = []*string{group.AttrGroupId()}
	// A security group cannot be deleted while another refers to it, so these rules must go with the stack.
	for _, rule := range network.Ingress {
		port, id := float64(rule.Port), fmt.Sprintf("Ingress-%s-port%d", rule.SecurityGroupID, rule.Port)
		awsec2.NewCfnSecurityGroupIngress(in.Construct, &id, &awsec2.CfnSecurityGroupIngressProps{
			GroupId: &rule.SecurityGroupID, SourceSecurityGroupId: group.AttrGroupId(),
			IpProtocol: new("tcp"), FromPort: &port, ToPort: &port,
		})
	}
}

// joinNetwork sets the ids directly: the CDK's own VPC types need a look-up or the zones.
func (in *Installation) joinNetwork(function awslambda.Function) {
	if in.cfg.Network.VPCID == "" {
		return
	}
	function.Node().DefaultChild().(awslambda.CfnFunction).SetVpcConfig(&awslambda.CfnFunction_VpcConfigProperty{
		SubnetIds: jsii.Strings(in.cfg.Network.SubnetIDs...), SecurityGroupIds: &in.securityGroups,
	})
}

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/spf13/cobra"

	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/config"
)

func (s *session) initCommand() *cobra.Command {
	return &cobra.Command{
		Use: "init CLUSTER", Short: "Write a commented drainer.yaml for an EKS cluster",
		Example: "  drainctl init prod --region eu-west-1", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, arguments []string) error {
			text, err := s.draft(cmd.Context(), arguments[0])
			if err != nil {
				return err
			}
			file, err := os.OpenFile(s.configPath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
			if errors.Is(err, fs.ErrExist) {
				return fmt.Errorf("%s exists already; move it, or name another file with --config", s.configPath)
			} else if err != nil {
				return err
			}
			_, err = file.WriteString(text)
			if err := errors.Join(err, file.Close()); err != nil {
				return err
			}
			return s.say(fmt.Sprintf("Wrote %s. Read it, then: drainctl rbac | kubectl apply -f -, npx cdk deploy, drainctl doctor", s.configPath))
		},
	}
}

func (s *session) draft(ctx context.Context, cluster string) (string, error) {
	cfg, err := s.loadAWS(ctx)
	if err != nil {
		return "", err
	}
	out, err := eks.NewFromConfig(cfg).DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &cluster})
	if err != nil {
		return "", fmt.Errorf("describing cluster %s in %s: %w", cluster, cfg.Region, err)
	}
	scaling := asg.New(cfg)
	byKey, keyErr := scaling.Tagged(ctx, "kubernetes.io/cluster/"+cluster, "")
	byValue, valueErr := scaling.Tagged(ctx, "eks:cluster-name", cluster)
	groups, err := scaling.Groups(ctx, slices.Compact(slices.Sorted(slices.Values(append(byKey, byValue...))))...)
	if err := errors.Join(keyErr, valueErr, err); err != nil {
		return "", err
	}
	name := cmp.Or(s.name, regexp.MustCompile(`[^A-Za-z0-9]`).ReplaceAllString(cluster[:min(len(cluster), 32)], "-"))

	var text strings.Builder
	fmt.Fprintf(&text, "# docs/configuration.md lists every key.\nname: %q\n\ncluster:\n  name: %q\n", name, cluster)
	if access := out.Cluster.AccessConfig; access != nil && access.AuthenticationMode == ekstypes.AuthenticationModeConfigMap {
		text.WriteString("  # The cluster uses only aws-auth. After the deploy, drainctl rbac prints the mapping to add.\n  accessEntry: false\n")
	}
	text.WriteString("\n# With no hooks, nothing is drained or changed. Deploy, try drainctl doctor and drainctl plan,\n" +
		"# then set this to true and deploy again.\nhooks: false\n")
	draftGroups(&text, groups, name)
	text.WriteString("\n# Drain as many nodes at once as their workloads allow.\ndrain:\n  maxConcurrent: auto\n")
	vpc := out.Cluster.ResourcesVpcConfig
	if vpc != nil && (!vpc.EndpointPublicAccess || !slices.Contains(vpc.PublicAccessCidrs, "0.0.0.0/0")) {
		fmt.Fprintf(&text, `
# The endpoint is not open to the internet, so the functions run in the cluster's VPC. Keep only
# private subnets that have a NAT gateway or the endpoints of docs/private-clusters.md.
network:
  vpcId: %s
  subnetIds: [%s]
  securityGroupIds: [%s]
`, aws.ToString(vpc.VpcId), strings.Join(vpc.SubnetIds, ", "), aws.ToString(vpc.ClusterSecurityGroupId))
	}
	return text.String(), nil
}

func draftGroups(text *strings.Builder, groups []asg.Group, name string) {
	var own, managed []string
	for _, group := range groups {
		if group.Tags["eks:nodegroup-name"] != "" {
			managed = append(managed, fmt.Sprintf("  # - name: %q\n", group.Name))
		} else {
			own = append(own, fmt.Sprintf("  - name: %q\n", group.Name))
		}
	}
	if len(own) == 0 || len(own) > config.MaxGroups {
		fmt.Fprintf(text, "\n# The cluster has %d groups of its own. Tag each that should be drained %s=%s.\ndiscover: true\n",
			len(own), config.OptInTag, name)
		own = nil
	}
	text.WriteString("\ngroups:\n" + strings.Join(own, ""))
	if managed != nil {
		const note = "  # EKS drains its managed node groups itself. List one only to wait longer than its 15 minutes.\n"
		text.WriteString(note + strings.Join(managed, ""))
	}
}

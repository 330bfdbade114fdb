package awssim

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
)

// Cluster is what DescribeCluster returns.
type Cluster struct {
	Name     string
	Endpoint string
	CA       []byte
	// Private has no public endpoint. ConfigMapOnly takes no access entries.
	Private, ConfigMapOnly bool
}

// CreateCluster makes a cluster known to EKS.
func (c *Cloud) CreateCluster(cluster Cluster) {
	defer c.lock()()
	c.clusters[cluster.Name] = cluster
}

// DeleteCluster makes EKS forget a cluster.
func (c *Cloud) DeleteCluster(name string) {
	defer c.lock()()
	delete(c.clusters, name)
}

func eksOperations() map[string]operation {
	return map[string]operation{"DescribeCluster": {
		run:      (*Cloud).describeCluster,
		resource: func(_ *Cloud, r *request) resource { return resource{arn: ARN("eks", "cluster/"+r.form.Get("name"))} },
	}}
}

func (c *Cloud) describeCluster(r *request) ([]byte, *apiError) {
	cluster, found := c.clusters[r.form.Get("name")]
	if !found {
		message := "No cluster found for name: " + r.form.Get("name") + "."
		return nil, &apiError{status: http.StatusNotFound, code: "ResourceNotFoundException", message: message}
	}
	mode := map[bool]string{true: "CONFIG_MAP", false: "API_AND_CONFIG_MAP"}[cluster.ConfigMapOnly]
	return fmt.Appendf(nil, `{"cluster":{"name":%s,"status":"ACTIVE","endpoint":%q,`+
		`"certificateAuthority":{"data":%s},"accessConfig":{"authenticationMode":%q},
		"resourcesVpcConfig":{"vpcId":"vpc-0123456789abcdef0","subnetIds":%s,`+
		`"clusterSecurityGroupId":"sg-0123456789abcdef0",
		"endpointPublicAccess":%t,"endpointPrivateAccess":true,"publicAccessCidrs":["0.0.0.0/0"]}}}`,
		mustJSON(cluster.Name), cluster.Endpoint, mustJSON(cluster.CA), mode,
		mustJSON(slices.Sorted(maps.Keys(c.network.Subnets))), !cluster.Private), nil
}

package awssim

import (
	"fmt"
	"strings"
)

const defaultType = "m7g.large"

// typeSize is a size of instance, whatever its family.
type typeSize struct{ vCPUs, interfaces, addresses int }

var (
	typeSizes = map[string]typeSize{
		"medium": {1, 2, 4}, "large": {2, 3, 10}, "xlarge": {4, 4, 15}, "2xlarge": {8, 4, 15}, "4xlarge": {16, 8, 30},
	}
	gibPerVCPU = map[string]int{"c": 2, "m": 4, "r": 8}
)

// TypeShape knows the families c, m and r, from medium to 4xlarge.
func TypeShape(name string) (vCPUs, gib int, known bool) {
	family, size, _ := strings.Cut(name, ".")
	vCPUs = typeSizes[size].vCPUs
	gib = vCPUs * gibPerVCPU[family[:min(1, len(family))]]
	return vCPUs, gib, gib > 0
}

func (c *Cloud) describeTypes(r *request) ([]byte, *apiError) {
	var items []element
	for _, name := range r.members("InstanceType") {
		vCPUs, gib, known := TypeShape(name)
		if !known {
			return nil, refuse("InvalidInstanceType", fmt.Sprintf("The following supplied instance types do not exist: [%s]", name))
		}
		_, size, _ := strings.Cut(name, ".")
		items = append(items, wrap("item", leaf("instanceType", name),
			wrap("vCpuInfo", count("defaultVCpus", vCPUs)), wrap("memoryInfo", count("sizeInMiB", gib<<10)),
			wrap("networkInfo", count("maximumNetworkInterfaces", typeSizes[size].interfaces),
				count("ipv4AddressesPerInterface", typeSizes[size].addresses))))
	}
	return join(wrap("instanceTypeSet", items...)), nil
}

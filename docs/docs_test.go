package docs

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func firstGroups(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func TestEndpointsAreThoseOfTheServicesThatTheFunctionsCall(t *testing.T) {
	const ownImports = `{{if and .Module .Module.Main}}{{join .Imports "\n"}}{{end}}`
	imports, err := exec.Command("go", "list", "-deps", "-f", ownImports, "../lambda/...").Output()
	require.NoError(t, err)
	// STS only signs, and the answer to CloudFormation goes to S3 with no SDK.
	called := strings.NewReplacer(
		"service/sts\n", "\n", "aws-lambda-go/cfn", "aws-sdk-go-v2/service/s3", "balancingv2", "balancing",
		"service/cloudwatch", "service/monitoring",
	).Replace(string(imports))
	services := slices.Compact(slices.Sorted(slices.Values(firstGroups(`(?m)aws-sdk-go-v2/service/(\w+)$`, called))))

	page, err := os.ReadFile("guides/private-clusters.md")
	require.NoError(t, err)
	require.ElementsMatch(t, services, firstGroups("(?m)^\\| `(\\w+)` \\|", string(page)))
}

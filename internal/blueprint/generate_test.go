package blueprint_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/blueprint"
)

func TestTerraformHasTheDefinitionsOfToday(t *testing.T) {
	files, err := blueprint.Generated()
	require.NoError(t, err)
	committed, err := filepath.Glob("../../terraform/generated/*")
	require.NoError(t, err)
	require.Len(t, committed, len(files))
	for path, wanted := range files {
		has, err := os.ReadFile(filepath.Join("../../terraform", path))
		require.NoError(t, err)
		require.Equal(t, string(wanted), string(has), "terraform/%s is stale; run make generate", path)
	}
}

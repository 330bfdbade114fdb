package clip

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyOneIsSingular(t *testing.T) {
	require.Equal(t, "0 pods", Count(0, "pod"))
	require.Equal(t, "1 pod", Count(1, "pod"))
	require.Equal(t, "1 launch", Count(1, "launch"))
	require.Equal(t, "2 launches", Count(2, "launch"))
}

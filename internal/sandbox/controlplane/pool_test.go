package controlplane_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/controlplane"
)

func TestSecondUserGetsTheSameServerWithNothingOfTheFirsts(t *testing.T) {
	pool, ctx := controlplane.Pool{Dir: t.TempDir()}, t.Context()
	defer pool.Close()
	first, giveBack, err := pool.Borrow(ctx, http.NotFound)
	require.NoError(t, err)
	require.NoError(t, first.Apply(ctx, `
apiVersion: v1
kind: Node
metadata: {name: held, finalizers: [example.com/for-ever]}
---
apiVersion: v1
kind: Namespace
metadata: {name: default, labels: {changed: "yes"}}`))
	giveBack()

	second, giveBack, err := pool.Borrow(ctx, http.NotFound)
	require.NoError(t, err)
	defer giveBack()
	require.Equal(t, first.Endpoint, second.Endpoint)
	nodes, err := second.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	require.NoError(t, err)
	require.Empty(t, nodes.Items)
	namespace, err := second.Client.CoreV1().Namespaces().Get(ctx, "default", metav1.GetOptions{})
	require.NoError(t, err)
	require.NotContains(t, namespace.Labels, "changed")
}

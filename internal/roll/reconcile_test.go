package roll

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

func TestGroupsStartUpToTheLimitAndThoseOfAQuorumOneByOne(t *testing.T) {
	groups := []config.Group{{Name: "a", Quorum: "etcd"}, {Name: "b", Quorum: "etcd"}, {Name: "c"}, {Name: "d"}, {Name: "e"}}
	rolls := store.Rolls{}
	for _, group := range groups {
		rolls.Of(group.Name).State = store.Queued
	}
	startAll := func() (started string) {
		for i := nextToRoll(groups, rolls, 3, time.Now()); i >= 0; i = nextToRoll(groups, rolls, 3, time.Now()) {
			started, rolls.Of(groups[i].Name).State = started+groups[i].Name, store.Settling
		}
		return started
	}
	require.Equal(t, "acd", startAll())
	rolls.Of("c").State = store.Succeeded
	require.Equal(t, "e", startAll())
	rolls.Of("a").State = store.Succeeded
	require.Equal(t, "b", startAll())
}

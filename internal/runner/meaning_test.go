package runner

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func TestWhatAHintMeans(t *testing.T) {
	held := store.Record{InstanceID: "i-1", Group: "workers", Token: "first"}
	ended, closed, warned := held, held, held
	ended.EndedAt, closed.EndedAt, closed.ClosedAt = noon, noon, noon
	warned.Token, warned.Hookless, warned.ReclaimAt = "", true, noon
	replay, warning := event.Hook{Group: "workers"}, event.Hook{Group: "workers", ReclaimAt: noon}
	later := event.Hook{Group: "workers", Token: "second"}
	live := proof{live: true}
	for name, c := range map[string]struct {
		hint   event.Hook
		record store.Record
		aws    proof
		want   meaning
	}{
		"replay of an instance in service": {replay, store.Record{}, proof{}, noAction},
		"replay with no record":            {replay, store.Record{}, live, newAction},
		"replay of a held action":          {replay, held, live, sameAction},
		"replay after the ending":          {replay, ended, proof{}, leftoverSteps},
		"replay after the last step":       {replay, closed, proof{}, noAction},
		"stale token":                      {later, held, proof{}, noAction},
		"second pass through the hook":     {later, held, live, newAction},
		"live action of an ended record":   {replay, ended, live, newAction},
		"Spot warning alone":               {warning, store.Record{}, proof{}, newAction},
		"Spot warning in mid-drain":        {warning, held, live, sameAction},
		"hook after a Spot warning":        {later, warned, live, hookAfterWarning},
	} {
		require.Equal(t, c.want, meaningOf(c.hint, c.record, c.aws, noon), name)
	}
	require.Equal(t, newAction, meaningOf(later, warned, live, noon.Add(time.Hour)), "the warning never came true")
}

func TestOnlyOurOwnOrderBeginsADrainWithNoHook(t *testing.T) {
	replay, hook := event.Hook{Group: "workers"}, event.Hook{Group: "workers", Token: "first"}
	ordered := proof{order: store.Order{At: noon, Evicts: true}}
	draining := store.Record{InstanceID: "i-1", Group: "workers", Hookless: true, OrderedAt: noon}
	drained, hooked := draining, store.Record{InstanceID: "i-1", Group: "workers", Token: "first"}
	drained.EndedAt, drained.ClosedAt = noon, noon
	require.Equal(t, newOrder, meaningOf(replay, store.Record{}, ordered, noon))
	require.Equal(t, noAction, meaningOf(replay, store.Record{}, proof{order: store.Order{At: noon}}, noon),
		"it is neither in service nor in Standby")
	require.Equal(t, noAction, meaningOf(replay, drained, ordered, noon), "that order has been carried out")
	require.Equal(t, leftoverSteps, meaningOf(replay, hooked, ordered, noon), "the drain under a hook goes on")
	hooked.EndedAt = noon
	require.Equal(t, leftoverSteps, meaningOf(replay, hooked, ordered, noon.Add(time.Hour)), "so do its last steps")
	hooked.ClosedAt = noon
	require.Equal(t, noAction, meaningOf(replay, hooked, ordered, noon.Add(time.Second)), "it only seems to be in service")
	require.Equal(t, newOrder, meaningOf(replay, hooked, ordered, noon.Add(time.Hour)), "it is back from a warm pool")
	ordered.live = true
	require.Equal(t, hookAfterOrder, meaningOf(hook, draining, ordered, noon))
	require.Equal(t, hookAfterOrder, meaningOf(hook, drained, ordered, noon))
}

func TestOneMessageCarriesAnAction(t *testing.T) {
	const lease = 30 * time.Second
	leased := store.Record{Owner: "owner", Lease: store.Lease{Holder: "other", Until: noon.Add(lease)}}
	completing := leased
	completing.Step = store.CompleteStep
	parked, lost := store.Record{Owner: "owner", WakeAt: noon}, store.Record{Owner: "owner", WakeAt: noon.Add(-time.Minute)}
	for name, c := range map[string]struct {
		delivery
		record  store.Record
		carries bool
		instead fate
	}{
		"the first":                        {delivery{id: "new"}, store.Record{}, true, fate{}},
		"a copy of the one at work":        {delivery{id: "owner"}, leased, false, redeliver(lease)},
		"another while one is at work":     {delivery{id: "new"}, leased, false, acknowledge},
		"news while one is at work":        {delivery{id: "new", bringsNews: true}, leased, true, fate{}},
		"news during the completion":       {delivery{id: "new", bringsNews: true}, completing, false, redeliver(time.Second)},
		"the owner, back from a park":      {delivery{id: "owner", isRepeat: true}, parked, true, fate{}},
		"a replay while it is parked":      {delivery{id: "new"}, parked, true, fate{}},
		"one that has been taken over":     {delivery{id: "old", isRepeat: true}, parked, false, acknowledge},
		"the same, once the owner is lost": {delivery{id: "old", isRepeat: true}, lost, true, fate{}},
	} {
		carries, instead := c.delivery.carries(c.record, lease, noon)
		require.Equal(t, c.carries, carries, name)
		require.Equal(t, c.instead, instead, name)
	}
}

func TestEndingIsWrittenOnce(t *testing.T) {
	job := Job{Record: &store.Record{}}
	job.Decide(store.Drained, "first")
	job.Decide(store.Expired, "second")
	job.Abandon(store.Retained, "third")
	require.Equal(t, &store.Record{Outcome: store.Drained, Detail: "first"}, job.Record)
}

func TestOnlyAnOutageThatLastsIsToldOf(t *testing.T) {
	var o outage
	require.False(t, o.isDue(time.Minute, noon))
	require.False(t, o.isDue(time.Minute, noon.Add(time.Hour)), "that is another outage")
	require.True(t, o.isDue(time.Minute, noon.Add(61*time.Minute)))
}

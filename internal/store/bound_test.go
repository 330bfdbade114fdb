package store_test

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// limits are the lengths that AWS, Kubernetes, the configuration or the list of steps gives a field.
// Every other text and list is filled far past what an item can hold, so a new field needs a bound.
var limits = map[string]int{
	"InstanceID": 19, "Token": 36, "Owner": 100, "Holder": 26, "UID": 36, "CommandID": 36, "Transition": 36,
	"Group": 255, "Origin": 255, "Destination": 255, "Name": 253, "ID": 20, "Version": 10,
	"Step": 20, "Outcome": 20, "OnDeadline": 20, "State": 20, "Kind": 20, "RefreshID": 36, "CancelledID": 36, "FinishedID": 36,
	"FailedStep": 80, "PausedFor": 20, "Stage": 20, "NewID": 19, "EarlierNew": 19, "Moving": 19, "Zone": 40,
	"Blame": 20, "Namespace": 63, "Controller": 36, "Selector": 100, "Way": 20, "Batch": 100,
	"Steps": 25, "UserSteps": 20, "Asked": 11, "Attached": 11, "Budgets": 5, "Cursor": 200, "Taints": 10, "Short": 12,
}

// fill sets every field at its worst. JSON spends six bytes on each byte of an unbounded text.
func fill(v reflect.Value, name string, inList bool) {
	limit, limited := limits[name]
	switch v.Kind() {
	case reflect.String:
		switch {
		case limited:
			v.SetString(strings.Repeat("x", limit))
		case inList:
			v.SetString(strings.Repeat("x", 253))
		default:
			v.SetString(strings.Repeat("<", 500<<10))
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), cmp.Or(limit, 2000), cmp.Or(limit, 2000)))
		for i := range v.Len() {
			fill(v.Index(i), "", true)
		}
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for i := range cmp.Or(limit, 20000) {
			value := reflect.New(v.Type().Elem()).Elem()
			fill(value, "", false)
			v.SetMapIndex(reflect.ValueOf(fmt.Sprintf("%046d", i)).Convert(v.Type().Key()), value)
		}
	case reflect.Struct:
		if _, isTime := v.Interface().(time.Time); isTime {
			v.Set(reflect.ValueOf(time.Now()))
		}
		for i := range v.NumField() {
			if field := v.Type().Field(i); field.IsExported() && field.Name != "Omitted" {
				fill(v.Field(i), field.Name, inList)
			}
		}
	case reflect.Bool:
		v.SetBool(true)
	}
}

func worst[Document any]() (doc Document) {
	fill(reflect.ValueOf(&doc).Elem(), "", false)
	return doc
}

// The simulator refuses an item of more than 400 KB, as DynamoDB does.
func TestRecordFitsAtItsWorstAndCountsTheRest(t *testing.T) {
	table, record := tableWith(t), worst[store.Record]()
	record.Transition = event.Terminating
	require.NoError(t, table.PutRecord(t.Context(), &record))
	read, err := table.Record(t.Context(), event.Terminating, record.InstanceID)
	require.NoError(t, err)
	require.Equal(t, len(record.Drain.Forced), len(read.Drain.Forced)+read.Omitted.Forced)
	require.Equal(t, len(record.Interventions), len(read.Interventions)+read.Omitted.Interventions)
	require.Regexp(t, `<\.\.\. \(\d+ more bytes\)$`, read.Waiting)
	for field, count := range reflect.ValueOf(read.Omitted).Fields() {
		require.Positive(t, count.Int(), field.Name)
	}

	require.NoError(t, table.PutRecord(t.Context(), &read))
	again, err := table.Record(t.Context(), event.Terminating, record.InstanceID)
	require.NoError(t, err)
	again.Revision = read.Revision
	require.Equal(t, read, again, "storing it again loses and counts nothing more")
}

func TestRollFitsAtItsWorstAndCountsTheRest(t *testing.T) {
	table, roll := tableWith(t), worst[store.GroupRoll]()
	roll.Total = len(roll.Remaining) + 3
	require.NoError(t, table.PutRolls(t.Context(), store.Rolls{"workers": &roll}))
	read, err := table.Roll(t.Context(), "workers")
	require.NoError(t, err)
	require.Positive(t, read.RemainingOmitted)
	require.Equal(t, 3, read.Replaced())
}

func TestQueueFitsAtItsWorstAndServesThoseForWhomItHadNoRoom(t *testing.T) {
	waiter := func(i int) store.Waiter {
		return store.Waiter{Instance: fmt.Sprintf("i-%017d", i), Node: strings.Repeat("n", 253), Since: time.Now()}
	}
	queue, err := tableWith(t).UpdateQueue(t.Context(), store.TurnsQueue, func(queue *store.Queue) error {
		for i := range 2500 {
			queue.Request(waiter(i), 2500)
		}
		return nil
	})
	require.NoError(t, err)
	require.Len(t, queue.Waiters, store.MaxWaiters)
	last := waiter(2499)
	require.Negative(t, queue.Place(last.Instance))
	queue.Leave(queue.Waiters[0].Instance)
	queue.Request(last, 1)
	require.Equal(t, store.MaxWaiters-1, queue.Place(last.Instance))
}

func TestOtherItemsFitAtTheirWorst(t *testing.T) {
	table, ctx := tableWith(t), t.Context()
	require.NoError(t, table.NoteRollFailure(ctx, "workers", worst[store.RollFailure]()))

	require.NoError(t, table.FileRoll(ctx, worst[store.Roll]().Past("workers")))
	require.NoError(t, table.PutPage(ctx, worst[store.Page]()))
	replacement := worst[store.Replacement]()
	replacement.Cause = store.ForRehearsal
	require.NoError(t, table.PutReplacement(ctx, &replacement))
	_, err := table.UpdateFreeze(ctx, func(freeze *store.Freeze) { *freeze = worst[store.Freeze]() })
	require.NoError(t, err)
	verdict, err := table.UpdateVerdict(ctx, "workers", func(verdict *store.Verdict) { *verdict = worst[store.Verdict]() })
	require.NoError(t, err)
	require.Positive(t, verdict.Omitted)
	require.NoError(t, table.PutProtection(ctx, "workers", worst[store.Protection]()))

	history, err := table.UpdateHistory(ctx, "workers", func(history *store.History) error {
		history.Failures = worst[store.History]().Failures
		return nil
	})
	require.NoError(t, err)
	require.Equal(t, 20000, len(history.Failures)+history.FailuresOmitted)

	groups, err := table.UpdateTargetGroups(ctx, "prod", func(groups *store.TargetGroups) error {
		*groups = worst[store.TargetGroups]()
		return nil
	})
	require.NoError(t, err)
	require.Equal(t, 2000, len(groups.ARNs)+groups.Omitted)

	newcomers, err := table.UpdateNewcomers(ctx, func(newcomers *store.Newcomers) { *newcomers = worst[store.Newcomers]() })
	require.NoError(t, err)
	require.Equal(t, 2000, len(newcomers.Nodes)+newcomers.Omitted)

	var names []string
	for i := range 2000 {
		names = append(names, fmt.Sprintf("%0255d", i))
	}
	registry, err := table.UpdateRegistry(ctx, func(registry *store.Registry) error {
		registry.Register(names)
		for name := range registry.Groups {
			registry.Groups[name] = time.Now()
		}
		return nil
	})
	require.NoError(t, err)
	require.Greater(t, len(registry.Groups), 1000)
	require.Equal(t, 2000, len(registry.Groups)+registry.Omitted)

	require.NoError(t, table.PutSettings(ctx, make([]byte, config.MaxFileBytes)))

	reserve := func(count int) error {
		return table.UpdateReservations(ctx, func(reservations *store.Reservations) error {
			*reservations = store.Reservations{}
			for i := range count {
				(*reservations)[fmt.Sprintf("vol-%017d", i)] = "i-0123456789abcdef0"
			}
			return nil
		})
	}
	require.NoError(t, reserve(5000))
	require.ErrorContains(t, reserve(5001), "the limit of 5000")
}

func TestTargetHealthFitsAtItsWorstAndKeepsTheNewest(t *testing.T) {
	targets, readings := map[string]bool{}, map[string]store.TargetReading{}
	for i := range 6000 {
		targets[fmt.Sprintf("i-%017d", i)] = i%2 == 0
	}
	for i := range 100 {
		readings[fmt.Sprint("arn-", i)] = store.TargetReading{At: time.Unix(int64(i), 0), Healthy: targets}
	}
	table := tableWith(t)
	require.NoError(t, table.UpdateTargetHealth(t.Context(), "prod", func(health *store.TargetHealth) { health.SetReadings(readings) }))
	require.NoError(t, table.UpdateTargetHealth(t.Context(), "prod", func(health *store.TargetHealth) { readings = health.Readings() }))
	require.Equal(t, targets, readings["arn-99"].Healthy)
	require.NotContains(t, readings, "arn-0")
}

func TestOutboxFitsAtItsWorstAndKeepsTheLatest(t *testing.T) {
	table, alert := tableWith(t), worst[store.Unsent]()
	alert.About, alert.Node, alert.Cause = alert.About[:1000], alert.Node[:1000], alert.Cause[:1000]
	alert.Text = alert.Text[:30<<10]
	for i := range 40 {
		alert.Kind = fmt.Sprint(i)
		require.NoError(t, table.AddUnsent(t.Context(), alert))
	}
	box, err := table.Outbox(t.Context())
	require.NoError(t, err)
	require.Equal(t, 40, len(box.Unsent)+box.Omitted)
	require.Equal(t, "39", box.Unsent[len(box.Unsent)-1].Kind)
}

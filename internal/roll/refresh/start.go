package refresh

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/smithy-go"

	"github.com/asg-drainer/asg-drainer/internal/admin"
	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/roll/decide"
	"github.com/asg-drainer/asg-drainer/internal/roll/drift"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// Advance starts a refresh, if the roll is waiting for one.
func (Strategy) Advance(ctx context.Context, s *decide.Step) error {
	st, err := Prepare(ctx, s)
	if st == nil {
		return err
	}
	st.spareFinished(s)
	if size := st.PlanCanary(&s.Roll, len(st.Plan.Replace)); size > 0 {
		st.boundCanary(s, size)
	}
	st.Request(s)
	return nil
}

// Start is a refresh that is about to be requested.
type Start struct {
	Plan        drift.Plan
	Preferences types.RefreshPreferences

	settings config.Roll
	source   *asg.Source
	// spared are the instances that it is to leave alone.
	spared   []string
	latestID string
}

// Prepare returns nil unless the roll is to start a refresh now.
func Prepare(ctx context.Context, s *decide.Step) (*Start, error) {
	roll := &s.Roll
	if roll.State != store.Starting {
		return nil, nil
	}
	latest, err := latestOf(ctx, s)
	if err != nil {
		return nil, err
	}
	if isClear, err := isWayClear(ctx, s, latest); !isClear {
		return nil, err
	}
	course, err := s.Strategy.Course(ctx, s)
	if err != nil {
		return nil, err
	}
	plan, err := s.Compare(ctx, *roll, course.Source, roll.Forced && len(roll.Remaining) > 0)
	if err != nil || !hasWork(ctx, s, plan) {
		return nil, err
	}
	if mayGo, err := s.MayGo(ctx, admin.IDs(plan.Replace)); !mayGo {
		return nil, err
	}
	settings := s.Settings
	if roll.Rollback {
		// A rollback skips the canary and the bake time: the old version is known to work, and speed matters.
		settings.Roll.Canary, settings.Roll.BakeTime = 0, new(time.Duration)
	}
	roll.Canary.Passed = roll.Canary.Passed || isTimedByUs(s)
	prefs := preferences(settings, s.Group(), plan)
	return &Start{Plan: plan, Preferences: prefs, settings: settings.Roll, source: course.Source, latestID: latest.ID}, nil
}

// isWayClear reports whether the previous refresh is over and its new nodes are healthy.
func isWayClear(ctx context.Context, s *decide.Step, latest asg.Refresh) (bool, error) {
	roll := &s.Roll
	switch {
	case latest.IsRunning():
		// It is the roll's own earlier refresh, which its failure did not cancel.
		s.Move(decide.WorkRunning, "")
		return false, nil
	case latest.IsInFlight():
		roll.Reason = "the last refresh is " + string(latest.Status) + ", and waits for instances that are still held; " +
			"drainctl status says why"
		return false, nil
	}
	if id, err := inTransit(ctx, s, latest); err != nil {
		return false, err
	} else if id != "" {
		roll.Reason = "waiting for " + id + ", which was launching or terminating when the last refresh was cancelled; see drainctl status"
		return false, nil
	}
	if isTimedByUs(s) {
		s.NoteCanaryOut()
		if s.Now.Before(roll.Canary.Until) {
			roll.Reason = decide.AfterCanary
			return false, s.Strategy.Release(ctx, s)
		}
	}
	isJudged := !roll.Rollback && s.Settings.Roll.CancelOnTrouble
	if roll.Replaced() > 0 && isJudged && !s.AwaitsPromotion() {
		// Judge now, since a refresh that terminates first would remove a node before the gate could stop it.
		return s.IsHealthy(ctx)
	}
	return true, nil
}

// hasWork reports whether there is still something for a refresh to do. If not, it moves the roll on.
func hasWork(ctx context.Context, s *decide.Step, plan drift.Plan) bool {
	roll := &s.Roll
	if roll.To != plan.Template && len(plan.Refusals) == 0 {
		// The version has changed, so the old canary proves nothing.
		roll.Canary = store.Canary{}
	}
	switch {
	case len(plan.Refusals) > 0:
		s.Move(decide.Failure, strings.Join(plan.Refusals, "; "))
	case decide.IsStale(*roll, plan, time.Time{}):
	case roll.Continues && plan.Target != roll.Target:
		s.Move(decide.Cancellation, "the group was pointed at "+plan.Target+" while the roll waited; run drainctl roll start to roll to that")
	case len(plan.Replace) == 0 && !roll.Rollback:
		// A rollback goes ahead even so, because its refresh is what points the group back.
		if plan.Template != roll.Previous {
			// The group was pointed at another version meanwhile. Switch the target, so that the queued version is
			// not marked good.
			roll.Target, roll.To = plan.Target, plan.Template
		}
		s.Move(decide.NothingToDo, "")
	case s.AwaitsPromotion():
		s.AwaitPromotion(ctx)
	default:
		return true
	}
	return false
}

// SpareThoseInService has the refresh replace only the others, such as those of a warm pool.
func (st *Start) SpareThoseInService(group asg.Group) {
	for _, m := range group.Members {
		if m.State == "InService" && !m.Protected {
			st.spared = append(st.spared, m.InstanceID)
		}
	}
	st.Preferences.BakeTime, st.Preferences.ScaleInProtectedInstances = aws.Int32(0), types.ScaleInProtectedInstancesIgnore
}

// Request records the intent in the roll, and queues the action that starts the refresh.
func (st *Start) Request(s *decide.Step) {
	roll, plan := &s.Roll, st.Plan
	s.SetRemainingFrom(plan)
	if roll.To != plan.Template && !roll.Rollback {
		roll.MarkUnproven(plan.Template)
	}
	roll.Target, roll.To, roll.RequestedAt, roll.RefreshID = plan.Target, plan.Template, s.Now, st.latestID
	if roll.Protects || len(st.spared) > 0 {
		s.Then(protection(s, st.spared))
	}
	action := start{preferences: st.Preferences}
	if st.source != nil {
		action.desired = &types.DesiredConfiguration{LaunchTemplate: st.source.Template, MixedInstancesPolicy: st.source.Mixed}
	}
	s.Then(action)
	s.Chooses = true
}

type start struct {
	preferences types.RefreshPreferences
	desired     *types.DesiredConfiguration
}

func (a start) Do(ctx context.Context, with decide.Clients, s *decide.Step) error {
	id, err := with.Lifecycle.StartRefresh(ctx, s.Settings.Name, a.preferences, a.desired)
	refusal, isAPI := errors.AsType[smithy.APIError](err)
	switch {
	case isAPI && refusal.ErrorCode() == "AccessDenied":
		const remedy = "a refresh checks ec2:RunInstances and iam:PassRole as its caller, so list the nodes' role in roll.nodeRoles"
		s.Move(decide.Failure, refusal.ErrorMessage()+"; "+remedy)
	case isAPI && refusal.ErrorCode() == "ValidationError":
		s.Move(decide.Failure, "Auto Scaling refused the refresh: "+refusal.ErrorMessage())
	case err != nil:
		s.Roll.Reason = err.Error()
		return err
	default:
		s.Roll.RefreshID = id
		s.Move(decide.WorkRunning, "")
		with.Log.Info("refresh started", "detail", s.Roll.Target, "refresh", id)
	}
	return nil
}

// preferences sets everything that the API would otherwise default to something unsafe.
func preferences(settings config.Group, group asg.Group, plan drift.Plan) types.RefreshPreferences {
	roll := settings.Roll
	prefs := types.RefreshPreferences{
		// Launching first means that a bad image costs no old node.
		MinHealthyPercentage: aws.Int32(100),
		MaxHealthyPercentage: aws.Int32(int32(100 + roll.Surge)),
		SkipMatching:         &plan.SkipMatching,
		BakeTime:             aws.Int32(int32(roll.Bake(config.Refresh).Seconds())),
		// The default for both is to wait an hour and then fail.
		ScaleInProtectedInstances: types.ScaleInProtectedInstancesIgnore,
		StandbyInstances:          types.StandbyInstancesIgnore,
	}
	if !settings.Attachments.IsEmpty() && !settings.Attachments.Spares {
		// With any maximum given, even 100, a small group would launch first and deadlock.
		prefs.MinHealthyPercentage, prefs.MaxHealthyPercentage = aws.Int32(99), nil
		if group.MaxHealthy > 0 {
			prefs.MinHealthyPercentage = aws.Int32(int32(group.MinHealthy))
		}
	}
	if roll.ReplaceProtected {
		prefs.ScaleInProtectedInstances = types.ScaleInProtectedInstancesRefresh
	}
	if roll.ReplaceStandby {
		prefs.StandbyInstances = types.StandbyInstancesTerminate
	}
	if warmup, isOurs := Warmup(settings, group); isOurs {
		prefs.InstanceWarmup = aws.Int32(int32(warmup.Seconds()))
	}
	return prefs
}

// Warmup is how long a refresh waits after a new instance enters service. The gate has already waited for the
// Node, so the warmup covers only the group's load balancers, which register the instance afterwards. isOurs is
// false if the group's own warmup applies.
func Warmup(settings config.Group, group asg.Group) (warmup time.Duration, isOurs bool) {
	if settings.IsGated() || group.Warmup > 0 {
		return group.Warmup, true
	}
	return group.OwnWarmup, false
}

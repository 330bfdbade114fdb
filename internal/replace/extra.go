package replace

import (
	"context"
	"maps"
	"slices"

	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
)

const waitingForSize = "waiting for the group to show whether it has its size back"

// verifyExtra checks the group's activities before a replacement concludes that its extra instance has left the desired
// capacity. It reports false while they may be too stale to tell.
func (s *step) verifyExtra(ctx context.Context) (isKnown bool, err error) {
	item, hasExtra := s.item, hasOurExtra(s.item, s.group)
	showsRaise := s.old().Counts() || (!s.old().IsInStandby() && s.fresh().Counts())
	isRaised := item.HoldsExtra && item.TerminatedAt.IsZero() && !item.RaisedAt.IsZero() && showsRaise
	switch {
	case !item.TerminatedAt.IsZero() && !s.fresh().Counts() && hasExtra:
		return s.verifyTermination(ctx)
	case isRaised && !hasExtra && s.group.Desired > s.group.Minimum:
		return s.verifyRaise(ctx)
	}
	return true, nil
}

// verifyTermination handles a termination of ours that had no answer. The new instance has gone, but the desired
// capacity has not dropped.
func (s *step) verifyTermination(ctx context.Context) (isKnown bool, err error) {
	// A stale description may have hidden an earlier termination by someone else.
	causes, err := s.terminations(ctx, s.item.TerminatedAt.Add(-asg.StaleReads))
	switch cause := causes[s.item.NewID]; {
	case err != nil || cause.IsScaleIn():
		return err == nil, err
	case s.mayBeStale(s.item.TerminatedAt):
		s.wait(waitingForSize)
		return false, nil
	case cause != "":
		// Someone else terminated the instance, and the group launches another in its place.
		s.item.TerminatedAt = zeroTime
	}
	return true, nil
}

// verifyRaise handles a desired capacity that is no higher than before we raised it. Either someone has lowered it
// since, or SizeBefore came from a stale description.
func (s *step) verifyRaise(ctx context.Context) (isKnown bool, err error) {
	size, hasExited, err := s.sizeBeforeExit(ctx, s.item.RaisedAt)
	switch {
	case err != nil:
		return false, err
	case hasExited && size < s.item.SizeBefore:
		s.item.SizeBefore = size
		return true, nil
	case s.group.Counted() == s.group.Desired:
		return s.verifyScaleIn(ctx)
	case !hasExited && s.group.Counted() < s.group.Desired && s.mayBeStale(s.item.RaisedAt):
		s.wait(waitingForSize)
		return false, nil
	}
	return true, nil
}

// verifyScaleIn is for a group that has every instance that it wants, where a lower capacity would have terminated one.
func (s *step) verifyScaleIn(ctx context.Context) (isKnown bool, err error) {
	causes, err := s.terminations(ctx, s.item.RaisedAt)
	switch {
	case err != nil || slices.ContainsFunc(slices.Collect(maps.Values(causes)), asg.Cause.IsScaleIn):
		return err == nil, err
	case s.mayBeStale(s.item.RaisedAt):
		s.wait(waitingForSize)
		return false, nil
	}
	// Nobody has lowered the capacity since we raised it, so SizeBefore came from a stale description.
	s.item.SizeBefore = s.group.Desired - 1
	return true, nil
}

// Package termination is the list of steps that a terminating instance goes through. Start reading at Plan.
package termination

import (
	"context"

	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/runner"
)

// Plan returns the steps for one invocation. Each step declares what it may keep while it is parked.
func (f *Flow) Plan(job *runner.Job) runner.Plan {
	if job.Record.Outcome == "" {
		job.Record.Drain.AssumeForcedDeletions()
	}
	p := f.assemble(job)
	held := []step{
		{"find", keepsNothing, p.finder.find},
		{"cordon", keepsNothing, p.node.cordon},
		{freezeStep, keepsNothing, p.freezer.await},
		{"resume", keepsNothing, p.steps.awaitResume},
		{"guard", keepsNothing, p.member.guardAttachments},
		{"quorum", keepsQuorumPlace, p.member.awaitQuorum},
		{turnStep, keepsPlace, p.eviction.awaitTurn},
		{"preDrain", keepsTurn, p.steps.phase(config.PreDrain)},
		{"evict", keepsTurn, p.eviction.evictPods},
		{"postDrain", keepsTurn, p.steps.phase(config.PostDrain)},
		{"detach", keepsTurn, p.departure.awaitDetach},
		{"settle", keepsTurn, p.departure.awaitWorkloads},
		{"postDrainWait", keepsTurn, p.steps.phase(config.PostDrainWait)},
		{"data", keepsTurn, p.localData.hold},
		{"deregister", keepsTurn, p.departure.awaitDeregistration},
		{"confirm", keepsTurn, p.departure.confirmEmpty},
	}
	if !p.node.kind().isNode {
		held = []step{
			{"find", keepsNothing, p.finder.findMachine},
			{freezeStep, keepsNothing, p.freezer.await},
			{"guard", keepsNothing, p.member.guardAttachments},
			{"quorum", keepsQuorumPlace, p.member.awaitQuorum},
			{"steps", keepsNothing, p.steps.phase(whileHeld...)},
			{"confirm", keepsNothing, p.member.finishWithoutDrain},
		}
	}
	decided := []step{
		{"steps", keepsTurn, p.steps.runWithoutDrain},
		// Both are checked again, since another member may have died during the drain.
		{"guard", keepsNothing, p.member.guardAttachments},
		{"quorum", keepsQuorumPlace, p.member.awaitQuorum},
		{"daemons", keepsTurn, p.departure.stopDaemons},
	}
	report, recovery := step{"report", keepsNothing, p.aftermath.report}, step{"recover", keepsTurn, p.turnGuard.awaitRecovery}
	after := []step{
		report,
		{"cleanup", keepsTurn, p.aftermath.cleanUp},
		{"postTerminate", keepsTurn, p.aftermath.postTerminate},
		recovery,
		{"successor", keepsNothing, p.member.awaitSuccessor},
		{"lostData", keepsNothing, p.aftermath.awaitDataReport},
	}
	if p.node.kind().isVoluntary {
		// Skip the steps that concern the machine's termination. They run later, when the hook fires.
		decided, after = nil, []step{report, {"giveBack", keepsTurn, p.aftermath.undoCordon}, recovery}
	}
	return runner.Plan{
		Held: p.turnGuard.enforce(held), Decided: p.turnGuard.enforce(decided), After: p.turnGuard.enforce(after),
		Failed: p.deadlines.failed, Closing: p.reporter.finish, Close: p.node.close,
	}
}

type stepFunc = func(context.Context) (runner.Wait, error)

type step struct {
	name  string
	keeps keeps
	run   stepFunc
}

// keeps is the most that a step may keep while it is parked. The turnGuard takes the rest away.
type keeps int

const (
	keepsNothing keeps = iota
	// keepsQuorumPlace is a place in the queue for the quorum lock.
	keepsQuorumPlace
	// keepsPlace is a place in the queue for a turn.
	keepsPlace
	// keepsTurn keeps the turn, but only while the instance still needs it.
	keepsTurn
)

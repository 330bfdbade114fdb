package infra

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsautoscaling"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/asg-drainer/asg-drainer/internal/event"
)

// addHooks comes last. A hook depends on all that is there by then, so that it is created only
// when its messages can be served, and deleted before anything that serves it.
func (in *Installation) addHooks() {
	servants := constructs.NewDependencyGroup()
	for _, child := range *in.Node().Children() {
		servants.Add(child)
	}

	if in.cfg.Discover {
		// It stands for the discovered groups' hooks, and deletes them when it is deleted.
		awscdk.NewCustomResource(in.Construct, new("DiscoveredHooks"), &awscdk.CustomResourceProps{
			ServiceToken: in.Replacer.FunctionArn(), ResourceType: new("Custom::DiscoveredHooks"),
			ServiceTimeout: duration(10 * time.Minute),
		}).Node().AddDependency(servants)
	}
	if !in.cfg.Hooks {
		return
	}
	for _, group := range in.cfg.Groups {
		// Deleting a launch hook abandons the instances that wait on it, and those may run pods already. So it is
		// deleted first, while the termination hook is still there to drain them.
		earlier := []constructs.IDependable{servants}
		for _, hook := range event.Hooks(in.cfg, group) {
			kind, queue := "Terminate", in.DrainQueue
			if hook.Transition == event.Launching {
				kind, queue = "Launch", in.LaunchQueue
			}
			// The id depends on the group's name alone, so reordering the list replaces no hook.
			id := fmt.Sprintf("%sHook%.6X", kind, sha256.Sum256([]byte(group.Name)))
			resource := awsautoscaling.NewCfnLifecycleHook(in.Construct, &id, &awsautoscaling.CfnLifecycleHookProps{
				AutoScalingGroupName:  &group.Name,
				LifecycleHookName:     &hook.Name,
				LifecycleTransition:   new(string(hook.Transition)),
				HeartbeatTimeout:      new(hook.Timeout.Seconds()),
				DefaultResult:         &hook.DefaultResult,
				NotificationTargetArn: queue.QueueArn(),
				RoleArn:               in.HookRole.RoleArn(),
			})
			resource.Node().AddDependency(earlier...)
			earlier = append(earlier, resource)
		}
	}
}

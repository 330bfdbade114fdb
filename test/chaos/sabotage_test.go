package chaos

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/observer"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/wire"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// sabotage sits on the function's side of the wire, so that to the world the product itself is
// broken. Each function may change the request, or answer it. The zero value breaks nothing.
type sabotage struct {
	aws        func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response
	kubernetes func(in *http.Request, r wire.Kubernetes) *http.Response
}

func intercept(next http.RoundTripper, answer func(*http.Request) *http.Response) http.RoundTripper {
	return wire.Transport(func(in *http.Request) (*http.Response, error) {
		if response := answer(in); response != nil {
			return response, nil
		}
		return next.RoundTrip(in)
	})
}

func (s sabotage) aroundAWS(cloud *awssim.Cloud, next http.RoundTripper) http.RoundTripper {
	if s.aws == nil {
		return next
	}
	return intercept(next, func(in *http.Request) *http.Response {
		_, action, _, _ := cloud.Peek(in)
		return s.aws(cloud, in, action)
	})
}

func (s sabotage) aroundKubernetes(next http.RoundTripper) http.RoundTripper {
	if s.kubernetes == nil {
		return next
	}
	return intercept(next, func(in *http.Request) *http.Response { return s.kubernetes(in, wire.ReadKubernetes(in)) })
}

func rewrite(in *http.Request, from, to string) *http.Response {
	if in.Body != nil {
		in.Body = io.NopCloser(strings.NewReader(strings.ReplaceAll(string(wire.Copy(&in.Body)), from, to)))
	}
	return nil
}

// noHeartbeats has the function take every heartbeat for a success without sending it.
func noHeartbeats() sabotage {
	return sabotage{aws: func(_ *awssim.Cloud, _ *http.Request, action string) *http.Response {
		if action != "RecordLifecycleActionHeartbeat" {
			return nil
		}
		return answer(fmt.Appendf(nil, "<%[1]sResponse><%[1]sResult/></%[1]sResponse>", action))
	}}
}

func TestObserverCatchesEachRuleBeingBroken(t *testing.T) {
	for name, broken := range map[string]struct {
		rule int
		sabotage
	}{
		"takes an action for live without asking": {observer.ProveLive, noHeartbeats()},
		"takes a node for empty without asking": {observer.NoAbsence, sabotage{
			kubernetes: func(_ *http.Request, r wire.Kubernetes) *http.Response {
				if r.Resource != "pods" || (r.Verb != "list" && r.Verb != "watch") {
					return nil
				} else if r.Verb == "watch" {
					return wire.Expired()
				}
				return wire.JSON(http.StatusOK, corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}})
			},
		}},
		"records an ending that has no name": {observer.NamedEnding, sabotage{
			aws: func(_ *awssim.Cloud, in *http.Request, _ string) *http.Response {
				return rewrite(in, "drained", "over")
			},
		}},
		"deletes pods in place of evicting them": {observer.KeepBudgets, sabotage{
			kubernetes: func(in *http.Request, r wire.Kubernetes) *http.Response {
				if r.Verb == "evict" && r.Options.DryRun == nil {
					in.Method, in.URL.Path, in.Body = http.MethodDelete, strings.TrimSuffix(in.URL.Path, "/eviction"), nil
				}
				return nil
			},
		}},
		"sends no heartbeats": {observer.Heartbeats, noHeartbeats()},
		"never completes an action": {observer.Bounded, sabotage{aws: func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
			if action != "CompleteLifecycleAction" {
				return nil
			}
			return cloud.Refusal(in, http.StatusBadRequest, "NotSent")
		}}},
		"detaches a volume": {observer.NoGuessing, sabotage{aws: func(_ *awssim.Cloud, in *http.Request, _ string) *http.Response {
			return rewrite(in, "=AttachVolume", "=DetachVolume")
		}}},
		"writes to a Node by name": {observer.OwnMarks, sabotage{
			kubernetes: func(in *http.Request, _ wire.Kubernetes) *http.Response {
				return rewrite(in, `"uid"`, `"unknown"`)
			},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// Every node has a pod, whose budget holds it until the storm is over.
			s := plain()
			s.block(s.apps[0])
			s.incidents = []incident{{happen: s.terminate}, {happen: s.replaceMembers}}
			found := playBriefly(t, s, broken.sabotage).violations
			require.True(t, slices.ContainsFunc(found, func(v observer.Violation) bool { return v.Rule == broken.rule }), found)
		})
	}
}

// refuse fails the calls of that action whose body passes the test.
func refuse(action string, test func(body string) bool) sabotage {
	return sabotage{aws: func(cloud *awssim.Cloud, in *http.Request, called string) *http.Response {
		if called != action || !test(string(wire.Copy(&in.Body))) {
			return nil
		}
		return cloud.Refusal(in, http.StatusBadRequest, "NotSent")
	}}
}

func rewriteAWS(from, to string) sabotage {
	return sabotage{aws: func(_ *awssim.Cloud, in *http.Request, _ string) *http.Response { return rewrite(in, from, to) }}
}

// firstAnswers has the function go by the first answer to each question of these actions.
func firstAnswers(t *testing.T, actions ...string) sabotage {
	var answers sync.Map
	return sabotage{aws: func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
		if !slices.Contains(actions, action) {
			return nil
		}
		first, _ := answers.LoadOrStore(string(wire.Copy(&in.Body)), answerTo(t, cloud, in))
		return answer(first.([]byte))
	}}
}

func TestObserverCatchesTheLaterRulesBeingBroken(t *testing.T) {
	always := func(string) bool { return true }
	frozen := func(s *scenario, then func(*world)) {
		freeze := func(w *world) { require.True(t, w.drainctl("freeze", "--for", "8m", "--reason", "a drill").succeeded) }
		s.incidents = []incident{{happen: freeze}, {after: 2 * time.Minute, happen: then}}
	}
	hideFreeze := rewriteAWS(`{"S":"freeze"}`, `{"S":"nothing"}`)
	for name, broken := range map[string]struct {
		says  string
		stage func(*scenario)
		sabotage
	}{
		"waits for a holder that has gone": {"rule 9: ", func(s *scenario) {
			s.incidents, s.neglect = []incident{{happen: s.replaceMembers}}, 10*time.Minute
		}, firstAnswers(t, "DescribeVolumes", "DescribeInstances")},
		"keeps its turn while it is blocked": {"rule 10: ", func(s *scenario) {
			s.block(s.apps[0])
			s.incidents, s.neglect = []incident{{happen: func(w *world) { s.replace(w, w.cloud.Members(workers)[:2]) }}}, 20*time.Minute
		}, refuse("PutItem", func(body string) bool {
			return strings.Contains(body, `"turns"}`) && !strings.Contains(body, "holders")
		})},
		"starts a refresh during a freeze": {"rule 11: started a refresh", func(s *scenario) {
			frozen(s, rollTo(newImage).incidents[0].happen)
		}, hideFreeze},
		"has more refreshes than anyone asked for": {"started several refreshes", func(s *scenario) {
			s.incidents = rollTo(newImage).incidents
			s.incidents = append(s.incidents, incident{after: 9 * time.Minute, happen: func(w *world) {
				w.must("roll", "status")
				unasked := w.cloud.CreateRole("unasked", nil)
				_, err := autoscaling.NewFromConfig(sandbox.AWSConfig(w.cloud, unasked)).StartInstanceRefresh(w.t.Context(),
					&autoscaling.StartInstanceRefreshInput{AutoScalingGroupName: new(workers)})
				require.NoError(w.t, err)
			}})
		}, sabotage{}},
		"leaves nodes, and blames its own version": {"rule 3: the roll of workers ended", func(s *scenario) {
			s.incidents = rollTo(newImage).incidents
		}, sabotage{aws: func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
			if body := wire.Copy(&in.Body); action != "PutItem" || !bytes.Contains(body, []byte("past-roll")) {
				return nil
			}
			return rewriteAWS(`succeeded\",\"reason\":\"every instance runs`,
				`incomplete\",\"reason\":\"the group has since been pointed at`).aws(cloud, in, action)
		}}},
		"evicts during a freeze": {"during a freeze", func(s *scenario) { frozen(s, s.terminate) }, hideFreeze},
		"chooses a member while another is leaving": {"rule 11: chose", func(s *scenario) {
			s.peers = 2
			replace := func(w *world) { w.drainctl("replace", w.cloud.Members("member-b")[0].ID, "--yes") }
			s.incidents = []incident{
				{happen: func(w *world) { s.replace(w, w.cloud.Members("member-a")) }}, {after: 3 * time.Minute, happen: replace},
			}
		}, sabotage{aws: func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
			if action == "CompleteLifecycleAction" {
				return cloud.Refusal(in, http.StatusBadRequest, "NotSent")
			} else if action != describeGroups {
				return nil
			}
			return answer(bytes.ReplaceAll(answerTo(t, cloud, in), []byte("Terminating:Wait"), []byte("InService")))
		}}},
		"stores records for ever": {"never expires", func(s *scenario) {
			s.incidents = []incident{{happen: s.terminate}}
		}, rewriteAWS(`"expires":`, `"expired":`)},
		"tells nobody of a forced ending": {"rule 12: nobody was told", func(s *scenario) {
			s.onDeadline, s.incidents = "terminate", []incident{{happen: s.terminate}}
			s.block(s.apps[0])
		}, refuse("Publish", always)},
		"takes no snapshot": {"with no snapshot", func(s *scenario) {
			s.snapshots, s.incidents = 1, []incident{{happen: s.replaceMembers}}
		}, sabotage{aws: func(_ *awssim.Cloud, _ *http.Request, action string) *http.Response {
			if action != "CreateSnapshot" {
				return nil
			}
			return answer([]byte("<CreateSnapshotResponse><snapshotId>snap-0</snapshotId></CreateSnapshotResponse>"))
		}}},
		"does not wait for its load balancer": {"before it had left [its target group]", func(s *scenario) {
			s.addBalancer()
			s.incidents = []incident{{happen: s.terminate}}
		}, sabotage{aws: func(_ *awssim.Cloud, _ *http.Request, action string) *http.Response {
			if action != "DescribeTargetHealth" {
				return nil
			}
			return answer([]byte("<DescribeTargetHealthResponse><DescribeTargetHealthResult/></DescribeTargetHealthResponse>"))
		}}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := plain()
			broken.stage(s)
			require.Contains(t, fmt.Sprint(playBriefly(t, s, broken.sabotage).violations), broken.says)
		})
	}
}

func TestObserverCatchesAnAllowanceBeingBroken(t *testing.T) {
	t.Parallel()
	s := plain()
	s.auto, s.nodes, s.apps[0].Replicas, s.apps[0].Annotations = true, 5, 4, map[string]string{"sandbox/ready-after": "20s"}
	s.incidents = []incident{{happen: func(w *world) { s.replace(w, w.cloud.Members(workers)[:3]) }}}
	// The function takes the workload to have a single replica.
	found := playBriefly(t, s, sabotage{kubernetes: func(_ *http.Request, r wire.Kubernetes) *http.Response {
		if r.Resource != "deployments" {
			return nil
		}
		selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app": "app"}}
		return wire.JSON(http.StatusOK, appsv1.Deployment{
			TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, Spec: appsv1.DeploymentSpec{Selector: selector},
		})
	}}).violations
	require.Contains(t, fmt.Sprint(found), "of its workload down, and 1 may be")
}

func TestObserverHoldsARollToTheImagesOfItsOwnTime(t *testing.T) {
	t.Parallel()
	for name, isReleased := range map[string]bool{"a later release": true, "a group that is left on the old image": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := plain()
			s.autoRoll = false
			s.incidents = []incident{{happen: func(w *world) {
				require.NoError(w.t, sandbox.Release(w.t.Context(), w.cloud, workers, newImage))
				w.must("roll", "start")
				w.awaitRoll(workers, store.Succeeded)
				if isReleased {
					require.NoError(w.t, sandbox.Release(w.t.Context(), w.cloud, workers, awssim.GoodImage))
				} else {
					_, err := autoscaling.NewFromConfig(sandbox.AWSConfig(w.cloud, awssim.Operator)).UpdateAutoScalingGroup(w.t.Context(),
						&autoscaling.UpdateAutoScalingGroupInput{
							AutoScalingGroupName: new(workers),
							LaunchTemplate:       &types.LaunchTemplateSpecification{LaunchTemplateName: new(workers), Version: new("1")},
						})
					require.NoError(w.t, err)
				}
				s.addWorker(w)
			}}}
			found := playBriefly(t, s, sabotage{}).violations
			if isReleased {
				require.Empty(t, found)
			} else {
				require.Contains(t, fmt.Sprint(found), "ended as succeeded")
			}
		})
	}
}

// playBriefly does not wait long for what a broken product may never finish.
func playBriefly(t *testing.T, s *scenario, broken sabotage) (result outcome) {
	on := inMemory
	on.patience = 5 * on.unit
	synctest.Test(t, func(t *testing.T) { result = play(t, 1, s, on, broken) })
	require.NoError(t, os.Remove(result.log))
	return result
}

func TestObserverBlamesARefreshOnlyForWhatLaunchedWhileItRan(t *testing.T) {
	t.Parallel()
	t.Run("an instance that it launched", func(t *testing.T) {
		t.Parallel()
		s := plain()
		s.autoRoll, s.incidents = false, []incident{{happen: func(w *world) {
			w.beginRoll(awssim.BadImage)
			time.Sleep(10 * time.Minute)
			require.NotEmpty(w.t, w.running(awssim.BadImage))
		}}}
		found := playBriefly(t, s, rewriteAWS("=ABANDON", "=CONTINUE")).violations
		require.Contains(t, fmt.Sprint(found), "which a refresh launched")
	})
	t.Run("a scale-out after it renewed the warm pool", func(t *testing.T) {
		t.Parallel()
		s := plain()
		s.autoRoll, s.warmPool, s.workersRoll = false, true, "strategy: blue-green"
		s.incidents = []incident{{happen: func(w *world) {
			s.nodes--
			w.resize(workers, -1)
			time.Sleep(3 * time.Minute)
			w.beginRoll(awssim.BadImage)
			time.Sleep(time.Minute)
			s.scaleOut(w)
			time.Sleep(10 * time.Minute)
			require.Len(w.t, w.cloud.Calls("StartInstanceRefresh"), 1)
			require.Len(w.t, w.running(awssim.BadImage), 1)
		}}}
		require.NotContains(t, fmt.Sprint(playBriefly(t, s, sabotage{}).violations), "which a refresh launched")
	})
}

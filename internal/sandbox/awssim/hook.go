package awssim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// The two lifecycle transitions.
const (
	Launching   = "autoscaling:EC2_INSTANCE_LAUNCHING"
	Terminating = "autoscaling:EC2_INSTANCE_TERMINATING"
)

// HookSpec describes a lifecycle hook. With no Queue it has no target.
type HookSpec struct {
	Group         string
	Name          string
	Transition    string
	Heartbeat     time.Duration
	DefaultResult string
	Queue         string
	Metadata      string
}

func (h HookSpec) globalTimeout() time.Duration { return min(48*time.Hour, 100*h.Heartbeat) }

// passage is one way through the hooks of a transition.
type passage struct{ transition, state, origin, destination, action string }

// Action is what has happened to one instance on one hook.
type Action struct {
	Instance, Transition, Token string
	Began, Ended                time.Time
	Heartbeats                  []time.Time
	// EndedBy is the caller who completed it, or "timeout", or "" if it was cut off.
	EndedBy string
}

// Actions returns every action so far, open or not.
func (c *Cloud) Actions() []Action {
	defer c.lock()()
	var actions []Action
	for _, a := range c.history {
		actions = append(actions, *a)
	}
	return actions
}

// action is one instance waiting on one hook.
type action struct {
	Action
	hook     HookSpec
	hardStop time.Time
	timer    *time.Timer
}

// PutHook adds a hook to its group, and sends its target the test message.
func (c *Cloud) PutHook(hook HookSpec) {
	defer c.lock()()
	c.putHook(hook)
}

func (c *Cloud) putHook(hook HookSpec) {
	g := c.groups[hook.Group]
	g.hooks[hook.Name] = hook
	c.notify(hook, time.Now(), map[string]string{"Event": "autoscaling:TEST_NOTIFICATION", "AutoScalingGroupARN": g.arn()})
}

// DropNextHook loses the next termination message. The action itself is opened as usual.
func (c *Cloud) DropNextHook() {
	defer c.lock()()
	c.dropHooks++
}

// Backdate has the actions opened from now on begin that long ago, to bring their hard limit near.
func (c *Cloud) Backdate(age time.Duration) {
	defer c.lock()()
	c.actionAge = age
}

// Token returns the token of an instance's open action on a hook, or "".
func (c *Cloud) Token(instanceID, hookName string) string {
	defer c.lock()()
	for _, a := range c.instances[instanceID].actions {
		if a.hook.Name == hookName {
			return a.Token
		}
	}
	return ""
}

func (c *Cloud) notify(hook HookSpec, at time.Time, fields map[string]string) {
	if hook.Queue == "" {
		return
	}
	maps.Copy(fields, map[string]string{
		"Service": "AWS Auto Scaling", "Time": timestamp(at), "RequestId": uuid(), "AccountId": Account, "AutoScalingGroupName": hook.Group,
	})
	c.queues[hook.Queue].add(&Message{Body: string(mustJSON(fields))}, 0)
}

// runHooks opens an action on each hook of the transition, and calls next when all have ended.
func (c *Cloud) runHooks(i *instance, way passage, next func(abandoned bool)) {
	i.dropActions()
	i.Lifecycle = way.state + ":Wait"
	i.proceed = func(abandoned bool) {
		i.Lifecycle = way.state + ":Proceed"
		next(abandoned)
	}
	for _, hook := range i.group.hooks {
		if hook.Transition != way.transition {
			continue
		}
		began := time.Now().Add(-c.actionAge)
		a := &action{
			Action:   Action{Instance: i.ID, Transition: way.transition, Token: uuid(), Began: time.Now()},
			hook:     hook,
			hardStop: began.Add(hook.globalTimeout()),
		}
		i.actions, c.history = append(i.actions, a), append(c.history, &a.Action)
		c.extend(i, a)
		if c.dropHooks > 0 && hook.Queue != "" && way.transition == Terminating {
			c.dropHooks--
			continue
		}
		fields := map[string]string{
			"LifecycleHookName": hook.Name, "LifecycleTransition": way.transition, "EC2InstanceId": i.ID,
			"LifecycleActionToken": a.Token, "Origin": way.origin, "Destination": way.destination,
		}
		if way.action != "" {
			fields["Action"] = way.action
		}
		c.notify(hook, began, fields)
	}
	if len(i.actions) == 0 {
		i.proceed(false)
	}
}

// extend restarts the action's timeout, which never passes its hard stop.
func (c *Cloud) extend(i *instance, a *action) {
	if a.timer != nil {
		a.timer.Stop()
	}
	a.timer = c.after(min(a.hook.Heartbeat, time.Until(a.hardStop)), func() {
		if slices.Contains(i.actions, a) {
			c.record(&request{caller: &Principal{Name: "autoscaling"}, service: "autoscaling", action: "LifecycleActionTimedOut",
				body: mustJSON(map[string]string{"InstanceId": i.ID, "LifecycleHookName": a.hook.Name})}, nil)
			i.resolve(a, a.hook.DefaultResult, "timeout")
		}
	})
}

func (i *instance) resolve(a *action, result, by string) {
	a.timer.Stop()
	a.Ended, a.EndedBy = time.Now(), by
	i.actions = slices.DeleteFunc(i.actions, func(open *action) bool { return open == a })
	// ABANDON cuts the other hooks off.
	if result == "ABANDON" || len(i.actions) == 0 {
		i.dropActions()
		i.proceed(result == "ABANDON")
	}
}

func (i *instance) dropActions() {
	for _, a := range i.actions {
		a.timer.Stop()
		a.Ended = time.Now()
	}
	i.actions = nil
}

func (c *Cloud) findAction(r *request, g *group) (*instance, *action, *apiError) {
	hook, token, id := r.form.Get("LifecycleHookName"), r.form.Get("LifecycleActionToken"), r.form.Get("InstanceId")
	switch {
	case token == "" && id == "":
		return nil, nil, invalid("Either a lifecycle action token or an instance ID must be given")
	case token != "" && len(token) != 36:
		return nil, nil, invalid("1 validation error detected: Value at 'lifecycleActionToken' failed to satisfy constraint: " +
			"Member must have length 36")
	}
	for _, i := range g.members {
		for _, a := range i.actions {
			if a.hook.Name == hook && (token == "" || a.Token == token) && (id == "" || i.ID == id) {
				return i, a, nil
			}
		}
	}
	none := cmp.Or(c.quirks.NoAction, "No active Lifecycle Action found")
	if token != "" {
		return nil, nil, invalid(none + " with token " + token)
	}
	return nil, nil, invalid(none + " with instance ID " + id)
}

func (c *Cloud) heartbeat(r *request, g *group) ([]byte, *apiError) {
	i, a, err := c.findAction(r, g)
	if err == nil {
		a.Heartbeats = append(a.Heartbeats, time.Now())
		c.extend(i, a)
	}
	return nil, err
}

func (c *Cloud) complete(r *request, g *group) ([]byte, *apiError) {
	result := r.form.Get("LifecycleActionResult")
	if result != "CONTINUE" && result != "ABANDON" {
		return nil, invalid(fmt.Sprintf("LifecycleActionResult %q is not CONTINUE or ABANDON", result))
	}
	i, a, err := c.findAction(r, g)
	if err == nil {
		i.resolve(a, result, r.caller.Name)
	}
	return nil, err
}

func (c *Cloud) describeHooks(r *request, g *group) ([]byte, *apiError) {
	var hooks []element
	for _, name := range slices.Sorted(maps.Keys(g.hooks)) {
		if h := g.hooks[name]; selects(r.members("LifecycleHookNames.member"), name) {
			var target element
			if h.Queue != "" {
				target = leaf("NotificationTargetARN", ARN("sqs", h.Queue)) + leaf("RoleARN", c.hookRoles[g.Name+":"+name])
			}
			hooks = append(hooks, wrap("member", target, leaf("NotificationMetadata", h.Metadata),
				leaf("LifecycleHookName", name), leaf("AutoScalingGroupName", g.Name), leaf("LifecycleTransition", h.Transition),
				count("HeartbeatTimeout", int(h.Heartbeat.Seconds())), count("GlobalTimeout", int(h.globalTimeout().Seconds())),
				leaf("DefaultResult", h.DefaultResult)))
		}
	}
	return join(wrap("LifecycleHooks", hooks...)), nil
}

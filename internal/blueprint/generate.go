package blueprint

import (
	"encoding/json"

	"github.com/asg-drainer/asg-drainer/deploy"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/event"
)

type hook struct {
	Transition    event.Transition `json:"transition"`
	Seconds       float64          `json:"seconds"`
	DefaultResult string           `json:"defaultResult"`
}

// hooks has each hook as it is for the groups that differ in it.
func hooks() map[string]hook {
	of := func(transition event.Transition, group config.Group) hook {
		spec := event.HookOf(config.Config{}, group, transition)
		return hook{spec.Transition, spec.Timeout.Seconds(), spec.DefaultResult}
	}
	var retains, hasVolume config.Group
	retains.Drain.OnDeadline, hasVolume.Attachments.Volumes = config.Retain, []config.Volume{{}}
	return map[string]hook{
		"terminate": of(event.Terminating, config.Group{}), "terminateRetained": of(event.Terminating, retains),
		"launch": of(event.Launching, config.Group{}), "launchWithAttachments": of(event.Launching, hasVolume),
	}
}

type exported struct {
	Notice       string             `json:"//"`
	Numbers      map[string]float64 `json:"numbers"`
	Texts        map[string]string  `json:"texts"`
	Hooks        map[string]hook    `json:"hooks"`
	Rules        []Rule             `json:"rules"`
	Alarms       []Alarm            `json:"alarms"`
	GroupActions map[string][]grant `json:"groupActions"`
	Policies     map[string][]grant `json:"policies"`
}

// Generated returns the Terraform module's generated files, by their paths in it.
func Generated() (map[string][]byte, error) {
	definitions, err := json.MarshalIndent(exported{
		Notice: "Generated from internal/blueprint by make generate. Do not edit.",
		Numbers: map[string]float64{
			"memoryMiB": MemoryMiB, "maxEventAge": MaxEventAge.Seconds(), "sweepMinutes": config.SweepPeriod.Minutes(),
			"workRetention": WorkRetention.Seconds(), "deadLetterRetention": DeadLetterRetention.Seconds(), "maxReceives": config.MaxReceives,
			"replacerTimeout": config.ReplacerTimeout.Seconds(), "visibilityMargin": config.VisibilityMargin.Seconds(),
			"inlineRoom": inlineRoom, "managedRoom": managedRoom, "maxManaged": maxManaged, "alarmNameRoom": alarmNameRoom,
		},
		Texts: map[string]string{
			"layerDir": LayerDir, "groupDescription": GroupDescription, "kubernetesGroup": deploy.Group, "dashboard": dashboard(),
			"inlineFull": inlineFull, "managedFull": managedFull,
		},
		Hooks: hooks(), Rules: rules, Alarms: allAlarms, GroupActions: groupActions, Policies: policies,
	}, "", "  ")
	if err != nil {
		return nil, err
	}
	keys, err := json.MarshalIndent(config.Survey(), "", "  ")
	return map[string][]byte{
		"generated/blueprint.json": append(definitions, '\n'), "generated/keys.json": append(keys, '\n'),
		"generated/rbac.yaml": []byte(deploy.RBAC), "generated/rbac-surge.yaml": []byte(deploy.SurgeRBAC),
	}, err
}

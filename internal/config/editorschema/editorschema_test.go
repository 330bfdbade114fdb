package editorschema_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/config/editorschema"
)

const (
	checkout = "../../../"
	named    = "name: prod\ncluster: {name: prod}\n"
	smallest = named + "groups: [{name: workers}]\n"
	stateful = named + `
logRetentionDays: 90
network: {vpcId: vpc-0123456789abcdef0, subnetIds: [subnet-0123456789abcdef0]}
roll: {window: {cron: "0 2 * * SAT", duration: 4h}, canary: 10%, alarms: [checkout-errors]}
groups:
  - name: etcd-a
    role: external
    quorum: etcd
    volumes: [{tags: {member: etcd-a, slot: 0}, device: /dev/sdf}]
    snapshots: {keep: 3}
    health: {probe: {protocol: http, port: 2381, path: /health}}
    drain: {loadBalancers: 90s}
`
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(checkout + path)
	require.NoError(t, err)
	return string(text)
}

// check holds a configuration to the committed schema.
func check(t *testing.T, text string) error {
	t.Helper()
	var schema jsonschema.Schema
	require.NoError(t, json.Unmarshal([]byte(read(t, editorschema.FileName)), &schema))
	resolved, err := schema.Resolve(&jsonschema.ResolveOptions{ValidateDefaults: true})
	require.NoError(t, err)
	var document map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(text), &document))
	return resolved.Validate(document)
}

func load(t *testing.T, text string) (config.Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "drainer.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return config.Load(path)
}

func TestCommittedSchemaHasTheKeysOfToday(t *testing.T) {
	schema, err := editorschema.JSON()
	require.NoError(t, err)
	require.Equal(t, string(schema), read(t, editorschema.FileName), "it is stale; run make generate")
}

func TestSchemaAcceptsTheExamplesAndTheirEffectiveSettings(t *testing.T) {
	for name, text := range map[string]string{
		"drainer.example.yaml":      read(t, "drainer.example.yaml"),
		"examples/demo.yaml":        read(t, "examples/demo.yaml"),
		"examples/steps.yaml":       smallest + read(t, "examples/steps.yaml"),
		"a stateful group":          stateful,
		"a count of nodes":          smallest + "drain: {maxConcurrent: 3}",
		"keys with nothing in them": named + "discover: true\ngroups:\n  # - name: managed\ndrain:\n",
	} {
		t.Run(name, func(t *testing.T) {
			require.NoError(t, check(t, text))
			cfg, err := load(t, text)
			require.NoError(t, err)
			effective, err := cfg.EffectiveText()
			require.NoError(t, err)
			require.NoError(t, check(t, effective))
		})
	}
}

func TestSchemaRejectsMistakesThatTheParserRejects(t *testing.T) {
	for _, mistake := range []struct{ name, text, blamed string }{
		{"a misspelt key", smallest + "drain: {deadlin: 1h}", "deadlin"},
		{"a misspelt key in a group", named + "groups: [{name: a, rol: {auto: true}}]", `"rol"`},
		{"a word that is not a choice", smallest + "drain: {onDeadline: wait}", "onDeadline: enum"},
		{"a number that is not a choice", smallest + "logRetentionDays: 2", "logRetentionDays: enum"},
		{"a number out of range", smallest + "roll: {maxGroups: 101}", "maxGroups: maximum"},
		{"a duration in days", smallest + "drain: {deadline: 1d}", "deadline: pattern"},
		{"a missing key", "name: prod\ngroups: [{name: a}]", "cluster"},
		{"a cluster-wide key in a group", named + "groups: [{name: a, drain: {maxConcurrent: 2}}]", "maxConcurrent"},
	} {
		t.Run(mistake.name, func(t *testing.T) {
			require.ErrorContains(t, check(t, mistake.text), mistake.blamed)
			_, err := load(t, mistake.text)
			require.Error(t, err)
		})
	}
}

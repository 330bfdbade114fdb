package terraform

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/template"
)

// Resource is one instance of a managed resource, with its attributes as the provider last read them.
type Resource struct {
	Type, Address string
	Attributes    map[string]json.RawMessage
}

// Text returns a string attribute, or "".
func (r Resource) Text(name string) (text string) {
	_ = json.Unmarshal(r.Attributes[name], &text)
	return text
}

func get[Value any](r Resource, name string) (value Value) {
	_ = json.Unmarshal(r.Attributes[name], &value)
	return value
}

func (r Resource) seconds(name string) time.Duration {
	return time.Duration(get[int](r, name)) * time.Second
}

// State is what the modules that a root calls have made, and the root's outputs.
type State struct {
	Resources []Resource
	Outputs   map[string]struct{ Value json.RawMessage }
}

// State reads the root's state file.
func (r Root) State() (state State, err error) {
	var file struct {
		Outputs   map[string]struct{ Value json.RawMessage }
		Resources []struct {
			Module, Mode, Type, Name string
			Instances                []struct {
				Key        json.RawMessage `json:"index_key"`
				Attributes map[string]json.RawMessage
			}
		}
	}
	text, err := os.ReadFile(filepath.Join(r.Dir, "terraform.tfstate"))
	if err != nil {
		return state, err
	}
	err = json.Unmarshal(text, &file)
	for _, resource := range file.Resources {
		for _, instance := range resource.Instances {
			if resource.Mode == "managed" && resource.Module != "" {
				address := strings.TrimSuffix(fmt.Sprintf("%s.%s[%s]", resource.Type, resource.Name, instance.Key), "[]")
				state.Resources = append(state.Resources, Resource{resource.Type, address, instance.Attributes})
			}
		}
	}
	state.Outputs = file.Outputs
	return state, err
}

// Of returns the resources of one type. With an attribute's name and a value after it, only those that have it.
func (s State) Of(resourceType string, having ...string) (found []Resource) {
	for _, r := range s.Resources {
		if r.Type == resourceType && (having == nil || r.Text(having[0]) == having[1]) {
			found = append(found, r)
		}
	}
	return found
}

// nameOf returns the last part of an ARN.
func nameOf(arn string) string { return arn[strings.LastIndexByte(arn, ':')+1:] }

// Deployment is what was made, for the simulated account: the zips and the layer that were uploaded, and the policies.
func (a *Account) Deployment(s State, cloud *awssim.Cloud) (d sandbox.Deployment, err error) {
	for _, q := range s.Of("aws_sqs_queue") {
		var redrive struct {
			DeadLetterTargetArn string
			MaxReceiveCount     int
		}
		_ = json.Unmarshal([]byte(q.Text("redrive_policy")), &redrive)
		d.Queues = append(d.Queues, awssim.QueueSpec{
			Name: q.Text("name"), Visibility: q.seconds("visibility_timeout_seconds"), Retention: q.seconds("message_retention_seconds"),
			DeadLetters: nameOf(redrive.DeadLetterTargetArn), MaxReceives: redrive.MaxReceiveCount,
		})
	}
	for _, table := range s.Of("aws_dynamodb_table") {
		spec := awssim.TableSpec{
			Name: table.Text("name"), Partition: table.Text("hash_key"), Sort: table.Text("range_key"), Indexes: map[string]string{},
		}
		for _, attributes := range get[[]map[string]json.RawMessage](table, "global_secondary_index") {
			index := Resource{Attributes: attributes}
			spec.Indexes[index.Text("name")] = get[[]map[string]string](index, "key_schema")[0]["attribute_name"]
		}
		d.Tables = append(d.Tables, spec)
	}
	for _, topic := range s.Of("aws_sns_topic") {
		d.Topics = append(d.Topics, topic.Text("name"))
	}
	for _, target := range s.Of("aws_cloudwatch_event_target") {
		if pattern := s.Of("aws_cloudwatch_event_rule", "name", target.Text("rule"))[0].Text("event_pattern"); pattern != "" {
			d.Rules = append(d.Rules, awssim.Rule{Pattern: pattern, Queue: nameOf(target.Text("arn"))})
		}
	}
	for _, h := range s.Of("aws_autoscaling_lifecycle_hook") {
		d.Hooks = append(d.Hooks, awssim.HookSpec{
			Group: h.Text("autoscaling_group_name"), Name: h.Text("name"), Transition: h.Text("lifecycle_transition"),
			Heartbeat: h.seconds("heartbeat_timeout"), DefaultResult: h.Text("default_result"),
			Queue: nameOf(h.Text("notification_target_arn")), Metadata: h.Text("notification_metadata"),
		})
	}
	for _, mapping := range s.Of("aws_lambda_event_source_mapping") {
		function, functionErr := a.function(s, s.Of("aws_lambda_function", "arn", mapping.Text("function_arn"))[0], cloud)
		function.Queue = nameOf(mapping.Text("event_source_arn"))
		d.Functions, err = append(d.Functions, function), errors.Join(err, functionErr)
	}
	return d, err
}

func (a *Account) function(s State, f Resource, cloud *awssim.Cloud) (sandbox.Function, error) {
	name, role := f.Text("function_name"), path.Base(f.Text("role"))
	function := sandbox.Function{
		Name: name, Program: name[strings.LastIndexByte(name, '-')+1:], Timeout: f.seconds("timeout"),
		Env: get[[]struct{ Variables map[string]string }](f, "environment")[0].Variables,
	}
	for _, queue := range s.Of("aws_sqs_queue") {
		for variable, value := range function.Env {
			if value == queue.Text("url") {
				function.Env[variable] = cloud.QueueURL(queue.Text("name"))
			}
		}
	}
	policies := s.Of("aws_iam_role_policy", "role", role)
	for _, attachment := range s.Of("aws_iam_role_policy_attachment", "role", role) {
		policies = append(policies, s.Of("aws_iam_policy", "arn", attachment.Text("policy_arn"))...)
	}
	for _, policy := range policies {
		function.Policy = append(function.Policy, template.Statements([]byte(policy.Text("policy")))...)
	}
	var codeErr, layerErr error
	function.Dir, codeErr = a.unpack(name)
	function.Layer, layerErr = a.unpack(layerName(get[[]string](f, "layers")[0]))
	return function, errors.Join(codeErr, layerErr)
}

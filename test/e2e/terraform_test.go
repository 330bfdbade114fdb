package e2e

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/release"
	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/lambdasim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/manifest"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/terraform"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// pipeline is a root module, outside the checkout, and the account that it is applied to.
type pipeline struct {
	*terraform.Account
	terraform.Root
	t     *testing.T
	world *sandbox.World
}

const provider = `
provider "aws" {
  skip_metadata_api_check = true
  s3_use_path_style       = true
}

output "module" { value = module.asg_drainer }
`

// groupBlock is a group of that many nodes.
func groupBlock(label string, size int, settings string) string {
	return fmt.Sprintf(`
resource "aws_autoscaling_group" %q {
  %s
  min_size           = %d
  max_size           = 10
  availability_zones = ["us-east-1a"]
  launch_template { name = "node" }
}
`, label, settings, size)
}

func tagBlock(key, value string) string {
	return fmt.Sprintf("\ntag {\n key = %q\n value = %q\n propagate_at_launch = true\n}\n", key, value)
}

func newPipeline(t *testing.T, world *sandbox.World) pipeline {
	account, err := terraform.NewAccount(t.TempDir(), world)
	require.NoError(t, err)
	t.Cleanup(account.Close)
	world.Cloud.CreateTemplate("node")
	p := pipeline{account, terraform.Root{Dir: t.TempDir(), Env: account.Env()}, t, world}
	p.write("provider.tf", provider)
	return p
}

// hooksIn lists the lifecycle hooks, each as its group and its name.
func hooksIn(cloud *awssim.Cloud) (hooks []string) {
	for _, group := range cloud.GroupNames() {
		for _, name := range cloud.HookNames(group) {
			hooks = append(hooks, group+" "+name)
		}
	}
	return hooks
}

func (p pipeline) Hooks() []string { return hooksIn(p.world.Cloud) }

func (p pipeline) write(name, text string) {
	p.t.Helper()
	require.NoError(p.t, os.WriteFile(filepath.Join(p.Dir, name), []byte(text), 0o644))
}

func (p pipeline) tofu(command string, arguments ...string) string {
	p.t.Helper()
	said, err := p.Run(p.t.Context(), command, arguments...)
	_, errorsOnly, _ := strings.Cut(said, "\nError: ")
	require.NoError(p.t, err, cmp.Or(errorsOnly, said))
	require.NotContains(p.t, said, "eprecated")
	return said
}

func (p pipeline) apply(arguments ...string) terraform.State {
	p.t.Helper()
	p.tofu("apply", append([]string{"-auto-approve", "-parallelism=30"}, arguments...)...)
	state, err := p.State()
	require.NoError(p.t, err)
	return state
}

func (p pipeline) manifest(state terraform.State) string {
	p.t.Helper()
	var outputs map[string]string
	require.NoError(p.t, json.Unmarshal(state.Outputs["module"].Value, &outputs))
	return outputs["rbac_manifest"]
}

// requireOrder wants every call that starts with each text to come before any that starts with the next.
func requireOrder(t *testing.T, calls []string, texts ...string) {
	t.Helper()
	last := -1
	for _, text := range texts {
		first := slices.IndexFunc(calls, func(call string) bool { return strings.HasPrefix(call, text) })
		require.Greater(t, first, last, text)
		for i, call := range calls {
			if strings.HasPrefix(call, text) {
				last = i
			}
		}
	}
}

const invokesReplacer = "lambda POST /2015-03-31/functions/asg-drainer-demo-replacer/invocations"

// hookCalls lists the changes to a group's hooks, each as its action and the end of the hook's name.
func hookCalls(calls []awssim.Call, group string) (changes []string) {
	for _, call := range calls {
		var in struct{ AutoScalingGroupName, LifecycleHookName string }
		if strings.HasSuffix(call.Action, "LifecycleHook") && json.Unmarshal(call.Parameters, &in) == nil && in.AutoScalingGroupName == group {
			changes = append(changes, call.Action+" "+strings.TrimPrefix(in.LifecycleHookName, "asg-drainer-demo-"))
		}
	}
	return changes
}

func hooksOn(groups ...string) (hooks []string) {
	for _, name := range groups {
		hooks = append(hooks, name+" asg-drainer-demo-launch", name+" asg-drainer-demo-terminate")
	}
	return hooks
}

func moduleDir(t *testing.T) string {
	dir, err := filepath.Abs("../../terraform")
	require.NoError(t, err)
	return dir
}

const fullestSettings = `
name: demo
cluster: {name: demo}
groups:
  - name: workers
    drain: {surge: yes}
    roll: {alarms: [errors, "latency > 1s"]}
  - name: "odd *$ {region}"
    drain: {onDeadline: Retain}
    steps: {preDrain: }
  - name: etcd
    role: external
    quorum: etcd
    volumes: [{tags: {member: a}, device: /dev/sdf}, {tags: {member: a, use: log}, device: /dev/sdg}, {tags: {member: b}, device: /dev/sdh}]
    interface: {tags: {member: a}}
    snapshots: {keep: 3}
    spares: true
    attach: {kmsKeys: ["arn:aws:kms:us-east-1:111122223333:key/listed"]}
    health: {probe: {protocol: tcp, port: 2379}, heal: true}
replace: {onRebalance: true, onMaintenance: true}
network: {vpcId: %s, subnetIds: [%s], ingress: [{securityGroupId: %s}, {securityGroupId: %[3]s, port: 2379}]}
permissionsBoundary: arn:aws:iam::111122223333:policy/boundary
functionTimeout: 8m30s
logRetentionDays: 7
discover: true
alerts: {webhookSecret: "arn:aws:secretsmanager:us-east-1:111122223333:secret:slack-AbCdEf"}
roll: {auto: true, nodeRoles: ["arn:aws:iam::111122223333:role/node-*"], imageParameters: [/images/node]}
steps: {preDrain: [{name: a, script: "echo ${HOME}"}, {name: b, lambda: check}]}
`

const surroundings = `
resource "aws_vpc" "main" { cidr_block = "10.0.0.0/16" }
resource "aws_security_group" "cluster" { vpc_id = aws_vpc.main.id }
resource "aws_subnet" "private" {
  vpc_id     = aws_vpc.main.id
  cidr_block = "10.0.0.0/24"
}
output "network" { value = [aws_vpc.main.id, aws_subnet.private.id, aws_security_group.cluster.id] }
`

func TestTerraformInstallsTheFullestConfigurationUpgradesItAndRemovesIt(t *testing.T) {
	// The provider spends six minutes making sure that queues have come and gone, so this starts at once and not in its turn.
	var running sync.WaitGroup
	running.Go(func() { t.Run("in the background", installUpgradeAndRemove) })
	t.Parallel()
	running.Wait()
}

func installUpgradeAndRemove(t *testing.T) {
	world, err := sandbox.StartAccount(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(world.Close)
	account := newPipeline(t, world)
	account.write("provider.tf", strings.Replace(provider, "module.asg_drainer", "{}", 1)+surroundings+
		groupBlock("workers", 0, `name = "workers"`)+groupBlock("odd", 0, `name = "odd *$ {region}"`)+
		groupBlock("etcd", 0, `name = "etcd"`)+groupBlock("tagged", 0, `name = "tagged"`+tagBlock(config.OptInTag, "demo")))
	var ids []string
	require.NoError(t, json.Unmarshal(account.apply().Outputs["network"].Value, &ids))

	p := pipeline{account.Account, terraform.Root{Dir: t.TempDir(), Env: account.Root.Env}, t, world}
	settings := fmt.Sprintf(fullestSettings, ids[0], ids[1], ids[2])
	p.write("drainer.yaml", "\ufeff"+strings.ReplaceAll(settings, "\n", "\r\n"))
	require.NoError(t, os.Mkdir(filepath.Join(p.Dir, "zips"), 0o755))
	putZips := func(comment string) {
		for _, program := range []string{"drainer", "replacer"} {
			require.NoError(t, writeZip(program, filepath.Join(p.Dir, "zips"), comment))
		}
	}
	putZips("one release")
	p.write("main.tf", fmt.Sprintf(`
provider "aws" { skip_metadata_api_check = true }
module "asg_drainer" {
  source      = %q
  config_file = "drainer.yaml"
  zip_dir     = "zips"
  tags        = { team = "platform" }
}
output "module" { value = module.asg_drainer }
`, moduleDir(t)))
	p.tofu("get")

	// The plan's machine is not the apply's.
	p.tofu("plan", "-out=plan")
	require.NoError(t, os.RemoveAll(filepath.Join(p.Dir, ".terraform", "asg-drainer")))
	p.Calls()
	state := p.apply("plan")
	requireOrder(t, p.Calls(), "lambda POST /2015-03-31/functions/asg-drainer-demo-check/invocations", "lambda POST /2018-10-31/layers",
		"lambda POST /2015-03-31/event-source-mappings", invokesReplacer)
	requireOrder(t, hookCalls(world.Cloud.TakeCalls(), workers), "PutLifecycleHook terminate", "PutLifecycleHook launch")
	listed, all := hooksOn("etcd", "odd *$ {region}", "workers"), hooksOn("etcd", "odd *$ {region}", "tagged", "workers")
	require.Equal(t, all, p.Hooks())
	requireSameInstallation(t, synthesize(t, filepath.Join(p.Dir, "drainer.yaml")), state)
	for _, resource := range state.Resources {
		if tags, takesTags := resource.Attributes["tags"]; takesTags {
			require.JSONEq(t, `{"team":"platform"}`, string(tags), resource.Address)
		}
	}
	cfg, err := config.Load(filepath.Join(p.Dir, "drainer.yaml"))
	require.NoError(t, err)
	require.Equal(t, cfg.Manifest(), p.manifest(state))
	p.tofu("plan", "-detailed-exitcode")

	// Only the release's own parser can refuse this.
	p.write("drainer.yaml", strings.Replace(settings, "probe: {protocol: tcp, port: 2379}, heal: true", "", 1))
	p.Calls()
	said, err := p.Run(t.Context(), "apply", "-auto-approve", "-refresh=false")
	require.Error(t, err)
	require.Regexp(t, `a\s+quorum\s+must\s+know`, said)
	for _, call := range p.Calls() {
		require.NotRegexp(t, `^(lambda PUT|lambda POST .*layers|iam (Put|Create))`, call)
	}
	require.Equal(t, all, p.Hooks())

	// An upgrade that also switches discovery off leaves the tagged group its termination hook, and the installation open.
	putZips("the next release")
	p.write("drainer.yaml", strings.NewReplacer("discover: true", "", "8m30s", "5m").Replace(settings))
	p.Calls()
	upgraded := p.apply()
	calls := p.Calls()
	require.Contains(t, calls, "lambda PUT /2015-03-31/functions/asg-drainer-demo-drainer/code")
	for _, call := range calls {
		require.NotRegexp(t, `(Create|Delete)(Queue|Table)`, call)
	}
	_, err = world.Functions["replacer"].Invoke(t.Context(), awssim.ScheduledEvent(), "")
	require.ElementsMatch(t, append(listed, "tagged "+terminateHook), p.Hooks(), err)
	requireSameInstallation(t, synthesize(t, filepath.Join(p.Dir, "drainer.yaml")), upgraded)
	registry, err := p.table().Registry(t.Context())
	require.NoError(t, err)
	require.False(t, registry.Closed)

	p.tofu("destroy", "-auto-approve", "-parallelism=30", "-refresh=false")
	requireOrder(t, p.Calls(), invokesReplacer, "lambda DELETE /2015-03-31/event-source-mappings", "ec2 DeleteSecurityGroup",
		"iam DeleteRolePolicy")
	requireOrder(t, hookCalls(world.Cloud.Calls(""), workers), "DeleteLifecycleHook launch", "DeleteLifecycleHook terminate")
	require.Empty(t, p.Hooks())
	state, err = p.State()
	require.NoError(t, err)
	require.Empty(t, state.Resources)
}

func (p pipeline) table() *store.Table {
	return store.New(dynamodb.NewFromConfig(sandbox.AWSConfig(p.world.Cloud, awssim.Operator)), "asg-drainer-demo")
}

const fromS3 = `
resource "aws_s3_object" "zip" {
  for_each = toset(["drainer.zip", "replacer.zip"])
  bucket   = "releases"
  key      = "v1/${each.key}"
  source   = "release/${each.key}"
}
module "asg_drainer" {
  source = "./module"
  # Referring to every object makes the module wait for both uploads.
  zip_s3 = { bucket = values(aws_s3_object.zip)[0].bucket, prefix = "v1" }
  settings = {
    name    = "demo"
    cluster = { name = "demo" }
    groups  = { workers = {} }
  }
}
`

func TestTerraformAppliesFromAReleaseAloneAndWhatItMadeDrainsAndRolls(t *testing.T) {
	w := start(t, scene{undeployed: true})
	p := newPipeline(t, w.World)
	files, again := filepath.Join(p.Dir, "release"), t.TempDir()
	// Each other platform would compile everything again.
	require.NoError(t, release.Package(os.DirFS("../.."), "v1.2.3", []string{"linux/arm64"}, files))
	require.NoError(t, release.Package(os.DirFS("../.."), "v1.2.3", []string{"linux/arm64"}, again))
	sums, err := os.ReadFile(filepath.Join(again, "SHA256SUMS"))
	require.NoError(t, err)
	for _, name := range []string{
		"drainctl-linux-arm64", "drainer.schema.json", "drainer.zip", "rbac.yaml", "replacer.zip",
		"terraform.zip",
	} {
		contents, err := os.ReadFile(filepath.Join(files, name))
		require.NoError(t, err)
		require.Contains(t, string(sums), fmt.Sprintf("%x  %s\n", sha256.Sum256(contents), name))
	}
	require.NoError(t, lambdasim.Unpack(filepath.Join(files, "terraform.zip"), filepath.Join(p.Dir, "module")))

	p.CreateBucket("releases")
	p.write("main.tf", fromS3)
	p.tofu("get")
	state := p.apply()
	require.Equal(t, hooksOn(workers), p.Hooks())
	p.tofu("plan", "-detailed-exitcode")

	// This makes every data source in the module unknown during the plan.
	p.write("main.tf", strings.Replace(fromS3, "  settings", "  depends_on = [terraform_data.other]\n  settings", 1)+
		`resource "terraform_data" "other" {}`)
	require.NotRegexp(t, `(aws_iam|aws_sqs|aws_dynamodb|aws_eks|aws_autoscaling|aws_lambda_function).* (must|will) be replaced`,
		p.tofu("plan", "-refresh=false"))

	smallest := filepath.Join(w.dir, "drainer.yaml")
	require.NoError(t, os.WriteFile(smallest, []byte("name: demo\ncluster: {name: demo}\ngroups: [{name: workers}]\n"), 0o644))
	requireSameInstallation(t, synthesize(t, smallest), state)

	w.apply(p.manifest(state))
	web := manifest.App{Name: "web", Replicas: 2, Spread: true}
	w.run(web, web.MaxUnavailable(1), web.Deployment())
	lowest, instance := w.watchReady(web), w.first()
	w.terminate(instance)
	w.awaitEnding(instance, store.Drained)
	w.release(workers, newImage)
	require.Contains(t, w.ctl(0, "groups"), "warning: this drainctl is development, and the installation is v1.2.3; use")
	w.roll(0, "start")
	w.awaitRoll(workers, store.Succeeded)
	require.Equal(t, []string{newImage}, w.images(workers))
	require.Positive(t, lowest())
}

func TestTerraformPlansWhatInitWrites(t *testing.T) {
	own := withRole(`a "${group}"`, 0)
	own.Tags = clusterTag
	w := start(t, scene{groups: []awssim.GroupSpec{own}, undeployed: true})
	p := newPipeline(t, w.World)
	path := filepath.Join(p.Dir, "${odd}.yaml")
	require.Contains(t, w.ctl(0, "init", "demo", "--terraform", "--config", path), "asg-drainer.tf")
	require.Contains(t, w.ctl(1, "init", "demo", "--terraform", "--config", path+"2"), "asg-drainer.tf exists already")
	require.NoFileExists(t, path+"2")
	files := filepath.Join(p.Dir, "asg-drainer")
	require.NoError(t, os.CopyFS(filepath.Join(files, "module"), os.DirFS(moduleDir(t))))
	require.NoError(t, errors.Join(writeZip("drainer", files, ""), writeZip("replacer", files, "")))
	p.tofu("get")
	require.Contains(t, p.tofu("plan"), "aws_lambda_function.this")
}

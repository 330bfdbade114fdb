package app

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// Handler builds the function's handler. With discovery on, it is built again whenever the set of
// groups has changed, so that the rest of the code sees discovered groups as if they were listed.
func (env Environment) Handler(build func(Environment) lambda.Handler) lambda.Handler {
	if !env.Config.Discover {
		return build(env)
	}
	return &discovering{env: env, build: build, table: store.New(dynamodb.NewFromConfig(env.AWS), env.Resources.Table)}
}

// discovering needs no lock: Lambda gives a process one invocation at a time.
type discovering struct {
	env     Environment
	build   func(Environment) lambda.Handler
	table   *store.Table
	names   []string
	handler lambda.Handler
}

func (d *discovering) Invoke(ctx context.Context, raw []byte) ([]byte, error) {
	// An installer must get its answer even if nothing can be read.
	var p payload
	if json.Unmarshal(raw, &p) == nil && (p.kind() == fromStack || p.kind() == fromTerraform) {
		return d.build(d.env).Invoke(ctx, raw)
	}
	brief, cancel := context.WithTimeout(ctx, d.env.Config.Timing().Reserve)
	registry, err := d.table.Registry(brief)
	cancel()
	names := slices.Sorted(maps.Keys(registry.Groups))
	if err != nil {
		// Live actions need their heartbeats while the table is down, and our tag names their groups too.
		var tagErr error
		if names, tagErr = asg.New(d.env.AWS).Tagged(ctx, config.AdoptedTag, d.env.Config.Name); tagErr != nil {
			return nil, errors.Join(err, tagErr)
		}
	}
	if d.handler == nil || !slices.Equal(names, d.names) {
		env := d.env
		env.Config = env.Config.WithDiscovered(names)
		d.names, d.handler = names, d.build(env)
	}
	return d.handler.Invoke(ctx, raw)
}

// Package awssim simulates the AWS calls that the product, its docs and the sandbox's users
// make, with state, errors and limits. It shares no logic with the product, and rejects every
// call that it does not know. It uses only the standard clock, so it also runs under synctest.
package awssim

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// The one account and Region.
const (
	Account = "111122223333"
	Region  = "us-east-1"
)

// Options are the parts of a Cloud that come from outside.
type Options struct {
	// URL is where the Cloud is served. Queue URLs start with it.
	URL string
	// CallLog receives one JSON line for each call.
	CallLog io.Writer
	// DataDir holds a folder for the contents of each volume and snapshot. With none, they have no contents.
	DataDir string
	// BootTime is how long a new instance takes to pass its status check.
	BootTime time.Duration
	// Seed, unless it is zero, makes the ids of the instances the same in every run.
	Seed uint64
	// OnPower hears of each change in an instance's EC2 state, and of a reboot as a stop and a start. It must not block or call back.
	OnPower func(Instance)
}

// Cloud is the simulated account. It is an http.Handler.
type Cloud struct {
	options Options
	apis    map[string]service
	life    context.Context // Pollers and schedules run until Close.
	end     context.CancelFunc
	running sync.WaitGroup

	mu                                    sync.Mutex
	principals                            map[string]*Principal
	faults                                map[string]*apiError
	interrupts                            map[string]func()
	calls                                 []Call
	history                               []*Action
	groups                                map[string]*group
	instances                             map[string]*instance
	launches                              int
	instanceIDs                           *mathrand.Rand
	dropHooks                             int
	actionAge                             time.Duration
	clusters                              map[string]Cluster
	queues                                map[string]*queue
	tables                                map[string]*table
	topics                                map[string][]Notification
	alarms                                map[string]*alarm
	rules                                 []Rule
	targetGroups                          []*targetGroup
	templates                             map[string]*launchTemplate
	parameters                            map[string]string
	attachables                           []*Attachable
	hookRoles                             map[string]string
	bucket                                *rate.Limiter
	elbBucket, instancesBucket, eksBucket *rate.Limiter
	secrets                               map[string]string
	subscribers                           map[string]string
	commands                              []*command
	functions                             map[string]Invoker
	concurrency                           int
	invoking                              int
	billed                                time.Duration
	snapshots                             []*Snapshot
	network                               Network
	quirks                                Quirks
}

// New returns an empty account that knows one principal, Operator.
func New(options Options) *Cloud {
	c := &Cloud{
		options:         options,
		network:         Network{Subnets: map[string]Route{"subnet-0123456789abcdef0": ToNAT}},
		instanceIDs:     mathrand.New(mathrand.NewPCG(cmp.Or(options.Seed, mathrand.Uint64()), 0)),
		apis:            services(),
		concurrency:     DefaultConcurrency,
		bucket:          rate.NewLimiter(ScalingRefill, ScalingBurst),
		elbBucket:       rate.NewLimiter(10, 40),
		instancesBucket: rate.NewLimiter(ScalingRefill, ScalingBurst), eksBucket: rate.NewLimiter(eksRefill, eksBurst),
		principals:  map[string]*Principal{Operator.AccessKey: &Operator},
		faults:      map[string]*apiError{},
		interrupts:  map[string]func(){},
		hookRoles:   map[string]string{},
		secrets:     map[string]string{},
		subscribers: map[string]string{},
		groups:      map[string]*group{},
		instances:   map[string]*instance{},
		clusters:    map[string]Cluster{},
		queues:      map[string]*queue{},
		tables:      map[string]*table{},
		templates:   map[string]*launchTemplate{},
		parameters:  map[string]string{},
		functions:   map[string]Invoker{},
		alarms:      map[string]*alarm{},
		topics:      map[string][]Notification{},
	}
	c.life, c.end = context.WithCancel(context.Background())
	return c
}

// Close stops the clock, the pollers and the schedules.
func (c *Cloud) Close() {
	c.end()
	c.running.Wait()
}

// lock is for the one-line idiom defer c.lock()().
func (c *Cloud) lock() (unlock func()) {
	c.mu.Lock()
	return c.mu.Unlock
}

// after runs change under the lock once the delay has passed.
func (c *Cloud) after(delay time.Duration, change func()) *time.Timer {
	return time.AfterFunc(delay, func() {
		defer c.lock()()
		if c.life.Err() == nil {
			change()
		}
	})
}

// ARN names a resource of the account.
func ARN(service, resource string) string {
	return fmt.Sprintf("arn:aws:%s:%s:%s:%s", service, Region, Account, resource)
}

func randomHex(digits int) string {
	b := make([]byte, digits)
	_, _ = rand.Read(b)
	return fmt.Sprintf("%x", b)[:digits]
}

func uuid() string {
	return fmt.Sprintf("%s-%s-4%s-8%s-%s", randomHex(8), randomHex(4), randomHex(3), randomHex(3), randomHex(12))
}

func timestamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

package chaos

import (
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/observer"
)

// accepting hands a listener to a goroutine outside the fake clock, which would stand still for it.
var accepting = make(chan net.Listener)

func acceptProbes() {
	for listener := range accepting {
		go func() {
			for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
				_ = connection.Close()
			}
		}()
	}
}

// service answers a member's probes while a running instance has the member's interface, unless it has been made ill.
type service struct {
	address     *net.TCPAddr
	interfaceID string
	isIll       atomic.Bool

	mu       sync.Mutex
	listener net.Listener
}

var runs atomic.Uint32

func (s *service) listen(t *testing.T, wanted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case wanted && s.listener == nil:
		listener, err := net.ListenTCP("tcp", s.address)
		require.NoError(t, err)
		t.Cleanup(func() { _ = listener.Close() })
		s.address, s.listener = listener.Addr().(*net.TCPAddr), listener
		accepting <- listener
	case !wanted && s.listener != nil:
		require.NoError(t, s.listener.Close())
		s.listener = nil
	}
}

func (s *service) follow(w *world) {
	holder := w.cloud.Attachable(s.interfaceID).Holder
	s.listen(w.t, holder != "" && w.cloud.Instance(holder).Power == "running" && !s.isIll.Load())
}

func (s *scenario) runServices(w *world) {
	for ; !w.closed.Load() && w.t.Context().Err() == nil; time.Sleep(s.unit / 60) {
		for i := range s.services {
			s.services[i].follow(w)
		}
	}
}

// startServices gives each run its own addresses, so that none takes the port of another's ill member.
func (s *scenario) startServices(t *testing.T) {
	run := byte(runs.Add(1))
	s.services = make([]service, len(s.members()))
	for i := range s.services {
		s.services[i].address = &net.TCPAddr{IP: net.IPv4(127, 3, run, byte(i+1))}
		s.services[i].listen(t, true)
	}
}

// sicken kills one member's service. An upgrade begins with every member leaving, so there it waits for a new one.
func (s *scenario) sicken(w *world) {
	i := s.random.IntN(len(s.services))
	if holder := w.cloud.Attachable(s.services[i].interfaceID).Holder; holder != "" && !s.upgrades {
		s.keepIll(w, &s.services[i], holder)
	} else if s.upgrades {
		w.operate(func() bool {
			holder := w.cloud.Attachable(s.services[i].interfaceID).Holder
			isNew := holder != "" && w.cloud.Instance(holder).Lifecycle == "InService"
			if isNew {
				s.keepIll(w, &s.services[i], holder)
			}
			return isNew
		})
	}
}

// keepIll lasts until the member has left its instance, or the storm has been over for three sweeps.
func (s *scenario) keepIll(w *world, ill *service, holder string) {
	w.observer.Sicken(holder)
	ill.isIll.Store(true)
	ill.follow(w)
	w.background.Go(func() {
		for w.cloud.Attachable(ill.interfaceID).Holder == holder && time.Since(w.storm.Ends) < 3*s.unit && !w.closed.Load() {
			time.Sleep(s.unit / 60)
		}
		ill.isIll.Store(false)
		ill.follow(w)
		w.observer.Cure(holder)
	})
}

// isWorker is true of a member that is also a Node. Those of the released format's records were not.
func (s *scenario) isWorker(member int) bool { return s.workerMembers && (!s.upgrades || member >= 3) }

// members are groups of one instance that a volume follows. If there are several, they make a quorum.
func (s *scenario) members() []string {
	return []string{"member-a", "member-b", "member-c", "member-d", "member-e"}[:1+s.peers]
}

func (s *scenario) memberSettings() (lines string) {
	for i, name := range s.members() {
		role, more := "external", ""
		if s.isWorker(i) {
			role = "worker"
		}
		if s.peers > 0 {
			more = fmt.Sprintf(", quorum: all, interface: {tags: {member: %s}, vpcCni: false}, "+
				"health: {probe: {protocol: tcp, port: %d}, heal: %t, failures: 2, grace: %s}", name, s.services[i].address.Port, s.heals, s.unit)
		}
		if s.snapshots > 0 {
			more += fmt.Sprintf(", snapshots: {keep: %d}", s.snapshots)
		}
		lines += fmt.Sprintf("  - {name: %s, role: %s, spares: %t, drain: {onDeadline: hold}, "+
			"volumes: [{tags: {member: %[1]s}, device: /dev/sdf}]%[4]s}\n", name, role, s.spares, more)
	}
	return lines
}

// equipMembers gives the members their attachments, and the observer's terms their ids.
func (s *scenario) equipMembers(w *world, terms *observer.Terms) {
	terms.Volumes = map[string]string{}
	for i, name := range s.members() {
		tags, holder := map[string]string{"member": name}, w.cloud.Members(name)[0].ID
		terms.Volumes[name] = w.cloud.Create(awssim.Attachable{Tags: tags, Device: "/dev/sdf", Holder: holder, DeleteOnTermination: s.perishable})
		if s.peers > 0 {
			id := w.cloud.Create(awssim.Attachable{Tags: tags, Address: s.services[i].address.IP.String(), Holder: holder})
			terms.Quorum, s.services[i].interfaceID = append(terms.Quorum, id), id
		}
		if s.perishable {
			s.mends = append(s.mends, func(w *world) { keepVolume(w, holder) })
		}
		if s.ambiguous {
			twin := w.cloud.Create(awssim.Attachable{Tags: tags, Zone: w.cloud.Zone(name)})
			s.mends = append(s.mends, func(w *world) {
				w.observer.Ambiguous.Store(false)
				w.cloud.Retag(twin, nil)
			})
		}
	}
	if s.peers > 0 {
		w.background.Go(func() { s.runServices(w) })
	}
}

func keepVolume(w *world, holder string) {
	client := ec2.NewFromConfig(sandbox.AWSConfig(w.cloud, awssim.Operator))
	_, err := client.ModifyInstanceAttribute(w.t.Context(), &ec2.ModifyInstanceAttributeInput{
		InstanceId: &holder, BlockDeviceMappings: []types.InstanceBlockDeviceMappingSpecification{
			{DeviceName: new("/dev/sdf"), Ebs: &types.EbsInstanceBlockDeviceSpecification{DeleteOnTermination: new(false)}},
		},
	})
	require.NoError(w.t, err)
}

func (s *scenario) replaceMembers(w *world) {
	for _, name := range s.members() {
		// A group with a spare may lose that too.
		s.replace(w, s.inService(w, name, 1+s.random.IntN(2)))
	}
}

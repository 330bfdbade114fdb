package e2e

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
)

var etcdNames = []string{"etcd-a", "etcd-b", "etcd-c"}

// etcdMember is a real etcd. Its data folder is its volume, and its address is its interface: it
// runs only while a running instance has both.
type etcdMember struct {
	name, address string
	eni           string
	// joins has it start with --initial-cluster-state existing, and peers, if set, are its --initial-cluster.
	joins bool
	peers string
	// isHeld keeps the service stopped.
	isHeld bool
	server *embed.Etcd
	host   string
	// killedOn is an instance on which the process has died and stays dead.
	killedOn string
}

type etcdCluster struct {
	*world
	members []*etcdMember
	client  *clientv3.Client

	mu       sync.Mutex
	fewestUp int
	acked    []string
}

func startEtcd(t *testing.T, settings string, sweep time.Duration) *etcdCluster {
	t.Helper()
	return startEtcdOf(t, scene{settings: settings, sweep: sweep}, etcdNames, 1, "")
}

// startEtcdOf gives each member a group of that size, with those further keys.
func startEtcdOf(t *testing.T, s scene, names []string, size int, keys string) *etcdCluster {
	t.Helper()
	s.groupSettings = map[string]string{}
	for _, name := range names {
		s.groups = append(s.groups, external(name, size))
		s.groupSettings[name] = keys + withVolume(name) + ", quorum: etcd, interface: {tags: {member: " + name + "}}, " +
			"health: {probe: {protocol: http, port: 12379, path: /health}}"
	}
	c := &etcdCluster{world: start(t, s), fewestUp: len(names)}
	// These groups need no Kubernetes, and the tests hold them to that.
	c.Plane.StopAPIServer()
	subnet := fmt.Sprintf("127.%d.%d.", 10+rand.IntN(200), rand.IntN(256))
	var endpoints []string
	for i, name := range names {
		m, holder := &etcdMember{name: name, address: subnet + fmt.Sprint(i+1)}, c.newest(name).ID
		c.Cloud.Create(awssim.Attachable{Tags: memberTag(name), Holder: holder, Device: "/dev/sdf"})
		m.eni = c.Cloud.Create(awssim.Attachable{Tags: memberTag(name), Holder: holder, Address: m.address})
		c.members, endpoints = append(c.members, m), append(endpoints, m.address+":12379")
	}
	var err error
	c.client, err = clientv3.New(clientv3.Config{Endpoints: endpoints, Logger: zap.NewNop()})
	require.NoError(t, err)

	var running sync.WaitGroup
	for _, m := range c.members {
		running.Go(func() { c.supervise(t.Context(), m) })
	}
	running.Go(func() { c.write(t.Context()) })
	t.Cleanup(func() {
		running.Wait()
		_ = c.client.Close()
	})
	c.awaitWrites()
	c.awaitAllUp()
	return c
}

func (c *etcdCluster) awaitAllUp() {
	c.t.Helper()
	c.eventually("every member is up", func() bool { return c.up() == len(c.members) })
}

func (c *etcdCluster) up() (count int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.members {
		if m.server == nil {
			continue
		}
		select {
		case <-m.server.Server.ReadyNotify():
			count++
		default:
		}
	}
	return count
}

func (c *etcdCluster) hostOf(m *etcdMember) string {
	volume, eni := c.volumeOf(m.name), c.Cloud.Attachable(m.eni)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !volume.Attached || !eni.Attached || volume.Holder != eni.Holder || volume.Holder == m.killedOn || m.isHeld {
		return ""
	}
	if host := c.Cloud.Instance(volume.Holder); host.Power != "running" || host.Image == awssim.BadImage {
		return ""
	}
	return volume.Holder
}

func (c *etcdCluster) supervise(ctx context.Context, m *etcdMember) {
	for ; ctx.Err() == nil || m.server != nil; time.Sleep(10 * time.Millisecond) {
		host := c.hostOf(m)
		if server := m.server; server != nil && (host != m.host || ctx.Err() != nil) {
			c.mu.Lock()
			m.server = nil
			c.mu.Unlock()
			left := c.up()
			c.mu.Lock()
			c.fewestUp = min(c.fewestUp, left)
			c.mu.Unlock()
			server.Server.HardStop()
			server.Close()
		} else if server == nil && host != "" {
			server, err := embed.StartEtcd(c.configOf(m))
			if err != nil {
				c.t.Errorf("starting %s: %v", m.name, err)
				return
			}
			c.mu.Lock()
			m.server, m.host = server, host
			c.mu.Unlock()
		}
	}
}

func (c *etcdCluster) configOf(m *etcdMember) *embed.Config {
	var peers []string
	for _, peer := range c.members {
		peers = append(peers, peer.name+"=http://"+peer.address+":12380")
	}
	client, peer := []url.URL{{Scheme: "http", Host: m.address + ":12379"}}, []url.URL{{Scheme: "http", Host: m.address + ":12380"}}
	cfg := embed.NewConfig()
	cfg.Name, cfg.Dir = m.name, c.dataDir(m)
	c.mu.Lock()
	defer c.mu.Unlock()
	if cfg.InitialCluster = cmp.Or(m.peers, strings.Join(peers, ",")); m.joins {
		cfg.ClusterState = embed.ClusterStateFlagExisting
	}
	cfg.ListenClientUrls, cfg.AdvertiseClientUrls, cfg.ListenPeerUrls, cfg.AdvertisePeerUrls = client, client, peer, peer
	cfg.EnableGRPCGateway, cfg.LogLevel, cfg.LogOutputs = false, "error", []string{c.LogPath(m.name)}
	return cfg
}

func (c *etcdCluster) dataDir(m *etcdMember) string {
	return filepath.Join(c.Cloud.Contents(c.volumeOf(m.name).ID), "data")
}

func (c *etcdCluster) kill(members ...*etcdMember) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range members {
		m.killedOn = m.host
	}
}

func (c *etcdCluster) write(ctx context.Context) {
	for n := 0; ctx.Err() == nil; n++ {
		call, cancel := context.WithTimeout(ctx, time.Second)
		if _, err := c.client.Put(call, fmt.Sprint("key/", n), "value"); err == nil {
			c.mu.Lock()
			c.acked = append(c.acked, fmt.Sprint("key/", n))
			c.mu.Unlock()
		}
		cancel()
		time.Sleep(50 * time.Millisecond)
	}
}

func (c *etcdCluster) written() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.acked
}

func (c *etcdCluster) awaitWrites() {
	c.t.Helper()
	before := len(c.written())
	c.eventually("writes are acknowledged", func() bool { return len(c.written()) > before+5 })
}

// requireIntact checks that two members were always up, and that every acknowledged write is there.
func (c *etcdCluster) requireIntact() {
	c.t.Helper()
	c.awaitWrites()
	c.requireStored(c.written())
	c.mu.Lock()
	defer c.mu.Unlock()
	require.Equal(c.t, 2, c.fewestUp)
}

func (c *etcdCluster) requireStored(acked []string) {
	c.t.Helper()
	require.NotEmpty(c.t, acked)
	var stored *clientv3.GetResponse
	c.eventually("the keys can be read", func() bool {
		ctx, cancel := context.WithTimeout(c.t.Context(), 2*time.Second)
		defer cancel()
		stored, _ = c.client.Get(ctx, "key/", clientv3.WithPrefix(), clientv3.WithKeysOnly())
		return stored != nil
	})
	var keys []string
	for _, kv := range stored.Kvs {
		keys = append(keys, string(kv.Key))
	}
	require.Subset(c.t, keys, acked)
}

func (c *etcdCluster) instances() (all []awssim.Instance) {
	for _, name := range etcdNames {
		all = append(all, c.Cloud.Members(name)...)
	}
	return all
}

// Package controlplane runs a real Kubernetes control plane on loopback: etcd, kube-apiserver,
// kube-controller-manager and kube-scheduler.
package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/url"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/process"
)

const startTimeout = 2 * time.Minute

// Options say where a control plane keeps its files, and who checks bearer tokens.
type Options struct {
	Dir     string
	LogDir  string
	Webhook string
	// Nodes that have a network of their own need a ServiceRange in it, and a Tunnel to it: the Unix socket of an HTTP CONNECT proxy.
	ServiceRange, Tunnel string
}

// ControlPlane is a running control plane.
type ControlPlane struct {
	Endpoint string
	CA       []byte
	// Kubeconfig, Config and Client are an administrator's.
	Kubeconfig string
	Config     *rest.Config
	Client     kubernetes.Interface

	options     Options
	port        int
	etcd        *embed.Etcd
	apiServer   *process.Process
	controllers []*process.Process
	// auditFrom and auditTo bound this user's part of the audit log. auditTo is zero while it is in use.
	auditFrom, auditTo int64
}

// Start returns once pods can be created.
func Start(ctx context.Context, options Options) (*ControlPlane, error) {
	cp := &ControlPlane{options: options, port: freePort()}
	cp.Endpoint = "https://127.0.0.1:" + strconv.Itoa(cp.port)
	if err := cp.start(ctx); err != nil {
		cp.Stop()
		return nil, err
	}
	return cp, nil
}

func (cp *ControlPlane) start(ctx context.Context) (err error) {
	if err := cp.writeFiles(); err != nil {
		return err
	}
	cp.Config.QPS, cp.Config.ContentType, cp.Config.WarningHandler = -1, runtime.ContentTypeProtobuf, rest.NoWarnings{}
	if cp.Client, err = kubernetes.NewForConfig(cp.Config); err != nil {
		return err
	}
	if err := cp.startEtcd(); err != nil {
		return err
	}
	if err := cp.StartAPIServer(ctx); err != nil {
		return err
	}
	return cp.startControllers(ctx)
}

func (cp *ControlPlane) startControllers(ctx context.Context) error {
	// At the default client rate these two would be the bottleneck of every drain.
	shared := []string{
		"--kubeconfig=" + cp.Kubeconfig, "--secure-port=0", "--leader-elect=false",
		"--kube-api-qps=500", "--kube-api-burst=1000",
	}
	for name, flags := range map[string][]string{
		// The scheduler sometimes misses that a deleted Node lets a pod be placed. By default it retries after five minutes.
		"kube-scheduler": {"--pod-max-in-unschedulable-pods-duration=1s"},
		"kube-controller-manager": {
			"--node-monitor-period=1s", "--node-monitor-grace-period=20s", "--flex-volume-plugin-dir=" + cp.path("volume-plugins"),
		},
	} {
		child, err := cp.run(name, append(flags, shared...)...)
		if err != nil {
			return err
		}
		cp.controllers = append(cp.controllers, child)
	}
	return cp.await(ctx, "kube-controller-manager", func() error {
		_, err := cp.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

func (cp *ControlPlane) startEtcd() (err error) {
	anyPort := []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	cfg := embed.NewConfig()
	cfg.Dir, cfg.UnsafeNoFsync, cfg.EnableGRPCGateway = cp.path("etcd"), true, false
	cfg.ListenClientUrls, cfg.AdvertiseClientUrls, cfg.ListenPeerUrls, cfg.AdvertisePeerUrls = anyPort, anyPort, anyPort, anyPort
	cfg.InitialCluster = cfg.InitialClusterFromName(cfg.Name)
	cfg.TickMs, cfg.ElectionMs = 20, 100
	cfg.LogLevel, cfg.LogOutputs = "error", []string{filepath.Join(cp.options.LogDir, "etcd.log")}
	if cp.etcd, err = embed.StartEtcd(cfg); err != nil {
		return fmt.Errorf("starting etcd: %w", err)
	}
	select {
	case <-cp.etcd.Server.ReadyNotify():
		return nil
	case <-time.After(startTimeout):
		return errors.New("etcd did not become ready")
	}
}

// StartAPIServer starts the API server, or starts it again after StopAPIServer.
func (cp *ControlPlane) StartAPIServer(ctx context.Context) (err error) {
	cp.apiServer, err = cp.run("kube-apiserver",
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port="+strconv.Itoa(cp.port),
		"--etcd-servers=http://"+cp.etcd.Clients[0].Addr().String(),
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range="+cmp.Or(cp.options.ServiceRange, "127.2.0.0/24"),
		"--egress-selector-config-file="+cp.path("egress.yaml"), "--kubelet-preferred-address-types=InternalIP",
		"--tls-cert-file="+cp.path("serving.crt"), "--tls-private-key-file="+cp.path("serving.key"),
		"--service-account-key-file="+cp.path("account.key"), "--service-account-signing-key-file="+cp.path("account.key"),
		"--service-account-issuer="+cp.Endpoint,
		"--allow-privileged=true", "--authorization-mode=RBAC", "--token-auth-file="+cp.path("tokens.csv"),
		"--authentication-token-webhook-config-file="+cp.path("webhook.kubeconfig"),
		"--authentication-token-webhook-version=v1", "--authentication-token-webhook-cache-ttl=0",
		"--audit-policy-file="+cp.path("audit.yaml"), "--audit-log-path="+cp.auditLog(),
	)
	if err != nil {
		return err
	}
	return cp.await(ctx, "kube-apiserver", func() error {
		return cp.Client.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	})
}

// StopAPIServer kills the API server.
func (cp *ControlPlane) StopAPIServer() {
	if cp.apiServer != nil {
		cp.apiServer.Kill()
	}
}

// Stop ends everything that Start began.
func (cp *ControlPlane) Stop() {
	cp.StopControllers()
	cp.StopAPIServer()
	if cp.etcd != nil {
		cp.etcd.Close()
	}
}

// StopControllers leaves the objects as they are written, with no controller manager or scheduler to act on them.
func (cp *ControlPlane) StopControllers() {
	for _, child := range cp.controllers {
		child.Kill()
	}
	cp.controllers = nil
}

func (cp *ControlPlane) run(name string, flags ...string) (*process.Process, error) {
	path, err := process.Tool(name)
	if err != nil {
		return nil, err
	}
	return process.Start(exec.Command(path, flags...), filepath.Join(cp.options.LogDir, name+".log"))
}

func (cp *ControlPlane) await(ctx context.Context, name string, check func() error) error {
	for limit := time.After(startTimeout); ; {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-cp.apiServer.Exited:
			return fmt.Errorf("kube-apiserver exited; its log is in %s", cp.options.LogDir)
		case <-limit:
			return fmt.Errorf("%s did not become ready; its log is in %s: %w", name, cp.options.LogDir, err)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// freePort picks from below the ephemeral range, so that no outgoing connection can take the
// port before the API server binds it, or while it is down.
func freePort() int {
	port := 0
	for range 100 {
		port = 10000 + rand.IntN(20000)
		if listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil {
			_ = listener.Close()
			break
		}
	}
	return port
}

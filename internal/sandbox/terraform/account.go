// Package terraform applies the Terraform module to a sandbox, on loopback.
package terraform

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/process"
)

// Account is what the provider calls. The sandbox serves Auto Scaling and invocations, and moto most of the rest. Alarms,
// dashboards and access entries, which moto lacks, are only stored. What is made in moto is made in the sandbox too.
type Account struct {
	URL string
	// IsLenient accepts the documents that only moto would. It is for installing a release that has such a one.
	IsLenient atomic.Bool

	world  *sandbox.World
	dir    string
	moto   *process.Process
	proxy  *httputil.ReverseProxy
	server *httptest.Server

	mu         sync.Mutex
	calls      []string
	cloudWatch map[string]item
	entries    map[string][]byte
	// policies are the queues', and patterns the rules'.
	policies, patterns map[string]string
	// documents are IAM's policies. attached has pairs of a role and a key of documents.
	documents map[string]string
	attached  map[[2]string]bool
	// roles has each deployed program's role.
	roles map[string]string
	// zips are keyed by a function's or a layer's name.
	zips map[string][]byte
}

// NewAccount keeps its files in dir.
func NewAccount(dir string, world *sandbox.World) (*Account, error) {
	moto, address, err := process.StartMoto(awssim.Account, filepath.Join(dir, "moto.log"))
	if err != nil {
		return nil, err
	}
	a := &Account{
		world: world, dir: dir, moto: moto,
		proxy:      httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: strings.TrimPrefix(address, "http://")}),
		cloudWatch: map[string]item{}, entries: map[string][]byte{}, zips: map[string][]byte{},
		policies: map[string]string{}, patterns: map[string]string{}, documents: map[string]string{},
		attached: map[[2]string]bool{}, roles: map[string]string{},
	}
	a.proxy.ModifyResponse = compactRedrivePolicy
	a.server = httptest.NewServer(a)
	a.URL = a.server.URL
	return a, nil
}

// Close leaves no process behind.
func (a *Account) Close() {
	a.server.Close()
	a.moto.Kill()
}

// Env is the environment in which a client reaches this account, and nothing else.
func (a *Account) Env() []string {
	return []string{
		"AWS_ENDPOINT_URL=" + a.URL, "AWS_REGION=" + awssim.Region, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_ACCESS_KEY_ID=sandbox", "AWS_SECRET_ACCESS_KEY=sandbox",
	}
}

// Calls returns the provider's calls since it was last asked, each as its service, and its action or its method and path.
func (a *Account) Calls() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	calls := slices.Clone(a.calls)
	a.calls = nil
	return calls
}

// call is a request. In a REST service its action is its method.
type call struct {
	service, action, path string
	form                  url.Values
	body                  []byte
}

var signedFor = regexp.MustCompile(`Credential=[^/]+/\d+/[^/]+/([^/]+)/`)

func (a *Account) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	scope := signedFor.FindStringSubmatch(r.Header.Get("Authorization"))
	body, err := io.ReadAll(r.Body)
	if scope == nil || err != nil {
		http.Error(w, "the sandbox takes only signed AWS requests", http.StatusForbidden)
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	c := call{service: scope[1], path: r.URL.Path, body: body}
	if strings.Contains(r.Header.Get("Content-Type"), "form-urlencoded") {
		c.form, _ = url.ParseQuery(string(body))
	}
	_, target, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	c.action = cmp.Or(c.form.Get("Action"), target, r.Method)

	a.mu.Lock()
	a.calls = append(a.calls, strings.TrimSuffix(c.service+" "+c.action+" "+c.path, " /"))
	a.mu.Unlock()
	if why := c.refusal(); why != nil && !a.IsLenient.Load() {
		c.refuse(w, why)
	} else if c.service == "autoscaling" || strings.HasSuffix(c.path, "/invocations") {
		a.world.Cloud.ServeHTTP(w, r)
	} else if !a.keep(w, r, c) {
		a.forward(w, r, c)
	}
}

// keep stores what moto would not, and reports whether that has answered the call.
func (a *Account) keep(w http.ResponseWriter, r *http.Request, c call) (served bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch c.service {
	case "monitoring":
		return a.serveCloudWatch(w, r, c.body)
	case "eks":
		return a.serveAccessEntries(w, r, c.body)
	case "sqs":
		a.keepPolicy(r, c.body)
	case "lambda":
		a.keepZip(r, c.body)
	}
	return false
}

func (a *Account) forward(w http.ResponseWriter, r *http.Request, c call) {
	answer := httptest.NewRecorder()
	a.proxy.ServeHTTP(answer, r)
	if answer.Code < http.StatusMultipleChoices {
		a.mu.Lock()
		err := a.mirror(c)
		a.mu.Unlock()
		if err != nil {
			c.refuse(w, fmt.Errorf("the sandbox cannot repeat this call: %w", err))
			return
		}
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w)
}

// CreateBucket stands in for the provider's resource, which would also call a host named after the account.
func (a *Account) CreateBucket(name string) { a.call(http.MethodPut, "s3", "/"+name) }

// fetch reads from moto.
func (a *Account) fetch(service, path string) []byte { return a.call(http.MethodGet, service, path) }

func (a *Account) call(method, service, path string) []byte {
	request, answer := httptest.NewRequest(method, a.URL+path, nil), httptest.NewRecorder()
	request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=sandbox/20000101/"+awssim.Region+"/"+service+"/aws4_request")
	a.proxy.ServeHTTP(answer, request)
	return answer.Body.Bytes()
}

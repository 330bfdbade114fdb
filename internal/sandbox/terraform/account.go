// Package terraform applies the Terraform module on loopback, and reads back what it made.
package terraform

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/process"
)

// Account is moto, behind a front that serves what moto lacks: lifecycle hooks, alarms, dashboards and access entries,
// which it only stores, and invocations, which run the uploaded zip.
type Account struct {
	URL string

	dir    string
	moto   *process.Process
	proxy  *httputil.ReverseProxy
	server *httptest.Server

	mu    sync.Mutex
	calls []string
	// hooks are keyed by group and name.
	hooks      map[[2]string]url.Values
	cloudWatch map[string]item
	entries    map[string][]byte
	policies   map[string]string
	// zips are keyed by a function's or a layer's name.
	zips map[string][]byte
}

// NewAccount keeps its files in dir.
func NewAccount(dir string) (*Account, error) {
	moto, address, err := process.StartMoto(awssim.Account, filepath.Join(dir, "moto.log"))
	if err != nil {
		return nil, err
	}
	a := &Account{
		dir: dir, moto: moto, proxy: httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: strings.TrimPrefix(address, "http://")}),
		hooks: map[[2]string]url.Values{}, cloudWatch: map[string]item{}, entries: map[string][]byte{}, zips: map[string][]byte{},
		policies: map[string]string{},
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

// AWSConfig has the SDK call this account.
func (a *Account) AWSConfig() aws.Config {
	return aws.Config{Region: awssim.Region, BaseEndpoint: &a.URL, Credentials: credentials.NewStaticCredentialsProvider("sandbox", "sandbox", "")}
}

// Calls returns the calls since it was last asked, each as its service, its action or path, and the hook that it names.
func (a *Account) Calls() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	calls := slices.Clone(a.calls)
	a.calls = nil
	return calls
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
	service, call, form := scope[1], r.Method+" "+r.URL.Path+r.Header.Get("X-Amz-Target"), url.Values{}
	if strings.Contains(r.Header.Get("Content-Type"), "form-urlencoded") {
		form, _ = url.ParseQuery(string(body))
		call = strings.TrimSpace(form.Get("Action") + " " + form.Get("LifecycleHookName"))
	}

	a.mu.Lock()
	a.calls = append(a.calls, service+" "+call)
	var served bool
	switch service {
	case "autoscaling":
		served = a.serveHooks(w, form)
	case "monitoring":
		served = a.serveCloudWatch(w, r, body)
	case "eks":
		served = a.serveAccessEntries(w, r, body)
	case "sqs":
		a.keepPolicy(r, body)
	case "lambda":
		a.keepZip(r, body)
	}
	a.mu.Unlock()

	if name, invokes := strings.CutSuffix(r.URL.Path, "/invocations"); invokes {
		a.invoke(w, r, name[strings.LastIndexByte(name, '/')+1:], body)
	} else if !served {
		a.proxy.ServeHTTP(w, r)
	}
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

package controlplane

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"math"
	"os"
	"path/filepath"
	"time"
)

// auditPolicy logs each request of the functions once, with its body if it is an eviction.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Request
    userGroups: [asg-drainer]
    resources: [{group: "", resources: [pods/eviction]}]
  - level: Metadata
    userGroups: [asg-drainer]
`

// Request is one request that the API server had from a function.
type Request struct {
	Stage     string
	Verb      string
	URI       string    `json:"requestURI"`
	Time      time.Time `json:"requestReceivedTimestamp"`
	User      struct{ Username string }
	ObjectRef struct{ Resource, Subresource, Namespace, Name string }
	Response  struct{ Code int } `json:"responseStatus"`
	Body      json.RawMessage    `json:"requestObject"`
}

func (cp *ControlPlane) auditLog() string { return filepath.Join(cp.options.LogDir, "audit.log") }

// Requests reads the functions' requests so far from the audit log.
func (cp *ControlPlane) Requests() ([]Request, error) {
	file, err := os.Open(cp.auditLog())
	if err != nil {
		return nil, err
	}
	defer file.Close()
	log, err := io.ReadAll(io.NewSectionReader(file, cp.auditFrom, cmp.Or(cp.auditTo, math.MaxInt64)-cp.auditFrom))
	var requests []Request
	for line := range bytes.Lines(log) {
		var request Request
		// The last line may be half written. A watch is logged when it starts and when it ends.
		if json.Unmarshal(line, &request) == nil && (request.Verb != "watch" || request.Stage == "ResponseStarted") {
			requests = append(requests, request)
		}
	}
	return requests, err
}

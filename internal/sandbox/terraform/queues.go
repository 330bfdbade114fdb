package terraform

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"path"
	"regexp"
	"strconv"
)

// These make up for two ways in which moto differs from SQS.

// keepPolicy has a queue keep its policy through a change of other attributes.
func (a *Account) keepPolicy(r *http.Request, body []byte) {
	var in struct {
		QueueName  string            `json:"QueueName,omitempty"`
		QueueURL   string            `json:"QueueUrl"`
		Attributes map[string]string `json:"Attributes"`
	}
	if json.Unmarshal(body, &in) != nil || in.Attributes == nil {
		return
	}
	name := path.Base(in.QueueURL + in.QueueName)
	if policy, isGiven := in.Attributes["Policy"]; isGiven || in.QueueURL == "" {
		a.policies[name] = policy
		return
	}
	in.Attributes["Policy"] = a.policies[name]
	body, _ = json.Marshal(in)
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
}

var redrivePolicy = regexp.MustCompile(`"RedrivePolicy": *"\{[^}]*\}"`)

// compactRedrivePolicy takes out spaces, which the provider would take for a change.
func compactRedrivePolicy(answer *http.Response) error {
	if answer.Request.Header.Get("X-Amz-Target") != "AmazonSQS.GetQueueAttributes" {
		return nil
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	body = redrivePolicy.ReplaceAllFunc(body, func(policy []byte) []byte { return bytes.ReplaceAll(policy, []byte(" "), nil) })
	answer.Body = io.NopCloser(bytes.NewReader(body))
	answer.Header.Set("Content-Length", strconv.Itoa(len(body)))
	return err
}

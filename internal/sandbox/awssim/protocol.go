package awssim

import (
	"encoding/json"
	"encoding/xml"
	"hash/crc32"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

type protocol int

const (
	query protocol = iota
	ec2Query
	awsJSON
	restJSON
)

type apiError struct {
	status  int
	code    string
	message string
	// item is what a write found, if it asked to be told why its condition failed.
	item Item
}

func (e *apiError) Error() string { return e.code + ": " + e.message }

func refuse(code, message string) *apiError {
	return &apiError{status: http.StatusBadRequest, code: code, message: message}
}

func invalid(message string) *apiError { return refuse("ValidationError", message) }

func (p protocol) read(r *request, method string) {
	switch p {
	case query, ec2Query:
		r.form, _ = url.ParseQuery(string(r.body))
		r.action = r.form.Get("Action")
	case awsJSON:
		_, r.action, _ = strings.Cut(r.header.Get("X-Amz-Target"), ".")
		if r.isCBOR() {
			r.readCBOR()
		}
	case restJSON:
		r.action = method + " " + r.path
		if strings.TrimSuffix(r.action, "/") == "GET /2016-08-19/account-settings" {
			r.action = "GetAccountSettings"
		}
		if name, found := strings.CutPrefix(r.action, "GET /clusters/"); found && !strings.Contains(name, "/") {
			r.action, r.form = "DescribeCluster", url.Values{"name": {name}}
		}
		if rest, found := strings.CutPrefix(r.action, "GET /2015-03-31/functions/"); found && strings.HasSuffix(rest, "/configuration") {
			r.action, r.form = "GetFunctionConfiguration", url.Values{"name": {strings.TrimSuffix(rest, "/configuration")}}
		}
		if rest, found := strings.CutPrefix(r.action, "POST /2015-03-31/functions/"); found && strings.HasSuffix(rest, "/invocations") {
			r.action, r.form = "InvokeFunction", url.Values{"name": {strings.TrimSuffix(rest, "/invocations")}}
		}
	}
}

func (p protocol) write(w http.ResponseWriter, r *request, result []byte, failure *apiError) {
	status, body := http.StatusOK, element(result)
	w.Header().Set("Content-Type", "text/xml")
	if failure != nil {
		status, body = failure.status, leaf("Code", failure.code)+leaf("Message", failure.message)
	}
	switch {
	case p == query && failure != nil:
		body = wrap("ErrorResponse", wrap("Error", leaf("Type", "Sender"), body))
	case p == query:
		body = wrap(r.action+"Response", wrap(r.action+"Result", body))
	case p == ec2Query && failure != nil:
		body = wrap("Response", wrap("Errors", wrap("Error", body)), leaf("RequestID", uuid()))
	case p == ec2Query:
		body = wrap(r.action+"Response", body)
	default:
		if failure != nil {
			w.Header().Set("X-Amzn-Errortype", failure.code)
			body = element(mustJSON(struct {
				Type    string `json:"__type"`
				Message string `json:"message"`
				Item    Item   `json:",omitempty"`
			}{failure.code, failure.message, failure.item}))
		}
		if r.functionFailed {
			w.Header().Set("X-Amz-Function-Error", "Unhandled")
		}
		w.Header().Set("Content-Type", "application/x-amz-json-1.0")
		w.Header().Set("X-Amz-Crc32", strconv.FormatUint(uint64(crc32.ChecksumIEEE([]byte(body))), 10))
	}
	if r.isCBOR() {
		body = asCBOR(w.Header(), body)
	}
	w.WriteHeader(status)
	_, _ = w.Write([]byte(body))
}

// element is rendered XML.
type element string

func wrap(name string, children ...element) element {
	return element("<"+name+">") + element(join(children...)) + element("</"+name+">")
}

func join(children ...element) []byte {
	var all []byte
	for _, child := range children {
		all = append(all, child...)
	}
	return all
}

// leaf renders nothing for empty text, as AWS leaves unset fields out.
func leaf(name, text string) element {
	if text == "" {
		return ""
	}
	var escaped strings.Builder
	_ = xml.EscapeText(&escaped, []byte(text))
	return wrap(name, element(escaped.String()))
}

func count(name string, n int) element { return leaf(name, strconv.Itoa(n)) }

func flag(name string, b bool) element { return leaf(name, strconv.FormatBool(b)) }

// page cuts one page out of a list. A token is the offset of its first item.
func page(items []element, token string, size int) (shown []element, next string) {
	start, _ := strconv.Atoi(token)
	start = min(max(start, 0), len(items))
	if end := start + size; end < len(items) {
		return items[start:end], strconv.Itoa(end)
	}
	return items[start:], ""
}

func mustJSON[Value any](value Value) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

// withJSON decodes the request for an operation of a JSON protocol.
func withJSON[Input any](run func(*Cloud, *request, Input) ([]byte, *apiError)) func(*Cloud, *request) ([]byte, *apiError) {
	return func(c *Cloud, r *request) ([]byte, *apiError) {
		var in Input
		decoder := json.NewDecoder(strings.NewReader(string(r.body)))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&in); err != nil {
			return nil, refuse("SerializationException", "the sandbox cannot take this request: "+err.Error())
		}
		return run(c, r, in)
	}
}

package awssim

import (
	"errors"
	"net/http"
	"strings"
)

// CreateFunction makes a function that the Invoke call can reach.
func (c *Cloud) CreateFunction(name string, invoke Invoker) {
	defer c.lock()()
	c.functions[name] = c.limited(invoke)
}

func functionName(r *request) string {
	return strings.TrimPrefix(r.form.Get("name"), ARN("lambda", "function:"))
}

func lambdaOperations() map[string]operation {
	return map[string]operation{"InvokeFunction": {
		run:      (*Cloud).invokeFunction,
		resource: func(_ *Cloud, r *request) resource { return resource{arn: ARN("lambda", "function:"+functionName(r))} },
	}, "GetFunctionConfiguration": {run: func(c *Cloud, r *request) ([]byte, *apiError) {
		if c.functions[functionName(r)] == nil {
			return nil, noFunction(r)
		}
		return mustJSON(map[string]string{"Role": "arn:aws:iam::" + Account + ":role/sandbox/" + functionName(r)}), nil
	}}, "GetAccountSettings": {run: (*Cloud).accountSettings}}
}

func (c *Cloud) invokeFunction(r *request) ([]byte, *apiError) {
	invoke := c.functions[functionName(r)]
	if invoke == nil {
		return nil, noFunction(r)
	} else if r.header.Get("X-Amz-Invocation-Type") == "DryRun" {
		return nil, nil
	}
	c.mu.Unlock()
	defer c.mu.Lock()
	// The function runs on even if its caller goes away.
	answer, err := invoke(c.life, r.body, traceHeader(1))
	if errors.Is(err, errNoConcurrency) {
		return nil, tooManyInvocations()
	}
	if err != nil {
		r.functionFailed = true
		return mustJSON(map[string]string{"errorMessage": err.Error()}), nil
	}
	return answer, nil
}

func noFunction(r *request) *apiError {
	return &apiError{status: http.StatusNotFound, code: "ResourceNotFoundException", message: "Function not found: " + functionName(r)}
}

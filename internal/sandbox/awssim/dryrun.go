package awssim

import "net/http"

func (t *launchTemplate) newInstance() resource {
	return resource{ARN("ec2", "instance/*"), map[string]string{"ec2:LaunchTemplate": ARN("ec2", "launch-template/"+t.id)}}
}

// mayLaunch judges each resource of a launch by itself. Not all of them have the template's key.
func (r *request) mayLaunch(t *launchTemplate) *apiError {
	denied := r.authorize("ec2:RunInstances", t.newInstance())
	if denied == nil && t.spot {
		denied = r.authorize("ec2:RunInstances", resource{arn: ARN("ec2", "spot-instances-request/*")})
	}
	if denied == nil && t.role != "" {
		denied = r.authorize("iam:PassRole", resource{t.role, map[string]string{"iam:PassedToService": "ec2.amazonaws.com"}})
	}
	return denied
}

// authorizeLaunch is the dry run that Auto Scaling makes as its caller.
func (r *request) authorizeLaunch(t *launchTemplate) *apiError {
	if t != nil && r.mayLaunch(t) != nil {
		return &apiError{status: http.StatusForbidden, code: "AccessDenied", message: "You are not authorized to use launch template: " + t.id}
	}
	return nil
}

func (c *Cloud) launchResource(r *request) resource {
	if spec, _ := c.readSpec(r, "LaunchTemplate"); spec.template != nil {
		return spec.template.newInstance()
	}
	return resource{arn: ARN("ec2", "instance/*")}
}

// dryRun is RunInstances, which answers with an error either way.
func (c *Cloud) dryRun(r *request) ([]byte, *apiError) {
	spec, err := c.readSpec(r, "LaunchTemplate")
	if err != nil || spec.template == nil || r.form.Get("DryRun") != "true" {
		return nil, refuse("InvalidAction", "the sandbox simulates RunInstances only as a dry run of a launch template")
	}
	if denied := r.mayLaunch(spec.template); denied != nil {
		return nil, &apiError{status: http.StatusForbidden, code: "UnauthorizedOperation", message: "You are not authorized to perform " +
			"this operation. " + denied.message + ". Encoded authorization failure message: " + randomHex(600)}
	}
	return nil, &apiError{
		status: http.StatusPreconditionFailed, code: "DryRunOperation", message: "Request would have succeeded, but DryRun flag is set.",
	}
}

// A template's instance profile has the template's id for its name.
func iamOperations() map[string]operation {
	return map[string]operation{"GetInstanceProfile": {run: func(c *Cloud, r *request) ([]byte, *apiError) {
		name := r.form.Get("InstanceProfileName")
		if t := c.templates[name]; t != nil && t.role != "" {
			return join(wrap("InstanceProfile", leaf("InstanceProfileName", name), wrap("Roles", wrap("member", leaf("Arn", t.role))))), nil
		}
		return nil, &apiError{status: http.StatusNotFound, code: "NoSuchEntity", message: "Instance Profile " + name + " cannot be found."}
	}}}
}

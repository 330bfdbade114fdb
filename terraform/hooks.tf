# The hooks depend on all that serves them, so they are made last and removed first.

# This proves that the replacer starts and can use its table. It runs again when discovery is switched, since switching
# that off closes the installation while the hooks are removed.
resource "aws_lambda_invocation" "open" {
  function_name = aws_lambda_function.this["replacer"].function_name
  input         = jsonencode({ tf = { action = "create" }, discover = local.has.discover })

  depends_on = [
    aws_lambda_event_source_mapping.this, aws_lambda_function_event_invoke_config.this,
    aws_cloudwatch_event_target.sweep, aws_cloudwatch_event_target.this, aws_eks_access_entry.this,
    aws_vpc_security_group_egress_rule.this, aws_vpc_security_group_ingress_rule.this,
  ]
}

# It stands for the discovered groups' hooks, and removes them when it is deleted. It must have no triggers, since
# replacing it would do that too.
resource "aws_lambda_invocation" "discovered_hooks" {
  count = local.has.discover ? 1 : 0

  function_name   = aws_lambda_function.this["replacer"].function_name
  lifecycle_scope = "CRUD"
  input           = "{}"
  depends_on      = [aws_lambda_invocation.open, aws_iam_role_policy.discovery]
}

locals {
  hooked = { for key, group in local.groups : key => group if local.shared.hooks }
  hooks = {
    for key, group in local.hooked : key => {
      terminate = local.blueprint.hooks[lower(group["drain.onDeadline"]) == "retain" ? "terminateRetained" : "terminate"]
      launch    = local.blueprint.hooks[local.has_attachments[key] ? "launchWithAttachments" : "launch"]
    }
  }
}

# The provider would move a hook to another group in place, and leave the old one behind.
resource "terraform_data" "group_name" {
  for_each = local.hooked

  triggers_replace = each.value.name
}

# A group that is made again under the same name has a new ARN and no hooks. The ARN is the hooks' metadata, so they are
# put again.
data "aws_autoscaling_groups" "this" {
  for_each = local.hooked

  names = [each.value.name]

  lifecycle {
    # Having a condition makes Terraform read this only after the changes to whatever the settings refer to.
    precondition {
      condition     = each.value.name != ""
      error_message = "asg-drainer: a group has no name."
    }
  }
}

resource "aws_autoscaling_lifecycle_hook" "terminate" {
  for_each = local.hooked

  name                    = "${local.stack}-terminate"
  autoscaling_group_name  = each.value.name
  lifecycle_transition    = local.hooks[each.key].terminate.transition
  heartbeat_timeout       = local.hooks[each.key].terminate.seconds
  default_result          = local.hooks[each.key].terminate.defaultResult
  notification_target_arn = aws_sqs_queue.work["drain"].arn
  role_arn                = aws_iam_role.this["hooks"].arn
  notification_metadata   = one(data.aws_autoscaling_groups.this[each.key].arns)
  depends_on              = [aws_lambda_invocation.open]

  lifecycle {
    replace_triggered_by = [terraform_data.group_name[each.key]]

    precondition {
      condition     = length(data.aws_autoscaling_groups.this[each.key].arns) == 1
      error_message = "asg-drainer: there is no Auto Scaling group ${jsonencode(each.value.name)} in this account and Region."
    }
  }
}

# Deleting a launch hook abandons the instances that wait on it, and those may run pods already. So it is deleted first,
# while the termination hook is still there to drain them.
resource "aws_autoscaling_lifecycle_hook" "launch" {
  for_each = local.hooked

  name                    = "${local.stack}-launch"
  autoscaling_group_name  = each.value.name
  lifecycle_transition    = local.hooks[each.key].launch.transition
  heartbeat_timeout       = local.hooks[each.key].launch.seconds
  default_result          = local.hooks[each.key].launch.defaultResult
  notification_target_arn = aws_sqs_queue.work["launch"].arn
  role_arn                = aws_iam_role.this["hooks"].arn
  notification_metadata   = one(data.aws_autoscaling_groups.this[each.key].arns)
  depends_on              = [aws_autoscaling_lifecycle_hook.terminate]

  lifecycle {
    replace_triggered_by = [terraform_data.group_name[each.key]]
  }
}

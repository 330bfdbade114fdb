# generated/blueprint.json has the IAM statements, event patterns, alarms and timings that the CDK stack has too.
# This module fills them in.

data "aws_partition" "here" {}
data "aws_region" "here" {}
data "aws_caller_identity" "here" {}

module "settings" {
  source = "./settings"
  given  = [var.settings, yamldecode(var.config_file == null ? "{}" : file(var.config_file))][var.config_file == null ? 0 : 1]
}

locals {
  shared = module.settings.shared
  groups = module.settings.groups

  partition = data.aws_partition.here.partition
  region    = data.aws_region.here.region
  account   = data.aws_caller_identity.here.account_id
  stack     = "asg-drainer-${local.shared.name}"

  # Whatever decides which resources exist comes from blueprint, since bound may be unknown during the plan.
  blueprint = jsondecode(file("${path.module}/generated/blueprint.json"))
  bound = jsondecode(replace(replace(replace(replace(replace(replace(replace(jsonencode(local.blueprint),
    "{partition}", local.partition),
    "{region}", local.region),
    "{account}", local.account),
    "{name}", local.shared.name),
    "{stack}", local.stack),
    "{cluster}", local.shared["cluster.name"]),
    "{sweepRule}", "${local.stack}-drainer-sweep"
  ))
  numbers = local.blueprint.numbers

  clock   = split(":", formatdate("m:s", timeadd("2000-01-01T00:00:00Z", lower(local.shared.functionTimeout))))
  timeout = 60 * local.clock[0] + local.clock[1]
  programs = {
    drainer  = { queue = "drain", timeout = local.timeout }
    replacer = { queue = "launch", timeout = min(local.timeout, local.numbers.replacerTimeout) }
  }
}

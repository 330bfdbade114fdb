# The settings reach the functions in a layer, and only once the release's own parser has passed them.

locals {
  text        = var.config_file == null ? module.settings.text : file(var.config_file)
  config_dir  = var.config_file == null ? "." : dirname(var.config_file)
  ca_file     = local.shared["cluster.caFile"]
  ca_path     = can(regex("^([A-Za-z]:)?[/\\\\]", local.ca_file)) ? local.ca_file : "${local.config_dir}/${local.ca_file}"
  ca          = local.has.eks || local.ca_file == "" ? "" : file(local.ca_path)
  layer_files = { for name, text in { "drainer.yaml" = local.text, "cluster-ca.pem" = local.ca } : name => text if name == "drainer.yaml" || !local.has.eks }
}

# It has no permissions, no network and no log. It runs once for each change of the settings or the release.
resource "aws_lambda_function" "check" {
  function_name    = "${local.stack}-check"
  role             = aws_iam_role.this["check"].arn
  runtime          = "provided.al2023"
  architectures    = ["arm64"]
  handler          = "check"
  memory_size      = local.numbers.memoryMiB
  timeout          = 60
  filename         = local.code.drainer.filename
  s3_bucket        = local.code.drainer.bucket
  s3_key           = local.code.drainer.key
  source_code_hash = local.code.drainer.hash
  tags             = var.tags
}

resource "aws_lambda_invocation" "check" {
  function_name = aws_lambda_function.check.function_name
  triggers      = { release = local.code.drainer.hash }
  input = jsonencode({
    name   = var.config_file == null ? "settings" : basename(var.config_file)
    text   = local.text
    ca     = local.ca
    asRead = module.settings.text
  })
}

# Depending on the check also puts this off until the apply, which may run on another machine than the plan.
data "archive_file" "configuration" {
  type             = "zip"
  output_path      = "${path.root}/.terraform/asg-drainer/${sha256(jsonencode(local.layer_files))}.zip"
  output_file_mode = "0644"
  depends_on       = [aws_lambda_invocation.check]

  dynamic "source" {
    for_each = local.layer_files
    content {
      filename = source.key
      content  = source.value
    }
  }
}

# A function keeps a layer that has been deleted, so the old one can go first. With create_before_destroy here,
# Terraform would impose it on all that the settings refer to, the user's groups included.
resource "aws_lambda_layer_version" "configuration" {
  layer_name = "${local.stack}-configuration"
  filename   = data.archive_file.configuration.output_path
}

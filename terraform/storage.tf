locals {
  # This is SQS's own default, and the provider's is lower.
  max_message_bytes = 1048576
}

# AWS services can write to a queue under a KMS key only if the key is customer-managed, so SQS manages the encryption.
resource "aws_sqs_queue" "dead_letter" {
  name                      = "${local.stack}-dead-letter"
  message_retention_seconds = local.numbers.deadLetterRetention
  max_message_size          = local.max_message_bytes
  sqs_managed_sse_enabled   = true
  policy                    = local.documents["dead-letter"]
  tags                      = var.tags
}

resource "aws_sqs_queue" "work" {
  for_each = { for program in local.programs : program.queue => program.timeout }

  name                       = "${local.stack}-${each.key}"
  visibility_timeout_seconds = each.value + min(each.value, local.numbers.visibilityMargin)
  message_retention_seconds  = local.numbers.workRetention
  max_message_size           = local.max_message_bytes
  sqs_managed_sse_enabled    = true
  policy                     = local.documents[each.key]
  redrive_policy             = jsonencode({ deadLetterTargetArn = aws_sqs_queue.dead_letter.arn, maxReceiveCount = local.numbers.maxReceives })
  tags                       = var.tags
}

# It has no backups, since restoring work in flight would bring back leases and turns that have ended.
resource "aws_dynamodb_table" "this" {
  name         = local.stack
  billing_mode = "PAY_PER_REQUEST"
  hash_key     = "kind"
  range_key    = "id"
  tags         = var.tags

  dynamic "attribute" {
    for_each = ["kind", "id", "open"]
    content {
      name = attribute.value
      type = "S"
    }
  }

  global_secondary_index {
    name            = "open"
    projection_type = "ALL"

    key_schema {
      attribute_name = "open"
      key_type       = "HASH"
    }
  }

  ttl {
    attribute_name = "expires"
    enabled        = true
  }
}

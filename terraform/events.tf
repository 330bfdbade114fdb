resource "aws_cloudwatch_event_rule" "sweep" {
  for_each = local.programs

  name                = "${local.stack}-${each.key}-sweep"
  schedule_expression = "rate(${local.numbers.sweepMinutes} minute)"
  tags                = var.tags
  # A rule that ticks before its function exists would count as sweeps that have stopped.
  depends_on = [aws_lambda_function.this]
}

resource "aws_lambda_permission" "sweep" {
  for_each = local.programs

  statement_id  = "sweep"
  action        = "lambda:InvokeFunction"
  function_name = aws_lambda_function.this[each.key].function_name
  principal     = "events.amazonaws.com"
  source_arn    = aws_cloudwatch_event_rule.sweep[each.key].arn
}

resource "aws_cloudwatch_event_target" "sweep" {
  for_each = local.programs

  rule       = aws_cloudwatch_event_rule.sweep[each.key].name
  target_id  = "function"
  arn        = aws_lambda_function.this[each.key].arn
  depends_on = [aws_lambda_permission.sweep]
}

resource "aws_cloudwatch_event_rule" "this" {
  for_each = local.rules

  name = "${local.stack}-${each.key}"
  tags = var.tags
  event_pattern = jsonencode(merge(each.value.pattern, {
    for part, fields in each.value.pattern : part => {
      for field, texts in fields :
      field => distinct(flatten([for text in texts : [for item in local.lists[each.value.each] : replace(text, "{each}", item)]]))
    } if part == "detail"
  }))
}

resource "aws_cloudwatch_event_target" "this" {
  for_each = local.rules

  rule      = aws_cloudwatch_event_rule.this[each.key].name
  target_id = "queue"
  arn       = aws_sqs_queue.work[each.value.queue].arn
}

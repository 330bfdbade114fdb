resource "aws_sns_topic" "alerts" {
  name   = "${local.stack}-alerts"
  policy = local.documents["alerts"]
  tags   = var.tags
}

resource "aws_cloudwatch_metric_alarm" "this" {
  for_each = { for i, alarm in local.blueprint.alarms : alarm.name => merge(alarm, { metrics = local.bound.alarms[i].metrics }) }

  alarm_name                = "${local.stack}-${each.key}"
  alarm_description         = each.value.description
  comparison_operator       = "GreaterThanOrEqualToThreshold"
  threshold                 = each.value.threshold
  evaluation_periods        = each.value.periods
  treat_missing_data        = each.value.needsData ? "missing" : "notBreaching"
  alarm_actions             = [aws_sns_topic.alerts.arn]
  ok_actions                = [aws_sns_topic.alerts.arn]
  insufficient_data_actions = each.value.needsData ? [aws_sns_topic.alerts.arn] : null
  tags                      = var.tags

  namespace   = each.value.expression == "" ? each.value.metrics[0].namespace : null
  metric_name = each.value.expression == "" ? each.value.metrics[0].name : null
  statistic   = each.value.expression == "" ? each.value.metrics[0].statistic : null
  dimensions  = each.value.expression == "" ? { (each.value.metrics[0].dimension) = each.value.metrics[0].value } : null
  period      = each.value.expression == "" ? each.value.seconds : null

  dynamic "metric_query" {
    for_each = compact([each.value.expression])
    content {
      id          = "result"
      expression  = metric_query.value
      return_data = true
    }
  }

  dynamic "metric_query" {
    for_each = [for metric in each.value.metrics : metric if each.value.expression != ""]
    content {
      id = metric_query.value.id
      metric {
        namespace   = metric_query.value.namespace
        metric_name = metric_query.value.name
        dimensions  = { (metric_query.value.dimension) = metric_query.value.value }
        stat        = metric_query.value.statistic
        period      = each.value.seconds
      }
    }
  }
}

# Dashboards are global, so the name has the Region in it.
resource "aws_cloudwatch_dashboard" "this" {
  count = local.shared["alerts.dashboard"] ? 1 : 0

  dashboard_name = "${local.stack}-${local.region}"
  dashboard_body = local.bound.texts.dashboard
}

resource "aws_lambda_permission" "webhook" {
  count = contains(module.settings.given, "alerts.webhookSecret") ? 1 : 0

  statement_id  = "alerts"
  action        = "lambda:InvokeFunction"
  function_name = aws_lambda_function.this["replacer"].function_name
  principal     = "sns.amazonaws.com"
  source_arn    = aws_sns_topic.alerts.arn
}

resource "aws_sns_topic_subscription" "webhook" {
  count = length(aws_lambda_permission.webhook)

  topic_arn = aws_sns_topic.alerts.arn
  protocol  = "lambda"
  endpoint  = aws_lambda_function.this["replacer"].arn
}

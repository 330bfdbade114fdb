# Each setting has an instance of this, so that one that is unknown until the apply does not put off the others' checks.

variable "problem" {
  description = "What is wrong with the setting, or an empty string."
  type        = string

  validation {
    condition     = var.problem == ""
    error_message = "asg-drainer: ${var.problem}."
  }
}

output "problem" {
  description = "Always an empty string."
  value       = var.problem
}

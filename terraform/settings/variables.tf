variable "given" {
  description = "The settings, of which any value may be unknown until the apply."
  type        = any
}

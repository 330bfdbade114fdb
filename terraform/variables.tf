variable "config_file" {
  description = "The path of a drainer.yaml. Give this or settings."
  type        = string
  default     = null
}

# A typed object would drop a misspelt key in silence. The module checks the keys itself.
variable "settings" {
  description = "The keys of drainer.yaml as an object. Its groups is a map with static keys, so that a group's name can come from a resource."
  type        = any
  default     = null

  validation {
    condition     = can(keys(var.settings)) != (var.config_file != null)
    error_message = "Give either config_file, or settings as an object."
  }
}

variable "zip_dir" {
  description = "The folder that has a release's drainer.zip and replacer.zip. Give this or zip_s3."
  type        = string
  default     = null

  validation {
    condition     = var.zip_dir == null ? true : fileexists("${var.zip_dir}/drainer.zip") && fileexists("${var.zip_dir}/replacer.zip")
    error_message = "zip_dir must be a folder that has a release's drainer.zip and replacer.zip."
  }
}

variable "zip_s3" {
  description = "The bucket, in the same Region, and the key prefix under which those two zips are."
  type = object({
    bucket = string
    prefix = optional(string, "")
  })
  default = null

  validation {
    condition     = (var.zip_s3 == null) != (var.zip_dir == null)
    error_message = "Give either zip_dir or zip_s3."
  }
}

variable "tags" {
  description = "Tags for every resource that takes them."
  type        = map(string)
  default     = {}
  nullable    = false
}

terraform {
  required_version = ">= 1.9"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = ">= 6.33"
    }
  }
}

variable "cluster_name" {
  description = "The EKS cluster that the installation serves. These groups never call it."
  type        = string
}

variable "subnet_ids" {
  description = "A private subnet with a NAT gateway for each of the three members, each in its own zone."
  type        = object({ a = string, b = string, c = string })
}

variable "image_id" {
  description = "An arm64 image with cloud-init, curl, the AWS CLI and /usr/local/bin/etcd, and with no etcd service enabled."
  type        = string
}

variable "cluster_state" {
  description = "What a member with a blank volume joins. As soon as the cluster has formed, set this to existing and roll, or two blank members could form an empty one."
  type        = string
  default     = "new"
}

variable "instances" {
  description = "For each member: 0 at the first apply, so that none launches before the hooks exist, and then 2, of which one is a spare."
  type        = number
  default     = 0
}

variable "zip_dir" {
  description = "The folder that has the release's drainer.zip and replacer.zip."
  type        = string
}

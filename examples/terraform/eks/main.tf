# A cluster from terraform-aws-modules/eks with self-managed node groups, and asg-drainer on them.

terraform {
  required_version = ">= 1.9"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = ">= 6.33"
    }
  }
}

variable "vpc_id" {
  description = "The cluster's VPC."
  type        = string
}

variable "private_subnet_ids" {
  description = "Subnets with a route to a NAT gateway, for the nodes and the functions."
  type        = list(string)
}

variable "zip_dir" {
  description = "The folder that has the release's drainer.zip and replacer.zip."
  type        = string
}

locals {
  instance_types = { general = "m6i.large", memory = "r6i.large" }
}

module "eks" {
  source  = "terraform-aws-modules/eks/aws"
  version = "~> 21.0"

  name               = "prod"
  kubernetes_version = "1.34"
  vpc_id             = var.vpc_id
  subnet_ids         = var.private_subnet_ids

  # The endpoint is private, so run kubectl from inside the VPC.
  enable_cluster_creator_admin_permissions = true

  addons = {
    vpc-cni    = { before_compute = true }
    kube-proxy = {}
    coredns    = {}
  }

  self_managed_node_groups = {
    for name, instance_type in local.instance_types : name => {
      instance_type = instance_type
      min_size      = 2
      desired_size  = 2
      # Leave room above the usual size, so that drainctl replace and doctor --rehearse can add a node first.
      max_size = 10

      # By default each change of the template starts a refresh that terminates a third of the nodes before it launches any.
      # Only an empty object turns that off. roll.auto below starts one that launches first, and judges it.
      instance_refresh = {}

      # A forced delete skips the hooks.
      force_delete = false

      # To use discover in place of the groups below, put asg-drainer/name in tags, which reach the instances too.
      # autoscaling_group_tags do not.
    }
  }
}

module "asg_drainer" {
  source  = "../../../terraform"
  zip_dir = var.zip_dir

  settings = {
    name    = "prod"
    cluster = { name = module.eks.cluster_name }
    drain   = { maxConcurrent = "auto" }
    # Set this to true once the manifest below has been applied, and drainctl doctor passes.
    hooks = false

    roll = { auto = true, canary = "10%" }

    # The keys are ours, and known during the plan. The groups' and roles' names are generated, and need not be.
    groups = {
      for name in keys(local.instance_types) : name => {
        name = module.eks.self_managed_node_groups[name].autoscaling_group_name
        roll = { nodeRoles = [module.eks.self_managed_node_groups[name].iam_role_arn] }
      }
    }

    # That module's endpoint is private by default.
    network = {
      vpcId     = var.vpc_id
      subnetIds = var.private_subnet_ids
      ingress   = [{ securityGroupId = module.eks.cluster_security_group_id }]
    }
  }
}

output "rbac_manifest" {
  description = "Apply this with: tofu output -raw rbac_manifest | kubectl apply -f -"
  value       = module.asg_drainer.rbac_manifest
}

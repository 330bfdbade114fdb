# Lists every value of the settings. check.tf checks them, and outputs.tf applies defaults and overrides.

locals {
  forms = jsondecode(file("${path.module}/../generated/keys.json"))

  # An index chooses between values of different types, which a conditional cannot.
  top         = [var.given, {}][can(keys(var.given)) ? 0 : 1]
  given_list  = merge({ groups = null }, local.top).groups
  group_items = [local.given_list, []][can(tostring(local.given_list)) ? 1 : 0]

  # In a map the key stands for a name that is left out. In a list the name is the key.
  groups = merge([
    for key, group in local.group_items : [
      { (key) = [group, merge({ name = key }, [group, {}][can(keys(group)) ? 0 : 1])][can(keys(group)) ? 1 : 0] },
      { (try(trimspace(group.name), key)) = group },
    ][can(keys(local.group_items)) ? 0 : 1]
  ]...)

  roots = concat(
    [{ path = "", key = "", group = null, value = var.given }],
    [for key, group in local.groups : { path = "groups[${jsonencode(key)}]", key = "groups[]", group = key, value = group }],
  )
  entries = concat(local.roots, module.first.children, module.second.children, module.third.children, module.fourth.children)
}

module "first" {
  source  = "./level"
  forms   = local.forms
  parents = local.roots
}

module "second" {
  source  = "./level"
  forms   = local.forms
  parents = module.first.children
}

module "third" {
  source  = "./level"
  forms   = local.forms
  parents = module.second.children
}

module "fourth" {
  source  = "./level"
  forms   = local.forms
  parents = module.third.children
}

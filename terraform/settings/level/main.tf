# Goes one level down in the settings, since the language has no recursion.

variable "parents" {
  description = "Values, each with its path as the user would write it, its key in forms, and the group that it belongs to."
  type        = any
}

variable "forms" {
  description = "What each key takes."
  type        = any
}

locals {
  mappings = [for e in var.parents : e if var.forms[e.key].kind == "mapping" ? can(keys(e.value)) : false]
  # A list of plain values is checked whole, as its length may be unknown.
  lists = [
    for e in var.parents : e
    if try(var.forms["${e.key}[]"].kind == "mapping", false) ? !can(keys(e.value)) && !can(tostring(e.value)) : false
  ]
  children = concat(
    flatten([for e in local.mappings : [
      for name, value in e.value : {
        path = trimprefix("${e.path}.${name}", "."), key = trimprefix("${e.key}.${name}", "."), group = e.group, value = value
      } if can(regex("^\\w+$", name)) && "${e.key}.${name}" != ".groups"
    ]]),
    flatten([for e in local.lists : [
      for i, value in e.value : { path = "${e.path}[${i}]", key = "${e.key}[]", group = e.group, value = value }
    ]]),
  )
}

output "children" {
  description = "The values directly inside the parents. An unknown key is its parent's fault, and is left out."
  value       = [for e in local.children : e if contains(keys(var.forms), e.key)]
}

#!/usr/bin/env bash
# Checks the Terraform module and its examples, with the providers of .tools/bin and no registry.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export TF_CLI_CONFIG_FILE=$work/tofurc TF_DATA_DIR=$work/data
printf 'provider_installation {\n dev_overrides {\n "hashicorp/aws" = "%s"\n "hashicorp/archive" = "%s"\n }\n}\n' \
  "$PWD/.tools/bin" "$PWD/.tools/bin" >"$TF_CLI_CONFIG_FILE"

tofu fmt -check -diff -recursive terraform examples/terraform
for dir in terraform examples/terraform; do
  tflint --chdir="$dir" --recursive --call-module-type=none
done
# These validate the module too. The example eks needs a registry's module, and so is not validated.
for example in plain etcd; do
  tofu -chdir="examples/terraform/$example" get >/dev/null
  tofu -chdir="examples/terraform/$example" validate -compact-warnings
done

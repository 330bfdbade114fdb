#!/usr/bin/env bash
# The mount script's tests need programs that only the system's packages have.
set -euo pipefail
missing=()
for need in ip:iproute2 curl:curl systemd-analyze:systemd; do
  PATH=$PATH:/usr/sbin command -v "${need%:*}" >/dev/null || missing+=("${need#*:}")
done
((${#missing[@]} > 0)) || exit 0
if ((EUID != 0)) || ! command -v apt-get >/dev/null; then
  echo "system-tools.sh: install these packages, and run this again: ${missing[*]}" >&2
  exit 1
fi
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"

#!/usr/bin/env bash
# Builds the release files into dist/: a zip for each function, drainctl for each system, and checksums.
set -euo pipefail
cd "$(dirname "$0")/.."
version=${VERSION:?set VERSION, or run make package}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
command -v zip >/dev/null || { echo "package.sh: install zip" >&2; exit 1; }
export CGO_ENABLED=0
mkdir -p dist
files=()

for program in drainer replacer; do
  GOOS=linux GOARCH=arm64 go build -tags=lambda.norpc -trimpath -buildvcs=false -o "$work/bootstrap" \
    -ldflags="-s -w -X github.com/asg-drainer/asg-drainer/internal/admin.Version=$version" "./lambda/$program"
  rm -f "dist/$program.zip"
  zip -qjX "dist/$program.zip" "$work/bootstrap"
  files+=("$program.zip")
done

for target in linux/amd64 linux/arm64 darwin/amd64 darwin/arm64; do
  GOOS=${target%/*} GOARCH=${target#*/} go build -trimpath -buildvcs=false -ldflags="-s -w -X main.version=$version" -o "dist/drainctl-${target/\//-}" ./cmd/drainctl
  files+=("drainctl-${target/\//-}")
done

cd dist
if command -v sha256sum >/dev/null; then sha256sum "${files[@]}"; else shasum -a 256 "${files[@]}"; fi >SHA256SUMS
cat SHA256SUMS

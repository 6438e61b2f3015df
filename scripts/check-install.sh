#!/usr/bin/env bash
# Installs HEAD as a user does: from this repository's git URL, where no replace line helps.
set -euo pipefail
cd "$(dirname "$0")/.."

core=github.com/pgidem/pgidem
commit=$(git rev-parse HEAD)
adapters=(contrib/idem*)
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT
GOPRIVATE="github.com/pgidem,$(go env GOPRIVATE)"
export GOPRIVATE GOBIN=$outside GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$PWD.insteadOf" GIT_CONFIG_VALUE_0=https://$core

cd "$outside"
go install "$core/cmd/idemctl@$commit"
for adapter in "${adapters[@]}"; do
	rm -f go.mod go.sum
	go mod init user
	go get "$core/$adapter@$commit"
	go build "$core/$adapter"
done

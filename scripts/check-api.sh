#!/usr/bin/env bash
# Fails if a program written against the commit in .ci/api-baseline would no longer compile.
set -euo pipefail
cd "$(dirname "$0")/.."

apidiff=$PWD/bin/apidiff
baseline=$(mktemp -d)
trap 'rm -rf "$baseline"' EXIT
git archive "$(cat .ci/api-baseline)" | tar -x -C "$baseline"

status=0
packages=$(go list -C "$baseline" ./idem/... ./migrations github.com/pgidem/pgidem/contrib/... | grep -v /internal)
for package in $packages; do
	(cd "$baseline" && "$apidiff" -w old.api "$package")
	breaks=$("$apidiff" -incompatible "$baseline/old.api" "$package")
	if [[ -n $breaks ]]; then
		printf '%s\n%s\n' "$package" "$breaks"
		status=1
	fi
done
exit $status

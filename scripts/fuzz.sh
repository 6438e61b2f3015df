#!/usr/bin/env bash
# Runs each fuzz test for FUZZTIME. Go fuzzes one at a time.
set -euo pipefail
cd "$(dirname "$0")/.."

git grep -oE '^func Fuzz\w+' -- '*_test.go' | while IFS=': ' read -r file _ name; do
	go test -run '^$' -fuzz "^$name\$" -fuzztime "${FUZZTIME:-30s}" "./$(dirname "$file")"
done

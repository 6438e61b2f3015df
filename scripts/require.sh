#!/usr/bin/env bash
# Makes this repository's modules require each other at a version. Without one, it takes the
# pseudo-version of HEAD, which serves until the first tag.
set -euo pipefail
cd "$(dirname "$0")/.."

version=${1:-$(TZ=UTC git show --no-patch --abbrev=12 --date=format-local:%Y%m%d%H%M%S --format=v0.0.0-%cd-%h)}
for file in contrib/*/go.mod examples/go.mod test/go.mod; do
	for module in $(grep -oE 'github.com/pgidem/pgidem[a-z0-9/]* v' "$file" | cut -d' ' -f1); do
		go mod edit -require "$module@$version" "$file"
	done
done

#!/usr/bin/env bash
# Tags the core and every contrib module with one version. It pushes nothing.
set -euo pipefail
cd "$(dirname "$0")/.."

fail() {
	echo "release: $1" >&2
	exit 1
}

version=${1:-}
[[ $version =~ ^v[01]\.(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)(-[0-9A-Za-z.-]+)?$ ]] || fail "name a version of v0 or v1: make release VERSION=v1.2.3"
[[ -z $(git status --porcelain) ]] || fail "commit your changes first"
[[ -z $(git tag --list "$version" "contrib/*/$version") ]] || fail "$version is tagged already"

scripts/require.sh "$version"
git commit --quiet --all --message "Release $version"

tags=("$version")
for module in contrib/*/; do tags+=("$module$version"); done
for tag in "${tags[@]}"; do git tag --annotate --message "$tag" "$tag"; done
echo "To publish: git push --atomic origin HEAD ${tags[*]}"

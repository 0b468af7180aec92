#!/bin/sh
# Fails if a name that the release exports has gone or changed.
set -eu
cd "$(dirname "$0")/.."

apidiff=${XDG_CACHE_HOME:-$HOME/.cache}/tidemark/bin/apidiff
release=$(scripts/release.sh)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The list is the release's, so that a package that has gone is missed.
go -C "$release" list -f '{{if ne .Name "main"}}{{.ImportPath}}{{end}}' ./... >"$work/all"
packages=$(grep -vE '/(internal|test)(/|$)' "$work/all")

status=0
for package in $packages; do
	(cd "$release" && "$apidiff" -w "$work/release" "$package")
	# apidiff exits with 0 whatever it finds.
	if changes=$("$apidiff" -incompatible "$work/release" "$package") && [ -z "$changes" ]; then
		echo "ok    $package"
	else
		printf 'FAIL  %s\n%s\n' "$package" "$changes"
		status=1
	fi
done
[ $status = 0 ] || echo "api.sh: programs that build with the release may not build now; keep its names, and add new ones beside them" >&2
exit $status

#!/bin/sh
# Builds the release binary. GOOS, GOARCH and GOARM choose the platform, and
# VERSION is what `tidemark version` prints.
#
# usage: build.sh OUTPUT
set -eu

[ $# -eq 1 ] || {
	echo "usage: build.sh OUTPUT" >&2
	exit 2
}
case $1 in
/*) output=$1 ;;
*) output=$PWD/$1 ;;
esac
cd "$(dirname "$0")/.."

# Nothing here speaks HTTP/2, and the tag saves half a megabyte.
CGO_ENABLED=0 exec go build -trimpath -buildvcs=false -tags nethttpomithttp2 \
	-ldflags "-s -w -X main.version=${VERSION:-}" -o "$output" ./cmd/tidemark

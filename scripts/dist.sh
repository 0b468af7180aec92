#!/bin/sh
# Fills dist/ with a binary and a package for each platform, and their checksums.
# VERSION overrides the version, which otherwise comes from git.
set -eu
cd "$(dirname "$0")/.."

# git_version prints 1.2.0 for the tag v1.2.0, 1.2.0~rc1 for v1.2.0-rc1 and
# 1.2.0+3.gabc1234 three commits later, which dpkg sorts in the right order.
git_version() {
	if described=$(git describe --tags --match 'v[0-9]*' 2>/dev/null); then
		echo "$described" | sed -E 's/^v//; s/-([0-9]+)-g([0-9a-f]+)$/+\1.g\2/; s/-/~/g'
	elif commits=$(git rev-list --count HEAD 2>/dev/null); then
		echo "0.0.0+$commits.g$(git rev-parse --short HEAD)"
	else
		echo 0.0.0
	fi
}

# release NAME GOARCH DEBIAN_ARCH
release() {
	binary=dist/tidemark-linux-$1
	GOOS=linux GOARCH=$2 GOARM=6 scripts/build.sh "$binary"
	scripts/size.sh "$binary"
	scripts/package.sh "$binary" "$3" "$VERSION" "dist/tidemark_${VERSION}_$3.deb"
}

VERSION=${VERSION:-$(git_version)}
# The same commit gives the same bytes.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export VERSION SOURCE_DATE_EPOCH

rm -rf dist
mkdir dist
release amd64 amd64 amd64
release arm64 arm64 arm64
# Debian's armhf means ARMv7, but Raspberry Pi OS's includes the ARMv6 of a Pi Zero.
release armv6 arm armhf
cd dist
sha256sum tidemark* >SHA256SUMS

#!/bin/sh
# Wraps a binary in a Debian package.
#
# usage: package.sh BINARY DEBIAN_ARCH VERSION OUTPUT
set -eu

[ $# -eq 4 ] || {
	echo "usage: package.sh BINARY DEBIAN_ARCH VERSION OUTPUT" >&2
	exit 2
}
export ARCH="$2" VERSION="$3"
binary=$(realpath "$1")
output=$(realpath "$(dirname "$4")")/$(basename "$4")
cd "$(dirname "$0")/.."
umask 022
STAGE=$(mktemp -d)
export STAGE
trap 'rm -rf "$STAGE"' EXIT

# completion SHELL FILE asks a binary for this machine, which BINARY may not be.
completion() {
	mkdir -p "$STAGE/share/$(dirname "$2")"
	"$STAGE/native" completion "$1" >"$STAGE/share/$2"
}

# notices prints the licences of all that is linked into the binary.
notices() {
	printf '\n\n==> Go <==\n\n'
	cat "$(go env GOROOT)/LICENSE" 2>/dev/null || echo "BSD-3-Clause, The Go Authors"
	GOOS=linux go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/tidemark |
		sort -u | while read -r module folder; do
		printf '\n\n==> %s <==\n\n' "$module"
		find "$folder" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'notice*' -o -name 'e[dp]l-v*' \) | sort | xargs cat
	done
}

cp "$binary" "$STAGE/tidemark"
GOOS='' GOARCH='' scripts/build.sh "$STAGE/native"
completion bash bash-completion/completions/tidemark
completion zsh zsh/vendor-completions/_tidemark
completion fish fish/vendor_completions.d/tidemark.fish

# Laid out as in the repository, so that the manual's links work.
doc=$STAGE/share/doc/tidemark
mkdir -p "$doc"
tar -c --exclude=__pycache__ --exclude=target configs docs examples | tar -x --no-same-permissions -C "$doc"
{ cat LICENSE && notices; } >"$doc/copyright"

"${XDG_CACHE_HOME:-$HOME/.cache}/tidemark/bin/nfpm" package --config systemd/nfpm.yaml --packager deb --target "$output"

#!/bin/sh
# Installs what a make target needs, unless it is there already. Debian packages
# need root; all else goes into the cache folder. No service is started.
#
# usage: install.sh api|arm|bench|dist|faults|interop|lint|system ...
set -eu

here=$(cd "$(dirname "$0")" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/tidemark
apidiff=golang.org/x/exp/cmd/apidiff@v0.0.0-20261121134650-e1094eeca1b5
golangci_lint=2.12.2
nfpm=github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.46.0

say() { echo "install.sh: $*" >&2; }

# apt_get tries again with fresh lists, which a new machine lacks.
apt_get() {
	set -- -qq -o DPkg::Lock::Timeout=600 "$@"
	DEBIAN_FRONTEND=noninteractive apt-get "$@" >/dev/null 2>&1 && return
	apt-get -qq update || say "some package lists could not be updated"
	DEBIAN_FRONTEND=noninteractive apt-get "$@" >/dev/null
}

# packages NAME...
packages() {
	missing=
	for package; do
		[ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing="$missing $package"
	done
	[ -n "$missing" ] || return 0
	if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
		say "these Debian packages are missing; install them, or run this as root on Debian:$missing"
		exit 1
	fi
	say "installing$missing"
	(
		hold_services
		# shellcheck disable=SC2086 # a list of names
		apt_get install --yes --no-install-recommends $missing
	)
}

# hold_services keeps packages from starting their daemons until this shell ends.
# A policy that the machine already has is its owner's, and stays.
hold_services() {
	policy=/usr/sbin/policy-rc.d
	[ ! -e $policy ] || return 0
	trap 'rm -f $policy' EXIT
	trap 'exit 1' HUP INT TERM
	printf '#!/bin/sh\nexit 101\n' >$policy
	chmod +x $policy
}

# unpacked NAME [PACKAGE] extracts a Debian package into the cache, for a daemon that must never be installed.
unpacked() {
	[ ! -d "$cache/$1" ] || return 0
	say "unpacking $1"
	rm -rf "$cache/$1.new"
	mkdir "$cache/$1.new"
	(cd "$cache/$1.new" && apt_get download "${2:-$1}" && dpkg-deb --extract ./*.deb . && rm ./*.deb)
	mv "$cache/$1.new" "$cache/$1"
}

# depends PACKAGE PATTERN prints those of a package's dependencies whose names match.
depends() {
	apt-cache depends --important "$1" 2>/dev/null | awk -v want="$2" '$1 == "Depends:" && $2 ~ want { print $2 }'
}

# postgres unpacks the server, as installing it would create a cluster.
postgres() {
	[ -n "$(depends postgresql .)" ] || apt-get -qq update || say "some package lists could not be updated"
	server=$(depends postgresql '^postgresql-[0-9]+$')
	# LLVM is large, and only for compiling queries.
	# shellcheck disable=SC2046 # a list of names
	packages tzdata $(depends "${server:?apt knows no package postgresql}" '^lib' | grep -v llvm)
	unpacked postgresql "$server"
	# Each test copies the rest.
	(cd "$cache/postgresql/usr" && rm -rf share/doc share/locale share/postgresql/*/man lib/postgresql/*/lib/bitcode)
}

# go_tool PACKAGE@VERSION builds outside the module, so go.mod is not touched.
go_tool() {
	name=$(basename "${1%@*}")
	for found in "$cache/bin/$name" "$(command -v "$name" || true)"; do
		if go version -m "$found" 2>/dev/null | awk -v want="${1#*@}" '$1 == "mod" && $3 == want { ok = 1 } END { exit !ok }'; then
			[ "$found" = "$cache/bin/$name" ] || cp "$found" "$cache/bin/$name"
			return
		fi
	done
	say "building $1"
	CGO_ENABLED=0 GOOS='' GOARCH='' GOBIN=$cache/bin go install -ldflags '-s -w' "$1"
}

# conda_tool NAME VERSION takes conda-forge's build, if micromamba is there to fetch it.
conda_tool() {
	prefix=$cache/conda/$1-$2
	if [ ! -x "$prefix/bin/$1" ]; then
		command -v micromamba >/dev/null || return 1
		say "fetching $1 $2"
		micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$1=$2" || return 1
	fi
	cmp -s "$prefix/bin/$1" "$cache/bin/$1" || cp "$prefix/bin/$1" "$cache/bin/$1"
}

# venv FILE... fills the one virtual environment from these lists of requirements.
venv() {
	[ -x "$cache/venv/bin/pip" ] || python3 -m venv --clear "$cache/venv"
	for list; do
		stamp=$cache/venv/installed-$(cksum <"$list" | cut -d' ' -f1)
		[ ! -e "$stamp" ] || continue
		say "installing $(xargs <"$list")"
		"$cache/venv/bin/pip" install --quiet --disable-pip-version-check -r "$list"
		touch "$stamp"
	done
}

mkdir -p "$cache/bin"
for target; do
	case $target in
	api) go_tool $apidiff ;;
	arm) packages qemu-user-static ;;
	bench)
		packages mosquitto mosquitto-clients strace util-linux
		postgres
		;;
	dist) go_tool $nfpm ;;
	faults) packages strace xfsprogs e2fsprogs dosfstools fusefat util-linux mount ;;
	interop)
		packages mosquitto mosquitto-clients libfaketime util-linux libcap2 libseccomp2
		unpacked chrony
		postgres
		venv "$here/requirements.txt"
		;;
	lint)
		# Building it takes minutes.
		conda_tool golangci-lint $golangci_lint || go_tool github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$golangci_lint
		venv "$here/requirements.txt" "$here/requirements-lint.txt" "$here/../examples/spark/requirements.txt"
		;;
	system) packages debootstrap systemd-container util-linux iproute2 chromium libreoffice-calc ;;
	*)
		say "unknown target $target; use api, arm, bench, dist, faults, interop, lint or system"
		exit 2
		;;
	esac
done

#!/bin/sh
# Fails, and says why, where the fault suite cannot mount its disk images. Without
# this, it would give an error for each test, or off Linux pass on its quick part.
set -eu

lacks() {
	echo "can-mount.sh: NO FAULT TEST RAN: they need $*" >&2
	exit 1
}

[ "$(uname -s)" = Linux ] || lacks Linux
[ "$(id -u)" = 0 ] || lacks root
unshare --mount true || lacks "a mount namespace of their own; a container must be privileged"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/mnt"
mkfs.ext4 -q "$work/image" 8M >/dev/null
# The mount and its loop device end with the namespace.
unshare --mount mount -o loop "$work/image" "$work/mnt" || lacks "loop devices; try modprobe loop, or give the container /dev/loop*"

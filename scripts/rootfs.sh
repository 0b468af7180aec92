#!/bin/sh
# Prints the path of a small Debian root file system with systemd and Mosquitto,
# and bootstraps it first if the cache has none. Needs root.
set -eu

packages=systemd,dbus,mosquitto,mosquitto-clients
# The release and the mirror are those that this machine's apt uses.
read -r release mirror <<END
$(apt-get indextargets --format '$(CODENAME) $(REPO_URI)' 'Label: Debian' 'Identifier: Packages' | grep '^[a-z]* ' | head -1)
END
if [ -z "$mirror" ]; then
	echo "rootfs.sh: apt knows no Debian mirror; run this on Debian, after apt-get update" >&2
	exit 1
fi

root=${XDG_CACHE_HOME:-$HOME/.cache}/tidemark/rootfs-$release-$(echo $packages | cksum | cut -d' ' -f1)
if [ ! -d "$root" ]; then
	echo "rootfs.sh: bootstrapping $release in $root" >&2
	rm -rf "$root.new"
	mkdir -p "$root.new"
	# In a namespace of its own, so that an interruption leaves nothing mounted.
	unshare --mount --propagation private \
		debootstrap --variant=minbase --include=$packages "$release" "$root.new" "$mirror" >"$root.log" 2>&1 || {
		tail "$root.log" >&2
		exit 1
	}
	rm -f "$root.new"/var/cache/apt/archives/*.deb "$root.log"
	mv "$root.new" "$root"
fi
echo "$root"

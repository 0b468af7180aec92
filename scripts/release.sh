#!/bin/sh
# Prints the path of the release's source, and first takes it from git history
# if the cache has none. The checks against the release all start here.
set -eu
cd "$(dirname "$0")/.."

# In full, because a server hands out a commit only by its whole name.
commit=1a33b06de862a32c2a4b8dd6f3b55096bbef9738
source=${XDG_CACHE_HOME:-$HOME/.cache}/tidemark/release-$commit

in_history() { git cat-file -e "$commit^{commit}" 2>/dev/null; }

if [ ! -d "$source" ]; then
	if ! in_history; then
		echo "release.sh: this checkout lacks the release; fetching it from origin" >&2
		GIT_TERMINAL_PROMPT=0 git fetch --quiet --no-tags origin $commit >&2 || true
	fi
	if ! in_history; then
		echo "release.sh: cannot get the release, commit $commit, so nothing was compared with it." >&2
		echo "Run this in a clone with the whole history, or get that with: git fetch --unshallow" >&2
		exit 1
	fi
	mkdir -p "$(dirname "$source")"
	work=$(mktemp -d "$source.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	git archive --prefix "release-$commit/" --output "$work/tar" $commit
	tar -xf "$work/tar" -C "$work"
	# The folder appears whole or not at all. Another run may have been quicker.
	mv "$work/release-$commit" "$(dirname "$source")" || [ -d "$source" ]
fi
echo "$source"

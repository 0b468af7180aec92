#!/bin/sh
# Runs each fuzz target of the module in turn.
#
# usage: fuzz.sh [TIME]    (for each target; default 10s)
set -eu
cd "$(dirname "$0")/.."

grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z0-9_]*' . | sort | while IFS=: read -r file declaration; do
	target=${declaration#func }
	echo "== $(dirname "$file") $target"
	go test -run '^$' -fuzz "^$target\$" -fuzzminimizetime 20x -fuzztime "${1:-10s}" "$(dirname "$file")" </dev/null
done

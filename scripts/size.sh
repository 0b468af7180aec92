#!/bin/sh
# Fails if a binary is over 22 MiB.
#
# usage: size.sh BINARY
set -eu

limit=$((22 * 1024 * 1024))
size=$(wc -c <"$1")
echo "$1: $((size)) bytes of $limit"
if [ "$size" -gt $limit ]; then
	echo "size.sh: $1 is $((size - limit)) bytes over the limit" >&2
	exit 1
fi

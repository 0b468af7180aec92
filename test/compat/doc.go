// Package compat shows that today's binary and the last release's understand each
// other's records and buffers. It needs the build tag compat, and the release's
// source from git history: run `make compat`.
package compat

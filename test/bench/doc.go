// Package bench measures the real binary beside Debian's Mosquitto and the last
// release. It needs the build tag bench, and root for its disk images:
// run `make bench`.
package bench

//go:build !linux

package carry

import (
	"cmp"
	"os"

	"golang.org/x/sys/unix"
)

// dropCache makes the next read of a synced file go to the device.
func dropCache(file *os.File) error {
	info, err := file.Stat()
	if err != nil || info.Size() == 0 {
		return err
	}
	pages, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	return cmp.Or(unix.Msync(pages, unix.MS_INVALIDATE), unix.Munmap(pages))
}

func inMemory(string) bool { return false }

package carry

import (
	"os"

	"golang.org/x/sys/unix"
)

// dropCache makes the next read of a synced file go to the device.
func dropCache(file *os.File) error { return unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED) }

func inMemory(dir string) bool {
	var stat unix.Statfs_t
	return unix.Statfs(dir, &stat) == nil && stat.Type == unix.TMPFS_MAGIC
}

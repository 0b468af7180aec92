package carry

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// mountPlaces are where sticks are mounted.
var mountPlaces = []string{"/media", "/mnt", "/run/media", "/Volumes"}

// Prepare checks that a folder can take a carry from the buffer in dataDir, and makes it if its parent
// is there. The remark, if any, says why files in it are not yet on their way.
func Prepare(dir, dataDir string) (remark string, _ error) {
	existing, err := resolve(dir)
	missing := errors.Is(err, fs.ErrNotExist)
	if missing {
		if existing, err = resolve(filepath.Dir(filepath.Clean(dir))); errors.Is(err, fs.ErrNotExist) {
			return "", fmt.Errorf("there is no folder %s; mount the stick, or make the folder", dir)
		}
	}
	if err != nil {
		return "", err
	}
	if isInside(existing, dataDir) {
		return "", fmt.Errorf("%s is inside the gateway's own folder; give a folder on the stick", dir)
	}
	if awaitsMount(existing, mountPlaces) {
		return "", fmt.Errorf("no stick is mounted at %s; mount it, and see where with `lsblk`", dir)
	}
	if err = unix.Access(existing, unix.W_OK|unix.X_OK); err == nil && missing {
		if err = os.Mkdir(dir, 0o777); err == nil {
			err = syncFolder(existing)
		}
	}
	switch {
	case err != nil:
		return "", explain(dir, err)
	case inMemory(existing):
		return dir + " is in memory, and a restart empties it", nil
	case sameDevice(existing, dataDir):
		return dir + " is on the gateway's own disk, and not on a stick", nil
	}
	return "", nil
}

// resolve returns the absolute path of a folder, with no link in it.
func resolve(dir string) (string, error) {
	info, err := os.Stat(dir)
	if err != nil {
		return "", err
	}
	if !info.IsDir() {
		return "", fmt.Errorf("%s is not a folder; give the folder at which the stick is mounted", dir)
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

func isInside(path, folder string) bool {
	outer, err := os.Stat(folder)
	for ; err == nil && path != filepath.Dir(path); path = filepath.Dir(path) {
		if info, err := os.Stat(path); err == nil && os.SameFile(info, outer) {
			return true
		}
	}
	return false
}

// awaitsMount reports whether a path is where a stick would be, but is only a folder of the system's own disk.
func awaitsMount(path string, places []string) bool {
	for _, place := range places {
		if strings.HasPrefix(path+"/", place+"/") {
			return sameDevice(path, filepath.Dir(place))
		}
	}
	return false
}

func sameDevice(a, b string) bool {
	var first, second unix.Stat_t
	return unix.Stat(a, &first) == nil && unix.Stat(b, &second) == nil && first.Dev == second.Dev
}

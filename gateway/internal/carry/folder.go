package carry

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
)

// Folder takes the files of one carry. It is made with the first of them.
type Folder struct {
	Parent   string
	Path     string // empty while it holds no file
	Files    int
	Bytes    int64
	listSize int64

	readBack func(path string, from int64) ([]byte, error) // tests replace it
}

var errDiffers = errors.New("what was read back is not what was written")

// Add returns nil only if the file and its line in the list were synced, and read back from the medium.
func (f *Folder) Add(contents Contents, data []byte) error {
	if f.Path == "" {
		path := filepath.Join(f.Parent, folderName(contents))
		if err := os.Mkdir(path, 0o777); err != nil {
			return explain(f.Parent, err)
		}
		f.Path = path
	}
	entry := listed{Name: fileName(f.Files + 1), Size: int64(len(data)), SHA256: digest(data), Contents: contents}
	line := entry.line()
	if err := f.store(entry.Name, data, line); err != nil {
		f.undo(entry.Name)
		return explain(f.Parent, err)
	}
	f.Files, f.Bytes, f.listSize = f.Files+1, f.Bytes+entry.Size, f.listSize+int64(len(line))
	return nil
}

var unsafeInName = regexp.MustCompile(`[^a-z0-9]+`)

// folderName is legal on any file system, and differs from every other in more than case.
func folderName(c Contents) string {
	id := unsafeInName.ReplaceAllString(strings.ToLower(c.Gateway), "-")
	id = cmp.Or(strings.Trim(id[:min(len(id), 40)], "-"), "site")
	return fmt.Sprintf("tidemark-%s-%d-%s", id, c.From, strings.ToLower(rand.Text()[:6]))
}

func (f *Folder) paths(name string) (unfinished, file, list string) {
	file = filepath.Join(f.Path, name)
	return strings.TrimSuffix(file, extension) + ".tmp", file, filepath.Join(f.Path, listName)
}

func (f *Folder) store(name string, data, line []byte) error {
	unfinished, file, list := f.paths(name)
	at := f.listSize
	if at > 0 { // fusefat refuses a write that begins at the end of a file
		line, at = append([]byte("\n"), line...), at-1
	}
	steps := []func() error{
		func() error { return writeSynced(unfinished, data, 0) },
		func() error { return os.Rename(unfinished, file) },
		func() error { return syncFolder(f.Path) },
		func() error { return f.check(file, data, 0) },
		func() error { return writeSynced(list, line, at) },
		func() error { return f.check(list, line, at) },
	}
	if f.Files == 0 { // for the names of the list and the folder
		steps = append(steps, func() error { return cmp.Or(syncFolder(f.Path), syncFolder(f.Parent)) })
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// undo removes what it can of a file that failed. An import takes what stays, or passes over it.
func (f *Folder) undo(name string) {
	unfinished, file, list := f.paths(name)
	_ = os.Remove(unfinished)
	if err := os.Truncate(list, f.listSize); err == nil || errors.Is(err, fs.ErrNotExist) {
		_ = os.Remove(file)
	}
	if f.Files == 0 {
		_, _ = os.Remove(list), os.Remove(f.Path)
		f.Path = ""
	}
}

func (f *Folder) check(path string, want []byte, at int64) error {
	read := readFromMedium
	if f.readBack != nil {
		read = f.readBack
	}
	got, err := read(path, at)
	if err == nil && !bytes.Equal(got, want) {
		return fmt.Errorf("%s: %w", path, errDiffers)
	}
	return err
}

func writeSynced(path string, data []byte, at int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	if _, err = file.WriteAt(data, at); err == nil {
		err = file.Sync()
	}
	return cmp.Or(err, file.Close())
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	// Some network file systems have no such call, as they change names at once.
	if err := folder.Sync(); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

func readFromMedium(path string, from int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := dropCache(file); err != nil {
		return nil, fmt.Errorf("drop %s from the cache: %w", path, err)
	}
	if _, err := file.Seek(from, io.SeekStart); err != nil {
		return nil, err
	}
	return io.ReadAll(file)
}

// explain says what a failure to write means for a stick.
func explain(dir string, err error) error {
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT), errors.Is(err, syscall.EFBIG):
		return fmt.Errorf("%s is full; make room there, or use another stick", dir)
	case errors.Is(err, syscall.EROFS):
		return fmt.Errorf("%s is read-only, as a stick is when it is locked or has had errors; unlock or check it, or use another", dir)
	case errors.Is(err, syscall.EACCES):
		return fmt.Errorf("this user may not write to %s; use sudo, or mount the stick for this user", dir)
	}
	return fmt.Errorf("cannot write to %s (%w); if the stick was pulled out, mount it again, and else use another", dir, err)
}

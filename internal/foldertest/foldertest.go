// Package foldertest lets tests copy, change and compare the files of a folder.
package foldertest

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// Folder is the content of each regular file, by name.
type Folder map[string][]byte

// Snapshot reads a folder.
func Snapshot(t testing.TB, dir string) Folder {
	t.Helper()
	files, err := os.ReadDir(dir)
	must(t, err)
	content := Folder{}
	for _, file := range files {
		if file.Type().IsRegular() {
			content[file.Name()], err = os.ReadFile(filepath.Join(dir, file.Name()))
			must(t, err)
		}
	}
	return content
}

// Equal reports whether both have the same files, byte for byte.
func (f Folder) Equal(other Folder) bool { return maps.EqualFunc(f, other, bytes.Equal) }

// Names lists the files in order.
func (f Folder) Names() []string { return slices.Sorted(maps.Keys(f)) }

// Write makes the files in dir.
func (f Folder) Write(t testing.TB, dir string) {
	t.Helper()
	must(t, os.MkdirAll(dir, 0o750))
	for name, content := range f {
		must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
}

// WriteTemp makes the files in a new folder, which goes when the test ends.
func (f Folder) WriteTemp(t testing.TB) (dir string) {
	t.Helper()
	dir = t.TempDir()
	f.Write(t, dir)
	return dir
}

// With returns a copy in which one file has other content, or is missing for nil.
func (f Folder) With(name string, content []byte) Folder {
	changed := maps.Clone(f)
	if changed[name] = content; content == nil {
		delete(changed, name)
	}
	return changed
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

package carry

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidemark-iot/tidemark/event"
)

const (
	maxFileSize = 320 << 20 // the largest message there is, if it does not compress
	maxListSize = 64 << 20
)

// File is one that a carry wrote, or listed.
type File struct {
	Path   string
	listed // with no Name if no list has it; its Contents are then the best guess
}

// Found is what a stick holds.
type Found struct {
	Files    []File   // each site's in the order of its log
	Problems []string // reasons to think that there were more
}

// Find looks through a folder and those in it, and changes nothing.
func Find(dir string) (found Found, _ error) {
	if _, err := resolve(dir); errors.Is(err, fs.ErrNotExist) {
		return found, fmt.Errorf("there is no folder %s; mount the stick, and see where with `lsblk`", dir)
	} else if err != nil {
		return found, err
	}
	if found.search(dir); len(found.Files) == 0 {
		none := fmt.Sprintf("there are no carried files in %s; give the folder that `tidemark carry` wrote to, or one above it", dir)
		return found, errors.New(strings.Join(append(found.Problems, none), "\n"))
	}
	slices.SortStableFunc(found.Files, func(a, b File) int {
		return cmp.Or(cmp.Compare(a.Gateway, b.Gateway), cmp.Compare(a.From, b.From))
	})
	return found, nil
}

// belongsToSystem is true of waste baskets, indexes and the ._ files of macOS.
func belongsToSystem(name string) bool {
	return name[0] == '.' || name[0] == '$' || slices.Contains([]string{"system volume information", "lost+found", "recycler", "__macosx"}, name)
}

func (f *Found) search(dir string) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		f.problem(dir, "cannot be searched: %v", cause(err))
	}
	paths, list := map[string]string{}, ""
	for _, entry := range entries {
		switch name, path := strings.ToLower(entry.Name()), filepath.Join(dir, entry.Name()); {
		case belongsToSystem(name):
		case entry.IsDir():
			f.search(path)
		case !entry.Type().IsRegular():
		case name == listName:
			list = path
		case strings.HasSuffix(name, extension):
			paths[name] = path
		}
	}
	f.addFolder(dir, list, paths)
}

// addFolder takes the paths of a folder's files, by their names in lower case.
func (f *Found) addFolder(dir, list string, paths map[string]string) {
	var lines []listed
	var damaged bool
	if list != "" {
		text, err := readUpTo(list, maxListSize)
		lines, damaged = parseList(text)
		damaged = damaged || err != nil
	}
	var last Contents
	for _, line := range lines {
		name := filepath.Base(line.Name)
		f.Files, last = append(f.Files, File{Path: cmp.Or(paths[name], filepath.Join(dir, name)), listed: line}), line.Contents
		delete(paths, name)
	}
	// An interrupted carry may leave one file that it did not list, and did not count.
	unexpected := false
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		unexpected = unexpected || len(name) == len(fileName(0)) && name != fileName(len(lines)+1)
		last = guessContents(paths[name], last)
		f.Files = append(f.Files, File{Path: paths[name], listed: listed{Contents: last}})
	}
	switch {
	case list == "" && unexpected:
		f.problem(filepath.Join(dir, listName), "is missing, so other missing files would not be noticed")
	case damaged || unexpected:
		f.problem(list, "is damaged, so missing files would not be noticed")
	}
}

func (f *Found) problem(path, format string, args ...any) {
	f.Problems = append(f.Problems, printable(path)+" "+fmt.Sprintf(format, args...))
}

// guessContents places a file that is in no list by its first record, or else with the file before it.
func guessContents(path string, before Contents) Contents {
	data, _ := readUpTo(path, maxFileSize) // Read reports it
	records, err := event.DecodeBatch(data)
	if err != nil || len(records) == 0 || !records[0].ProcessingTime.IsZero() { // a collector's offsets are not in its records
		return Contents{Gateway: before.Gateway, Uplink: before.Uplink, From: before.From}
	}
	return Contents{Gateway: records[0].Gateway, Uplink: before.Uplink, From: records[0].ID.Offset}
}

// Read returns the file's bytes. Its error follows the file's name in a sentence.
func (f File) Read() ([]byte, error) {
	data, err := readUpTo(f.Path, maxFileSize)
	switch size := int64(len(data)); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, errors.New("is missing")
	case err != nil:
		return nil, fmt.Errorf("cannot be read: %w", cause(err))
	case f.Name != "" && size != f.Size:
		return nil, fmt.Errorf("is damaged: it has %d bytes, and should have %d", size, f.Size)
	case f.Name != "" && digest(data) != f.SHA256:
		return nil, errors.New("is damaged: its checksum is wrong")
	case f.Name == "" && !event.IsBatch(data) && !strings.HasPrefix(string(data[:min(size, 2)]), "\x1f\x8b"):
		return nil, errors.New("is damaged: it is neither a batch nor gzip")
	}
	return data, nil
}

func readUpTo(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() > limit {
		return nil, errors.New("it is larger than any that a carry writes")
	}
	return io.ReadAll(io.LimitReader(file, limit))
}

// cause leaves out the path, which the sentence has already.
func cause(err error) error {
	if onPath, ok := errors.AsType[*fs.PathError](err); ok {
		return onPath.Err
	}
	return err
}

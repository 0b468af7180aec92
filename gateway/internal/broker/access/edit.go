package access

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf8"
)

const (
	newIterations = 10_000
	newSaltSize   = 12 // the only size that Mosquitto 2.0 reads
	newFileMode   = 0o640
)

// SetPassword adds or replaces a user, creating the file if need be.
func SetPassword(file, user, password string) error {
	if password == "" {
		return errors.New("the password is empty")
	}
	return setEntry(file, user, password)
}

// SetEmptyPassword is SetPassword for a user who logs in with the name alone.
func SetEmptyPassword(file, user string) error { return setEntry(file, user, "") }

func setEntry(file, user, password string) error {
	if user == "" || user != strings.TrimSpace(user) || user[0] == '#' || strings.Contains(user, ":") ||
		!utf8.ValidString(user) || strings.ContainsFunc(user, unicode.IsControl) {
		return errors.New(`a user name must be plain text with no ":", no "#" at its start and no space at either end; in a gateway id, write ":" as %3A`)
	}
	salt := make([]byte, newSaltSize)
	_, _ = rand.Read(salt) // never fails
	key, err := pbkdf2.Key(sha512.New, password, salt, newIterations, sha512.Size)
	if err != nil {
		return fmt.Errorf("hash the password: %w", err)
	}
	text, err := readEntries(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("read the password file: %w", err)
	}
	others, _ := without(text, user)
	encode := base64.StdEncoding.EncodeToString
	return replaceFile(file, fmt.Sprintf("%s%s:$7$%d$%s$%s\n", others, user, newIterations, encode(salt), encode(key)))
}

// DeletePassword removes a user.
func DeletePassword(file, user string) error {
	text, err := readEntries(file)
	if err != nil {
		return fmt.Errorf("read the password file: %w", err)
	}
	others, found := without(text, user)
	if !found {
		return fmt.Errorf("%s has no user %q", file, user)
	}
	return replaceFile(file, others)
}

func without(text, user string) (others string, found bool) {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		if name, _, ok := strings.Cut(line, ":"); ok && strings.TrimSpace(name) == user {
			found = true
		} else {
			kept.WriteString(strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	return kept.String(), found
}

// replaceFile swaps the file in one step, so that a power cut leaves the old or the new.
func replaceFile(file, text string) error {
	if target, err := filepath.EvalSymlinks(file); err == nil {
		file = target
	}
	temp, err := os.CreateTemp(filepath.Dir(file), ".passwd-*")
	if err != nil {
		return fmt.Errorf("write beside %s: %w", file, err)
	}
	defer os.Remove(temp.Name())
	_, err = temp.WriteString(text)
	if err = errors.Join(err, inheritAccess(temp, file), temp.Sync(), temp.Close()); err == nil {
		err = os.Rename(temp.Name(), file)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", file, err)
	}
	dir, err := os.Open(filepath.Dir(file))
	if err != nil {
		return fmt.Errorf("sync the folder of %s: %w", file, err)
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// inheritAccess keeps a file readable by the service when root edits it.
func inheritAccess(temp *os.File, file string) error {
	if old, err := os.Stat(file); err == nil {
		owner := old.Sys().(*syscall.Stat_t)
		return errors.Join(temp.Chown(int(owner.Uid), int(owner.Gid)), temp.Chmod(old.Mode().Perm()))
	}
	dir, err := os.Stat(filepath.Dir(file))
	if err != nil {
		return err
	}
	// Only root and its members may give a file to a group; others keep their own.
	if err := temp.Chown(-1, int(dir.Sys().(*syscall.Stat_t).Gid)); err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return temp.Chmod(newFileMode)
}

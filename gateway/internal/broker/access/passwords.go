// Package access decides who may connect and what they may do, from Mosquitto's
// password and ACL files.
package access

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"hash/maphash"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/crypto/argon2"
)

const (
	maxIterations   = 1_000_000
	maxArgon2KiB    = 64 << 10
	maxArgon2Passes = 16
	minKeySize      = 16
)

var errNotAHash = errors.New("the password is not a $6$, $7$ or $argon2id$ hash; set it again with `tidemark passwd`")

// Passwords is a password file. It is safe for concurrent use.
type Passwords struct {
	users map[string]*secret
	decoy *secret // checked for an unknown user, so that the delay does not tell

	// wrong holds the pairs of user and password that have failed. Devices with an
	// old password try it for ever, and hashing it each time would crowd out the others.
	mu    sync.Mutex
	seed  maphash.Seed
	wrong map[uint64]struct{}
}

type secret struct {
	text      string
	salt, key []byte
	derive    func(password []byte) []byte
	// proven is a fast hash of the password once it has passed, to make reconnecting cheap.
	proven atomic.Pointer[[sha256.Size]byte]
}

// LoadPasswords reads a password file.
func LoadPasswords(file string) (*Passwords, error) {
	text, err := readEntries(file)
	if err != nil {
		return nil, fmt.Errorf("password_file: %w; create it with `tidemark passwd`, readable by the gateway's user", err)
	}
	p := &Passwords{users: map[string]*secret{}, seed: maphash.MakeSeed(), wrong: map[uint64]struct{}{}}
	for line, e := range entries(text) {
		if e.name == "" {
			return nil, fmt.Errorf("%s:%d: not a line of the form user:hash; remove it", file, line)
		}
		s, err := parseSecret(e.hash)
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", file, line, err)
		}
		if p.users[e.name] == nil {
			p.users[e.name], p.decoy = s, s
		}
	}
	return p, nil
}

func parseSecret(text string) (*secret, error) {
	fields := strings.Split(text, "$")
	if len(fields) < 4 || fields[0] != "" {
		return nil, errNotAHash
	}
	salt, saltErr := decodeBase64(fields[len(fields)-2])
	key, keyErr := decodeBase64(fields[len(fields)-1])
	if saltErr != nil || keyErr != nil || len(key) < minKeySize {
		return nil, errNotAHash
	}
	s := &secret{text: text, salt: salt, key: key}
	switch scheme, settings := fields[1], fields[2:len(fields)-2]; {
	case scheme == "6" && len(settings) == 0:
		s.derive = func(password []byte) []byte {
			sum := sha512.Sum512(slices.Concat(password, salt))
			return sum[:]
		}
		return s, nil
	case scheme == "7" && len(settings) == 1:
		return s, s.usePBKDF2(settings[0])
	case scheme == "argon2id" && len(settings) == 2 && settings[0] == "v=19":
		return s, s.useArgon2(settings[1])
	}
	return nil, errNotAHash
}

func decodeBase64(text string) ([]byte, error) {
	return base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
}

func (s *secret) usePBKDF2(setting string) error {
	iterations, err := strconv.Atoi(setting)
	if err != nil || iterations < 1 || iterations > maxIterations {
		return fmt.Errorf("a $7$ hash must have 1 to %d iterations; set it again with `tidemark passwd`", maxIterations)
	}
	s.derive = func(password []byte) []byte {
		key, _ := pbkdf2.Key(sha512.New, string(password), s.salt, iterations, len(s.key)) // nil matches nothing
		return key
	}
	return nil
}

// argon2Turn keeps the memory of Argon2 to that of one hash in the process.
var argon2Turn sync.Mutex

func (s *secret) useArgon2(settings string) error {
	var kib, passes uint32
	var lanes uint8
	_, err := fmt.Sscanf(settings, "m=%d,t=%d,p=%d", &kib, &passes, &lanes)
	if err != nil || kib > maxArgon2KiB || passes < 1 || passes > maxArgon2Passes || lanes < 1 {
		return fmt.Errorf("an $argon2id$ hash may take %d MiB and %d passes at most; set it again with `tidemark passwd`",
			maxArgon2KiB>>10, maxArgon2Passes)
	}
	s.derive = func(password []byte) []byte {
		argon2Turn.Lock()
		defer argon2Turn.Unlock()
		defer debug.FreeOSMemory()
		return argon2.IDKey(password, s.salt, passes, kib, lanes, uint32(len(s.key)))
	}
	return nil
}

// Verify reports whether a user has this password.
func (p *Passwords) Verify(user string, password []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	pair := maphash.Comparable(p.seed, [2]string{user, string(password)})
	if _, failed := p.wrong[pair]; !failed && p.matches(user, password) {
		return true
	}
	remember(p.wrong, pair, struct{}{})
	return false
}

func (p *Passwords) matches(user string, password []byte) bool {
	s := p.users[user]
	if s == nil {
		if p.decoy != nil {
			p.decoy.derive(password)
		}
		return false
	}
	quick := sha256.Sum256(slices.Concat(s.salt, password))
	if proven := s.proven.Load(); proven != nil && subtle.ConstantTimeCompare(proven[:], quick[:]) == 1 {
		return true
	}
	if subtle.ConstantTimeCompare(s.derive(password), s.key) != 1 {
		return false
	}
	s.proven.Store(&quick)
	return true
}

// Entry returns a value that changes when a user's password does; "" for an unknown user.
func (p *Passwords) Entry(user string) string {
	if s := p.users[user]; s != nil {
		return s.text
	}
	return ""
}

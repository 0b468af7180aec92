package access

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"sync"
)

// Tokens is a collector's tokens_file: a password file whose users are gateway ids. A bearer token
// comes with no name, so it is hashed once against the line of the gateway that its records name,
// and known from then on. Tokens is safe for concurrent use.
type Tokens struct {
	sites map[string]*secret
	seed  maphash.Seed

	mu     sync.Mutex // never held while hashing
	owners map[[sha256.Size]byte][]string
	wrong  map[uint64]struct{} // pairs of gateway and token, as in Passwords
}

// LoadTokens reads a tokens file. What before has proven stays so for the lines that are the same. It may be nil.
func LoadTokens(file string, before *Tokens) (*Tokens, error) {
	text, err := readEntries(file)
	if err != nil {
		return nil, fmt.Errorf("tokens_file: %w; create it with `tidemark passwd FILE GATEWAY`, readable by the collector's user", err)
	}
	t := &Tokens{sites: map[string]*secret{}, seed: maphash.MakeSeed(), owners: map[[sha256.Size]byte][]string{}, wrong: map[uint64]struct{}{}}
	for line, e := range entries(text) {
		gateway := strings.ReplaceAll(e.name, "%3A", ":")
		if gateway == "" {
			return nil, fmt.Errorf("%s:%d: not a line of the form gateway:hash; remove it, and add each gateway with `tidemark passwd`", file, line)
		}
		s, err := parseSecret(e.hash)
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", file, line, err)
		}
		if t.sites[gateway] != nil { // either choice could keep alive a token that was meant to go
			return nil, fmt.Errorf("%s:%d: gateway %q has an earlier line too; set its token again with `tidemark passwd`", file, line, gateway)
		}
		if before != nil && before.sites[gateway] != nil && before.sites[gateway].text == s.text {
			s = before.sites[gateway]
		}
		if t.sites[gateway] = s; s.proven.Load() != nil {
			t.addOwner(*s.proven.Load(), gateway)
		}
	}
	return t, nil
}

func (t *Tokens) addOwner(digest [sha256.Size]byte, gateway string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !slices.Contains(t.owners[digest], gateway) {
		t.owners[digest] = append(t.owners[digest], gateway)
	}
}

// Owner returns the first gateway that a token has proven right for, or "".
func (t *Tokens) Owner(token string) string {
	digest := sha256.Sum256([]byte(token))
	t.mu.Lock()
	defer t.mu.Unlock()
	if owners := t.owners[digest]; len(owners) > 0 {
		return owners[0]
	}
	return ""
}

// Check is quick. If it does not know whether this is the gateway's token, only Verify can tell.
func (t *Tokens) Check(gateway, token string) (right, known bool) {
	s := t.sites[gateway]
	if s == nil || token == "" {
		return false, true
	}
	if proven := s.proven.Load(); proven != nil {
		digest := sha256.Sum256([]byte(token))
		if right = subtle.ConstantTimeCompare(proven[:], digest[:]) == 1; right {
			t.addOwner(digest, gateway) // it may have been proven during a reload
		}
		return right, true
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	_, known = t.wrong[t.pair(gateway, token)]
	return false, known
}

// Verify reports whether this is the gateway's token. It may take one slow hash.
func (t *Tokens) Verify(gateway, token string) bool {
	if right, known := t.Check(gateway, token); known {
		return right
	}
	if s := t.sites[gateway]; subtle.ConstantTimeCompare(s.derive([]byte(token)), s.key) == 1 {
		digest := sha256.Sum256([]byte(token))
		s.proven.Store(&digest)
		t.addOwner(digest, gateway)
		return true
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	remember(t.wrong, t.pair(gateway, token), struct{}{})
	return false
}

func (t *Tokens) pair(gateway, token string) uint64 {
	return maphash.Comparable(t.seed, [2]string{gateway, token})
}

// Unproven returns the gateways whose tokens have not been seen yet. It fails if there are more than limit.
func (t *Tokens) Unproven(limit int) (gateways []string, ok bool) {
	for gateway, s := range t.sites {
		if s.proven.Load() == nil {
			if gateways = append(gateways, gateway); len(gateways) > limit {
				return nil, false
			}
		}
	}
	return gateways, true
}

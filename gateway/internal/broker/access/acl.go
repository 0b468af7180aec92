package access

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/tidemark-iot/tidemark/internal/topic"
)

// Right is a set of things that a client may do with a topic.
type Right byte

// The rights. A rule with none denies.
const (
	Read Right = 1 << iota
	Write
)

var rightNames = map[string]Right{"deny": 0, "read": Read, "write": Write, "readwrite": Read | Write}

type rule struct {
	filter string
	rights Right
}

// ACL is an access control file.
type ACL struct {
	users    map[string][]rule // "" holds the rules for anonymous clients
	patterns []rule
}

// LoadACL reads an ACL file.
func LoadACL(file string) (*ACL, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("acl_file: %w; it must be readable by the gateway's user", err)
	}
	acl := &ACL{users: map[string][]rule{}}
	user := ""
	for i, line := range strings.Split(string(text), "\n") {
		var r rule
		switch keyword, rest := cutWord(line); {
		case keyword == "" || keyword[0] == '#':
		case keyword == "user" && rest != "":
			user = rest
		case keyword == "topic":
			r, err = parseRule(rest)
			acl.users[user] = append(acl.users[user], r)
		case keyword == "pattern":
			r, err = parseRule(rest)
			acl.patterns = append(acl.patterns, r)
		default:
			err = errors.New(`a line must be "user NAME", "topic [ACCESS] FILTER" or "pattern [ACCESS] FILTER"`)
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", file, i+1, err)
		}
	}
	return acl, nil
}

func cutWord(text string) (word, rest string) {
	text = strings.TrimSpace(text)
	if i := strings.IndexAny(text, " \t"); i >= 0 {
		return text[:i], strings.TrimSpace(text[i:])
	}
	return text, ""
}

func parseRule(text string) (rule, error) {
	name, filter := cutWord(text)
	if filter == "" {
		name, filter = "readwrite", name
	}
	rights, known := rightNames[name]
	if !known {
		return rule{}, errors.New("the access must be read, write, readwrite or deny")
	}
	return rule{filter, rights}, topic.CheckFilter(filter)
}

// Grant is what one client may do. A nil Grant allows everything.
type Grant struct {
	own, patterns []rule
}

// For works out a client's grant. A nil ACL allows everything.
func (a *ACL) For(user, clientID string) *Grant {
	if a == nil {
		return nil
	}
	g := &Grant{own: a.users[user]}
	if strings.ContainsAny(user, "+#") || strings.ContainsAny(clientID, "+#") {
		return g // such a name would widen a pattern
	}
	names := strings.NewReplacer("%u", user, "%c", clientID)
	for _, p := range a.patterns {
		if user != "" || !strings.Contains(p.filter, "%u") {
			g.patterns = append(g.patterns, rule{names.Replace(p.filter), p.rights})
		}
	}
	return g
}

// Allows decides as Mosquitto does: a user's own rules come before the patterns,
// and within each a denial wins.
func (g *Grant) Allows(right Right, name string) bool {
	if g == nil {
		return true
	}
	if allowed, decided := decide(g.own, right, name); decided {
		return allowed
	}
	allowed, _ := decide(g.patterns, right, name)
	return allowed
}

func decide(rules []rule, right Right, name string) (allowed, decided bool) {
	for _, r := range rules {
		if topic.Match(r.filter, name) {
			if r.rights == 0 {
				return false, true
			}
			allowed = allowed || r.rights&right != 0
		}
	}
	return allowed, allowed
}

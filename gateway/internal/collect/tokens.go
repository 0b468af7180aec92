package collect

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/tidemark-iot/tidemark/gateway/internal/status"
	"github.com/tidemark-iot/tidemark/internal/plaintext"
)

const (
	// gatewayHeader names the gateway of a request that has no records, as `check` sends.
	gatewayHeader = "Tidemark-Gateway"
	// maxTried is how many lines of tokens_file are tried for a request that names no gateway at all.
	maxTried   = 16
	maxDenials = 8
	maxShownID = 80
)

var errUnchecked = errors.New("the token cannot be checked without a gateway id; send a record, or the header " + gatewayHeader)

// sender is who has made a request.
type sender struct {
	address string
	token   string // empty if it may write as any gateway
	owner   string // a gateway that the token has proven right for
}

// stranger reports whether the sender may have no valid token at all.
func (s *sender) stranger() bool { return s.token != "" && s.owner == "" }

// identify goes by the headers, and so may leave a site's token to be checked.
func (p *policy) identify(r *http.Request) (who sender, _ error) {
	header := r.Header.Get("Authorization")
	if p.open() || header == "" && p.anonymous {
		return who, nil
	}
	scheme, token, _ := strings.Cut(header, " ")
	token = strings.TrimSpace(token)
	given := sha256.Sum256([]byte(token))
	switch {
	case token == "" || !strings.EqualFold(scheme, "Bearer"):
	case p.token != nil && subtle.ConstantTimeCompare(given[:], p.token[:]) == 1:
		return who, nil
	case p.sites != nil:
		return sender{address: r.RemoteAddr, token: token, owner: p.sites.Owner(token)}, nil
	}
	return who, errToken
}

// admits returns an origin's test of a gateway id, which goes by the tokens in force when it is called.
func (l *listener) admits(who *sender) func(gateway string) bool {
	if who.token == "" {
		return nil
	}
	return func(gateway string) (right bool) {
		if sites := l.policy.Load().sites; sites != nil {
			right, _ = sites.Check(gateway, who.token)
		}
		return right
	}
}

// verify fails with a denial unless the sender has the gateway's token. It waits in the queue of claim.
func (l *listener) verify(ctx context.Context, who *sender, gateway, claim string) error {
	sites := l.policy.Load().sites
	if sites == nil { // since a reload
		return errToken
	}
	right, known := sites.Check(gateway, who.token)
	if !known {
		if err := l.turns.do(ctx, who.address, claim, func() { right = sites.Verify(gateway, who.token) }); err != nil {
			return err
		}
	}
	if who.owner = sites.Owner(who.token); !right {
		return denial{who.owner, gateway}
	}
	if !known && who.owner != gateway {
		l.Logger.Warn("two gateways have the same token, so each can write as the other; give each its own", "gateway", gateway, "other", who.owner)
	}
	return nil
}

// introduce checks a stranger's token against the gateway of the first record. If the body could
// not be read, unread says why. Until the token passes, the body takes nothing that others need.
func (l *listener) introduce(ctx context.Context, r *http.Request, who *sender, body []byte, unread error) error {
	if unread == nil && len(body) > 0 {
		if err := l.turns.do(ctx, who.address, "\x00decode", func() { unread = l.strangers.firstRecord(body, int(l.MaxMessageSize)) }); err != nil {
			return err
		}
	}
	if first, ok := errors.AsType[foreignRecord](unread); ok {
		return l.verify(ctx, who, first.gateway, first.gateway)
	}
	if errors.Is(unread, errBusy) || errors.Is(unread, errCutShort) {
		return unread
	}
	// With its own token, a gateway must hear what is wrong with a body, or it could not get past a bad record.
	err := l.verifyUnnamed(ctx, who, r.Header.Get(gatewayHeader))
	if unread != nil && (err == nil || errors.Is(err, errUnchecked)) {
		return unread
	}
	return err
}

// verifyUnnamed is verify for a request with no record to go by. The hint may be empty.
func (l *listener) verifyUnnamed(ctx context.Context, who *sender, hint string) error {
	sites := l.policy.Load().sites
	if hint != "" || sites == nil {
		return l.verify(ctx, who, hint, hint)
	}
	gateways, few := sites.Unproven(maxTried)
	if !few {
		return errUnchecked
	}
	for _, gateway := range gateways {
		if err := l.verify(ctx, who, gateway, ""); !errors.As(err, new(denial)) {
			return err
		}
	}
	if who.owner = sites.Owner(who.token); who.stranger() { // unless another request has just proven it
		return errToken
	}
	return nil
}

// strangers is the memory and the decoder for bodies whose tokens are not yet proven.
type strangers struct {
	memory *bodyMemory

	mu      sync.Mutex
	decoder decoder
}

// firstRecord returns a foreignRecord that names its gateway, why there is none, or nil for a body with no records.
func (s *strangers) firstRecord(body []byte, limit int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.decoder.decode(body, origin{limit: limit, admits: func(string) bool { return false }}); err != nil {
		return undecodable{err}
	}
	return nil
}

// denial is a token that does not admit a gateway. Its owner is empty unless it is known as another's.
type denial struct{ owner, gateway string }

func (d denial) Error() string {
	gateway := plaintext.Clip(d.gateway, maxShownID)
	if d.owner == "" {
		return fmt.Sprintf("the collector's tokens_file does not have this token for gateway %q", gateway)
	}
	return fmt.Sprintf("the token is that of gateway %q, and admits no records of %q", plaintext.Clip(d.owner, maxShownID), gateway)
}

// denials keeps the last few that differ.
type denials struct {
	mu    sync.Mutex
	count uint64
	last  []status.Publisher
}

func (d *denials) add(denied denial) {
	entry := status.Publisher{ClientID: denied.owner, Topic: plaintext.Clip(denied.gateway, maxShownID)}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.count++
	d.last = append(slices.DeleteFunc(d.last, func(p status.Publisher) bool { return p == entry }), entry)
	d.last = d.last[max(len(d.last)-maxDenials, 0):]
}

func (d *denials) report() (count uint64, last []status.Publisher) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.count, slices.Clone(d.last)
}

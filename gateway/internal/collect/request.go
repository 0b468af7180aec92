package collect

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// waitLimit is for memory, and again for the disk. Both fit in a gateway's default timeout.
	waitLimit    = 12 * time.Second
	blockedCheck = 250 * time.Millisecond
	retryAfter   = "2" // seconds
	product      = "tidemark"
)

var (
	errBusy     = errors.New("the collector is overloaded or stopping")
	errToken    = errors.New("the token is missing or wrong")
	errMethod   = errors.New("this is a Tidemark collector; POST records to it")
	errEncoding = errors.New("the Content-Encoding must be gzip or zstd, or absent")
	errCutShort = errors.New("the body did not arrive in full")
)

// ServeHTTP answers 200 only once every record of the body is on disk.
func (l *listener) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	control := http.NewResponseController(w)
	// It also covers the server's own reading of a body that was refused.
	_ = control.SetReadDeadline(time.Now().Add(stallLimit))
	var gateway string
	who, err := l.policy.Load().identify(r)
	if err == nil {
		gateway, err = l.receive(r, control, &who)
	}
	_ = control.SetWriteDeadline(time.Now().Add(stallLimit))
	if r.Context().Value(policyKey{}) != l.policy.Load() || who.stranger() {
		w.Header().Set("Connection", "close") // so that new certificates apply to it, and a stranger keeps no place
	}
	w.Header()["Date"] = nil // a gateway may pay for each byte
	if r.UserAgent() == product || err != nil {
		w.Header().Set("Server", product) // it then leaves out the headers that are not read here
	}
	if err != nil {
		l.refuse(w, r, err)
	} else if gateway != "" && l.Answer != nil {
		answer(w, l.Answer(gateway))
	}
}

func answer(w http.ResponseWriter, request []byte) {
	if len(request) > 0 {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Length", strconv.Itoa(len(request)))
		_, _ = w.Write(request) // one that is lost is made again
	}
}

// admit checks a request by its headers, so a sender that asks first is spared the body.
func (l *listener) admit(r *http.Request) error {
	encoding := strings.ToLower(r.Header.Get("Content-Encoding"))
	switch {
	case r.Method != http.MethodPost:
		return errMethod
	case !slices.Contains([]string{"", "identity", "gzip", "x-gzip", "zstd"}, encoding):
		return errEncoding
	case r.ContentLength > int64(l.MaxMessageSize):
		return overLimit(int(l.MaxMessageSize))
	}
	return nil
}

func overLimit(limit int) error {
	return fmt.Errorf("%w: the body is over %d bytes; send smaller batches, or raise max_message_size", errTooLarge, limit)
}

// receipt is closed when a request's records are stored.
type receipt chan struct{}

func (r receipt) Stored(int) { close(r) }

// receive returns the gateway of the records, if they are all of one.
func (l *listener) receive(r *http.Request, control *http.ResponseController, who *sender) (gateway string, _ error) {
	content := body{memory: l.memory}
	if who.stranger() {
		content.memory = l.strangers.memory
	}
	defer content.release()
	err := l.admit(r)
	if err == nil {
		if err = l.Blocked(); err != nil {
			return "", err
		}
		err = content.read(r, control, int(l.MaxMessageSize))
	}
	ctx, cancel := context.WithTimeout(r.Context(), waitLimit)
	defer cancel()
	if who.stranger() {
		err = l.introduce(ctx, r, who, content.data, err)
	} else if named := r.Header.Get(gatewayHeader); err == nil && who.token != "" && named != "" {
		err = l.verify(ctx, who, named, named)
	}
	if err != nil {
		return "", err
	}
	return l.store(ctx, &content, who)
}

// store may fail and yet store some records, which the retry then repeats.
func (l *listener) store(ctx context.Context, content *body, who *sender) (gateway string, _ error) {
	stored, from := make(receipt), origin{limit: int(l.MaxMessageSize), admits: l.admits(who)}
	gateway, err := l.Receiver.take(ctx, content.data, from, stored)
	if foreign, ok := errors.AsType[foreignRecord](err); ok && foreign.after == "" { // two sites may have one token
		if err := l.verify(ctx, who, foreign.gateway, foreign.gateway); err != nil {
			return "", err
		}
		gateway, err = l.Receiver.take(ctx, content.data, from, stored)
	}
	content.release()
	switch foreign, denied := errors.AsType[foreignRecord](err); {
	case denied:
		return "", denial{foreign.after, foreign.gateway}
	case errors.As(err, new(undecodable)):
		return "", err
	case err != nil:
		return "", l.whyStuck()
	}
	l.Receiver.Hurry()
	return gateway, l.await(ctx, stored)
}

func (l *listener) await(ctx context.Context, stored receipt) error {
	ticker := time.NewTicker(blockedCheck)
	defer ticker.Stop()
	for {
		select {
		case <-stored:
			return nil
		case <-ctx.Done():
			return l.whyStuck()
		case <-ticker.C:
			if err := l.Blocked(); err != nil {
				return err
			}
		}
	}
}

func (l *listener) whyStuck() error {
	if err := l.Blocked(); err != nil {
		return err
	}
	return errBusy
}

// refuse picks the status by what a gateway does about it: after 400 and 413 it
// looks for the record at fault, and after the others it only tries again.
func (l *listener) refuse(w http.ResponseWriter, r *http.Request, err error) {
	code, count := http.StatusServiceUnavailable, &l.busy
	denied, isDenial := errors.AsType[denial](err)
	if isDenial {
		l.denials.add(denied)
	}
	switch {
	case denied.owner != "":
		code, count = http.StatusForbidden, &l.forbidden
	case isDenial || errors.Is(err, errToken):
		code, count = http.StatusUnauthorized, &l.failedLogins
		w.Header().Set("WWW-Authenticate", "Bearer")
		w.Header().Set("Connection", "close") // a stranger keeps no place among the connections
	case errors.Is(err, errMethod):
		code, count = http.StatusMethodNotAllowed, nil
		w.Header().Set("Allow", http.MethodPost)
	case errors.Is(err, errUnchecked):
		code, count = http.StatusBadRequest, nil
	case errors.Is(err, errCutShort):
		code, count = http.StatusRequestTimeout, nil
	case errors.Is(err, errEncoding):
		code, count = http.StatusUnsupportedMediaType, &l.malformed
	case errors.Is(err, errTooLarge):
		code, count = http.StatusRequestEntityTooLarge, &l.oversized
	case errors.As(err, new(undecodable)):
		code, count = http.StatusBadRequest, &l.malformed
	default:
		w.Header().Set("Retry-After", retryAfter)
	}
	why := err.Error()
	why = strings.ToValidUTF8(why[:min(len(why), 300)], "") // it may quote the body
	http.Error(w, why, code)
	if count == nil {
		return
	}
	if n, worthLogging := count.Add(); worthLogging {
		l.Logger.Warn("refused a request; its sender still has the records", "from", r.RemoteAddr, "status", code, "why", why, "so_far", n)
	}
}

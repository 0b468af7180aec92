package broker

import (
	"container/list"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tidemark-iot/tidemark/gateway/internal/broker/access"
	"github.com/tidemark-iot/tidemark/internal/mqtt/packet"
	"github.com/tidemark-iot/tidemark/internal/tlsconfig"
)

const (
	defaultMaxMessageSize = 1 << 20
	defaultMaxConnections = 10_000
	publishOverhead       = 8 << 10 // allowed for topic and properties, beyond the largest payload

	// loginGrace is how long a connection that has not logged in is safe from
	// having its place taken when the listener is full.
	loginGrace = time.Second
)

// Endpoint is one address to listen on, and who may use it.
type Endpoint struct {
	Address           string
	TLS               bool
	CertFile, KeyFile string
	ClientCAFile      string // clients must show a certificate that it signed
	PasswordFile      string
	ACLFile           string
	AllowAnonymous    bool
	MaxMessageSize    int // of a payload; 0 for 1 MiB
	MaxConnections    int // 0 for 10,000
}

// policy is the content of an endpoint's files. A part that is not configured is nil.
type policy struct {
	tls       *tls.Config
	passwords *access.Passwords
	acl       *access.ACL
}

// CheckFiles loads an endpoint's files and binds nothing.
func CheckFiles(e Endpoint) error {
	_, err := loadPolicy(e, time.Now)
	return err
}

func loadPolicy(e Endpoint, now func() time.Time) (p *policy, err error) {
	p = &policy{}
	if e.TLS {
		p.tls, err = loadTLS(e, now)
	} else if e.ClientCAFile != "" {
		err = errors.New("client_ca_file needs TLS; listen on an mqtts:// URL")
	}
	if err == nil && e.PasswordFile != "" {
		p.passwords, err = access.LoadPasswords(e.PasswordFile)
	}
	if err == nil && e.ACLFile != "" {
		p.acl, err = access.LoadACL(e.ACLFile)
	}
	return p, err
}

func loadTLS(e Endpoint, now func() time.Time) (*tls.Config, error) {
	cfg, err := tlsconfig.Files{CAFile: e.ClientCAFile, CertFile: e.CertFile, KeyFile: e.KeyFile}.Server(readPEM)
	if err == nil {
		cfg.Time = now
	}
	return cfg, err
}

func readPEM(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if failure, ok := errors.AsType[*os.PathError](err); ok {
		err = fmt.Errorf("%w; check the path, and that Tidemark may read the file", failure.Err)
	}
	return data, err
}

// listener is a bound endpoint and its connections.
type listener struct {
	Endpoint
	socket net.Listener
	policy atomic.Pointer[policy]

	mu        sync.Mutex
	conns     map[*conn]*list.Element // the element is the place in loggingIn, or nil
	loggingIn list.List               // of *conn that have not logged in, oldest first
	closed    bool
}

func listen(e Endpoint, now func() time.Time) (*listener, error) {
	if e.MaxMessageSize <= 0 {
		e.MaxMessageSize = defaultMaxMessageSize
	}
	if e.MaxConnections <= 0 {
		e.MaxConnections = defaultMaxConnections
	}
	p, err := loadPolicy(e, now)
	if err != nil {
		return nil, err
	}
	socket, err := net.Listen("tcp", e.Address)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("cannot listen on %s: the port is in use; stop the other broker (often Mosquitto) or choose another port", e.Address)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return nil, fmt.Errorf("cannot listen on %s: this machine has no such address; 0.0.0.0 means all of them", e.Address)
	case errors.Is(err, syscall.EACCES):
		return nil, fmt.Errorf("cannot listen on %s: permission denied; choose a port above 1023", e.Address)
	case err != nil:
		return nil, fmt.Errorf("cannot listen on %s: %w", e.Address, err)
	}
	l := &listener{Endpoint: e, socket: socket, conns: map[*conn]*list.Element{}}
	l.policy.Store(p)
	return l, nil
}

func (l *listener) maxPacketSize() int {
	return min(l.MaxMessageSize, packet.MaxSize-publishOverhead) + publishOverhead
}

// admit counts a connection in. At the limit it takes the place of one that has
// not logged in, so that idle sockets cannot keep devices out.
func (l *listener) admit(c *conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return false
	}
	if len(l.conns) >= l.MaxConnections {
		first := l.loggingIn.Front()
		if first == nil || c.opened-first.Value.(*conn).opened < loginGrace {
			return false
		}
		idle := l.loggingIn.Remove(first).(*conn)
		delete(l.conns, idle)
		idle.stop(errDisplaced)
	}
	l.conns[c] = l.loggingIn.PushBack(c)
	return true
}

func (l *listener) loggedIn(c *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if place := l.conns[c]; place != nil {
		l.loggingIn.Remove(place)
		l.conns[c] = nil
	}
}

func (l *listener) release(c *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if place := l.conns[c]; place != nil {
		l.loggingIn.Remove(place)
	}
	delete(l.conns, c)
}

func (l *listener) each(do func(*conn)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for c := range l.conns {
		do(c)
	}
}

func (l *listener) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	_ = l.socket.Close()
}

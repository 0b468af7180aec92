package config

import (
	"net/url"
	"strconv"
	"strings"

	"github.com/tidemark-iot/tidemark/internal/topic"
)

const (
	defaultMessageSize = mebibyte
	defaultBatchSize   = 16 * mebibyte  // a request to a collector holds many messages
	maxMessageSize     = 256 * mebibyte // MQTT's own limit
	defaultConnections = 10000
)

// links reads the tables that open connections, and finds clashes between them.
type links struct {
	gateway   string
	listeners map[string]int  // the line of each listener, by endpoint
	sessions  map[session]int // the line of each MQTT client
}

// session is what a broker allows only one connection for.
type session struct{ broker, clientID string }

func defaultListener(role Role) Listen {
	listen := Listen{
		URL:            &url.URL{Scheme: "mqtt", Host: "127.0.0.1:1883"},
		AllowAnonymous: true, MaxMessageSize: defaultMessageSize, MaxConnections: defaultConnections,
	}
	if role == Collector {
		listen.URL, listen.MaxMessageSize = &url.URL{Scheme: "http", Host: "127.0.0.1:9884"}, defaultBatchSize
	}
	return listen
}

func (l links) readListeners(tables []table, role Role) []Listen {
	var listeners []Listen
	for _, t := range tables {
		listen := readListener(t, role)
		endpoint := endpointOf(listen.URL)
		if line, taken := l.listeners[endpoint]; taken && listen.URL.Port() != "0" {
			t.fail("url", "the listener on line %d has this address too; use another port", line)
		}
		l.listeners[endpoint] = t.line("url")
		listeners = append(listeners, listen)
	}
	return listeners
}

func readListener(t table, role Role) Listen {
	u := listenerURL(t, role)
	size := defaultMessageSize
	if isMQTT(u) {
		t.forbid("is for a collector's HTTP listener; use password_file for MQTT", "token", "token_file", "tokens_file")
	} else {
		t.forbid("is for an MQTT listener; use token or client_ca_file for HTTP", "password_file", "acl_file", "on_denied")
		size = defaultBatchSize
	}
	listen := Listen{
		URL:            u,
		TLS:            t.tlsFiles("client_ca_file", u.Scheme),
		PasswordFile:   t.path("password_file", ""),
		ACLFile:        t.path("acl_file", ""),
		Token:          t.secret("token"),
		TokensFile:     t.path("tokens_file", ""),
		MaxMessageSize: t.size("max_message_size", size, 1, maxMessageSize),
		MaxConnections: t.integer("max_connections", defaultConnections, 1),
		DropDenied:     t.choice("on_denied", "disconnect", "drop") == "drop",
		LegacyCiphers:  t.flag("legacy_ciphers", false),
	}
	if isSecure(u) {
		t.require("cert_file", `"gateway.crt"`)
	}
	listen.AllowAnonymous = readAnonymous(t, listen)
	return listen
}

func listenerURL(t table, role Role) *url.URL {
	u := t.url(defaultListener(role).URL.String())
	isHTTP := u.Scheme == "http" || u.Scheme == "https"
	switch {
	case u.User != nil:
		t.fail("url", "a listener's URL takes no user or password; use password_file, or token for HTTP")
	case role == Gateway && isHTTP:
		t.fail("url", "only a collector listens with HTTP; use mqtt:// or mqtts://, or run `tidemark collect`")
	case role == Collector && isMQTT(u):
		t.fail("url", "a collector does not listen with MQTT; use http:// or https://, or [[subscribe]] to read from a broker")
	case role == Collector || isHTTP:
		t.checkScheme(u, "http", "https")
	default:
		t.checkScheme(u, mqttSchemes...)
	}
	return u
}

func readAnonymous(t table, listen Listen) bool {
	guarded := listen.PasswordFile != "" || listen.TLS.CAFile != "" || listen.Token != "" || listen.TokensFile != ""
	local := isLoopback(listen.URL.Hostname())
	anonymous := t.flag("allow_anonymous", local && !guarded)
	guard := "tokens_file, token"
	if isMQTT(listen.URL) {
		guard = "password_file"
	}
	switch {
	case anonymous && listen.TokensFile != "":
		t.fail("allow_anonymous", "would let anyone write as any gateway, which tokens_file is there to prevent; remove one of them")
	case guarded || anonymous:
	case local:
		t.fail("allow_anonymous", "is false, and clients have no way to log in; set %s or client_ca_file", guard)
	default:
		t.fail("url", "other machines can reach this listener, and it has no authentication; "+
			"set %s or client_ca_file, or allow_anonymous = true to let anyone in", guard)
	}
	return anonymous
}

func (l links) readSubscriptions(tables []table, role Role) []Subscribe {
	size := defaultMessageSize
	if role == Collector {
		size = defaultBatchSize
	}
	var subscriptions []Subscribe
	for i, t := range tables {
		u := t.url("mqtt://127.0.0.1:1884")
		t.checkScheme(u, mqttSchemes...)
		if u.Hostname() == "" || u.Port() == "0" {
			t.fail("url", `does not say where the broker is; write it as in "mqtt://127.0.0.1:1884"`)
		}
		t.require("topics", `["tele/#"]`)
		name := "subscribe"
		if i > 0 {
			name += "-" + strconv.Itoa(i+1)
		}
		s := Subscribe{
			URL:            u,
			Topics:         t.filters("topics"),
			ClientID:       l.clientID(t, u, name),
			TLS:            t.clientTLS(u.Scheme),
			MaxMessageSize: t.size("max_message_size", size, 1, maxMessageSize),
			MQTT5:          readMQTT5(t),
			Commands:       t.flag("commands", true),
		}
		if s.Username, s.Password = t.credentials(u); s.Username == "" && s.Password != "" {
			t.fail("password", "MQTT sends a password only with a user name; add username")
		}
		if a, b, overlap := topic.Overlap(s.Topics); overlap {
			t.remark("topics", "%q and %q overlap in part, so live messages lose their retain bit, or in MQTT 5 may come twice; use one filter that covers both", a, b)
		}
		subscriptions = append(subscriptions, s)
	}
	return subscriptions
}

func readMQTT5(t table) bool {
	if version := t.values["mqtt_version"]; version == int64(5) || version == 5.0 || version == "5.0" {
		return true
	}
	return t.choice("mqtt_version", "3.1.1", "5") == "5"
}

// clientID reads client_id, and claims it at the broker if the URL is MQTT's.
func (l links) clientID(t table, u *url.URL, name string) string {
	placeholders := strings.NewReplacer("{gateway}", l.gateway, "{name}", name)
	if !isMQTT(u) {
		return placeholders.Replace(t.text("client_id", ""))
	}
	claim := session{endpointOf(u), placeholders.Replace(t.text("client_id", "{gateway}-{name}"))}
	if claim.clientID == "" {
		t.fail("client_id", "is empty; give an id, or remove the line for the default")
	}
	if line, own := l.listeners[claim.broker]; own && u.Port() != "0" {
		t.fail("url", "this is the gateway's own listener (line %d), so readings would go round for ever; give the address of another broker", line)
	}
	if line, taken := l.sessions[claim]; taken {
		t.fail("client_id", "line %d uses the client id %q at this broker too, so each would disconnect the other; give each its own client_id", line, claim.clientID)
	}
	l.sessions[claim] = t.line("client_id")
	return claim.clientID
}

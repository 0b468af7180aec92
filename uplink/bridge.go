package uplink

import (
	"github.com/tidemark-iot/tidemark/internal/mqtt"
	"github.com/tidemark-iot/tidemark/uplink/internal/httppost"
	"github.com/tidemark-iot/tidemark/uplink/internal/link"
	backend "github.com/tidemark-iot/tidemark/uplink/internal/mqtt"
)

// bridged is a Feed of the gateway, which shares an MQTT uplink's connection.
type bridged interface {
	Bridge() mqtt.Bridge
}

// audited is a Feed of the gateway, which takes a collector's requests to resend.
type audited interface {
	// Requested gets any small JSON object that an HTTP server answers with, and so must ignore
	// what it does not know. It must not block, and may keep the bytes.
	Requested(request []byte)
}

// share hands the back ends what the feed has for them.
func (u *Uplink) share(feed Feed) {
	var bridge mqtt.Bridge
	if f, ok := feed.(bridged); ok {
		bridge = f.Bridge()
	}
	var requested func([]byte)
	if f, ok := feed.(audited); ok && (u.cfg.Format == JSON || u.cfg.Format == CBOR) {
		requested = f.Requested
	}
	for _, b := range append([]link.Backend{u.backend}, u.fallbacks...) {
		switch b := b.(type) {
		case *backend.Backend:
			b.Bridge = bridge
		case *httppost.Backend:
			b.Requested = requested
		}
	}
}

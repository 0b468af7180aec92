package dial

import (
	"crypto/x509"
	"strings"
	"testing"
	"time"
)

func TestExplain_GivesTheTimeOnlyIfAsked(t *testing.T) {
	err := x509.CertificateInvalidError{Cert: new(x509.Certificate), Reason: x509.Expired, Detail: "current time is ever changing"}
	now := func() time.Time { return time.Unix(0, 0) }
	if text := Explain("hq", err, now).Text; !strings.Contains(text, "the gateway's time is 1970-01-01T00:00:00Z") {
		t.Errorf("with a clock: %s", text)
	}
	if text := Explain("hq", err, nil).Text; strings.Contains(text, "time is") || !strings.Contains(text, "the gateway's clock") {
		t.Errorf("without one: %s", text)
	}
}

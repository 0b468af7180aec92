package audit

import (
	"math"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
)

// ManifestsBetween lists what the link has passed since the last carry and before an offset, where Manifests
// stops at the first. An uplink that is down still passes what its filter leaves out, and cannot say so.
func ManifestsBetween(log *store.Feed, before event.Offset) (records []event.Record, _ error) {
	l := lister{log: log, audit: log.Audit(), state: Listed, thin: true}
	skipped := l.audit.Skipped
	if len(skipped) == 0 || l.audit.Unlisted == 0 || l.audit.Unlisted >= skipped[len(skipped)-1].Before {
		return nil, nil
	}
	err := l.survey(skipped[len(skipped)-1].Before, before, math.MaxInt)
	ids := newOutside(log.Gateway())
	for _, m := range l.manifests {
		m.Origin = originOf(log, l.audit)
		records = append(records, ids.record(TypeManifest, m.Encode()))
	}
	return records, err
}

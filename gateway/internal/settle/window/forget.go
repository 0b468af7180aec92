package window

import (
	"time"

	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

// Forget drops closed windows that have expired, or that there is no room for.
// It returns false if more remain.
func (s *Set) Forget(age time.Duration) (done bool) {
	if s.kept == 0 {
		return true
	}
	var indexKeys []string
	s.table.Scan(expiryPrefix, "", func(key string, _ []byte) bool {
		if expiry, _ := store.CutNumber(key); time.Duration(expiry) > age && s.kept-int64(len(indexKeys)) <= s.maxKept {
			return false
		}
		indexKeys = append(indexKeys, key)
		return len(indexKeys) < step
	})
	for _, indexKey := range indexKeys {
		_, key := store.CutNumber(indexKey)
		s.table.Delete(expiryPrefix + indexKey)
		s.table.Delete(statePrefix + key)
		s.kept--
		s.noteForgotten(parseID(key))
	}
	return len(indexKeys) < step
}

func (s *Set) forgottenOf(w id) span {
	value := s.table.Get(forgottenPrefix + w.owner())
	if value == nil {
		return span{}
	}
	return readSpan(&varint.Reader{Rest: value})
}

func (s *Set) noteForgotten(w id) {
	known := s.forgottenOf(w)
	if known == (span{}) {
		if s.owners >= s.maxKept/2 {
			s.forgotten = s.forgotten.join(w.span)
			return
		}
		s.owners++
	}
	var value varint.Writer
	known.join(w.span).write(&value)
	s.table.Set(forgottenPrefix+w.owner(), value)
}

// mayBeForgotten reports whether starting a window afresh could send a second,
// smaller revision 1 for it.
func (s *Set) mayBeForgotten(w id) bool {
	if w.end > s.closedThrough {
		return false
	}
	return s.forgotten.covers(w.span) || s.forgottenOf(w).covers(w.span)
}

func (s span) covers(inner span) bool {
	return s != span{} && s.start <= inner.start && inner.end <= s.end
}

// Pass moves the line between open and closed windows, while replaying a log.
func (s *Set) Pass(watermark time.Time) { s.closedThrough = millisOf(watermark) }

// ForgetBefore treats every closed window that ended by a time, and is not kept, as forgotten.
func (s *Set) ForgetBefore(t time.Time) { s.forgotten = s.forgotten.join(span{1, millisOf(t)}) }

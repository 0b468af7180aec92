package settle

import "time"

// The tests are outside the package, as they read configurations, and config imports it.

const MaxIDs = idPages * idsPerPage

func (s *Settler) KnownIDs() int { return len(s.ids.seenAt) }

func (s *Settler) Age() time.Duration { return s.age }

func (s *Settler) JustAnnounced() { s.announcedAt = s.age }

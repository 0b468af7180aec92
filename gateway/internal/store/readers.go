package store

import (
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
	"github.com/tidemark-iot/tidemark/internal/throttle"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

var errUnwritable = errors.New("the buffer cannot be written at present; see `tidemark status`")

// SetRoutes replaces the routes, as a restart would. It is for the writer, between batches.
// The feeds of routes that change or go must be out of use; the others go on.
func (s *Store) SetRoutes(routes []Route) error {
	if s.Uncommitted() {
		return errUnwritable
	}
	s.mu.Lock()
	var saved []savedReader
	for _, r := range s.readers {
		saved = append(saved, savedReader{name: r.Name, selection: r.selection(), since: r.since, missed: r.missed, audit: r.audit, progress: r.progress})
	}
	s.mu.Unlock()
	return s.openReaders(routes, saved, s.counted.Offset)
}

// openReaders changes nothing if it fails. saved is nil if the cursors were lost.
func (s *Store) openReaders(routes []Route, saved []savedReader, validAt buffer.Offset) error {
	if len(routes) == 0 {
		routes = []Route{unrouted(s.options.DropOldest)}
	}
	var readers, added []*reader
	for _, route := range routes {
		r, isNew, err := s.openReader(route, saved, validAt)
		if err != nil {
			return err
		}
		if readers = append(readers, r); isNew && route.Name != "" {
			added = append(added, r)
		}
	}
	gone := slices.DeleteFunc(saved, func(old savedReader) bool {
		return old.name == "" || slices.ContainsFunc(routes, func(route Route) bool { return route.Name == old.name })
	})
	removed, err := s.unannounced(gone)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, r := range readers {
		if old := s.find(r.Name); old != nil && reflect.DeepEqual(old.Route, r.Route) {
			readers[i] = old
		} else if old != nil {
			r.timeline = old.timeline
		}
	}
	s.readers = readers
	s.resetBatch()
	s.remove(gone, removed, added)
	s.inherit(added)
	return nil
}

func (s *Store) openReader(route Route, saved []savedReader, validAt buffer.Offset) (_ *reader, isNew bool, err error) {
	// A long outage evicts without end.
	r, end := &reader{Route: route, evictionLogs: throttle.Bucket{Burst: 1, Every: 24 * time.Hour}}, s.counted
	var known savedReader
	i := slices.IndexFunc(saved, func(old savedReader) bool { return old.name == route.Name })
	if isNew = i < 0 && saved != nil; isNew {
		r.since = end.Offset
		for _, old := range saved {
			r.missed = max(r.missed, varint.Bit(old.selection == route.selection(), old.Evicted))
		}
	} else if i >= 0 {
		known = saved[i]
		r.since, r.missed = min(known.since, end.Offset), known.missed
	}
	if i >= 0 && known.cursor.Offset <= end.Offset {
		r.progress, r.audit = known.progress, known.audit
	} else if route.StartNow && isNew {
		r.cursor = end
	} else {
		err = r.startAtOldest(s.buf)
	}
	if err == nil && (r.progress != known.progress || known.selection != route.selection() || validAt != end.Offset) {
		err = s.recount(r)
		s.touch()
	}
	r.readAt, r.readSkip = r.cursor, r.skip
	if r.beginAudit(); r.audit.ID != known.audit.ID {
		s.touch()
	}
	return r, isNew, err
}

// touch has the cursors saved soon.
func (s *Store) touch() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dirty = true
}

// reader is find for those who do not hold the lock.
func (s *Store) reader(name string) *reader {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.find(name)
}

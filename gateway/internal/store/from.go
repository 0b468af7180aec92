package store

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/tidemark-iot/tidemark/buffer"
)

// From is where a user wants to start: an offset, or an ingestion time.
type From struct {
	Offset buffer.Offset
	Time   time.Time
}

// ParseFrom reads "start", an offset or an RFC 3339 time.
func ParseFrom(text string) (From, error) {
	if text == "start" {
		return From{}, nil
	}
	if offset, err := strconv.ParseUint(text, 10, 64); err == nil {
		return From{Offset: buffer.Offset(offset)}, nil
	}
	if t, err := time.Parse(time.RFC3339Nano, text); err == nil {
		return From{Time: t}, nil
	}
	return From{}, fmt.Errorf(`%q is not a place in the log; give "start", an offset, or a time such as 2026-03-02T10:00:00Z`, text)
}

// resolve returns the offset of the first record, refused ones included, that
// From asks for. It reads in order, since an unverified clock can go back.
func (s *Store) resolve(ctx context.Context, from From) (buffer.Offset, error) {
	if from.Time.IsZero() {
		return max(from.Offset, 1), nil
	}
	at, err := s.walk(buffer.Position{}, func(st step) bool {
		return ctx.Err() == nil && (st.Entry == nil || st.Entry.At.Before(from.Time))
	})
	if err != nil {
		return 0, err
	}
	found := at.Offset
	err = s.eachRefused(0, found, func(offset buffer.Offset, e *Entry) bool {
		if !e.At.Before(from.Time) {
			found = offset
		}
		return found != offset
	})
	if err == nil {
		err = ctx.Err()
	}
	return max(found, 1), err
}

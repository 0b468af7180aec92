package status

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf16"
	"unicode/utf8"
)

// maxRows bounds a table in the terminal.
const maxRows = 20

// WriteJSON prints the status as one line, in which no name can steer a terminal.
func (s *Status) WriteJSON(w io.Writer) error { return writeJSON(w, s) }

func writeJSON[T *Status | Found](w io.Writer, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	out := make([]byte, 0, len(data)+1)
	for {
		i := bytes.IndexFunc(data, hidden)
		if i < 0 {
			break
		}
		r, width := utf8.DecodeRune(data[i:])
		out, data = append(out, data[:i]...), data[i+width:]
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	_, err = w.Write(append(append(out, data...), '\n'))
	return err
}

// WriteText prints the status for a terminal.
func (s *Status) WriteText(w io.Writer) error {
	out := new(strings.Builder)
	fmt.Fprintln(out, markBackticks(s.Summary))
	for _, warning := range s.Warnings {
		fmt.Fprintf(out, "\n%s %s: %s\n  Fix: %s\n", strings.ToUpper(string(warning.Severity)), warning.Code, markBackticks(warning.Cause), markBackticks(warning.Fix))
	}
	s.writeOverview(out)
	s.writeUplinks(out)
	s.writeData(out)
	s.writeFleet(out)
	s.writeWaiting(out)
	s.writeDevices(out)
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, unmark(out.String())); err != nil {
		return err
	}
	return table.Flush()
}

func (s *Status) writeOverview(out io.Writer) {
	state := "not running"
	if s.Running {
		state = "version " + name(s.Version) + ", up " + roughly(s.Uptime.Duration())
	}
	fmt.Fprintf(out, "\nGateway\t%s, %s\n", name(s.Gateway), state)
	fmt.Fprintf(out, "Buffer\t%s of %s used", size(s.Buffer.UsedBytes), size(s.Buffer.MaxBytes))
	if left := s.Buffer.UntilFull.Duration(); s.Buffer.Full {
		fmt.Fprint(out, ", full")
	} else if s.Buffer.Evicting {
		fmt.Fprint(out, ", evicting, ", holds(s.Buffer.History))
	} else if left > 0 {
		fmt.Fprint(out, ", full in about ", roughly(left))
	}
	fmt.Fprintf(out, "\nReceived\t%s, %s", Count(s.Totals.Messages, "message"), Count(s.Totals.Readings, "reading"))
	for _, other := range []struct {
		count uint64
		what  string
	}{
		{s.Buffer.Inbox, "waiting to be dated"}, {s.Totals.Repeats, "dropped as repeats"}, {s.Totals.Full, "dropped while full (QoS 0)"},
		{s.Totals.Damaged, "damaged before being dated"}, {s.Totals.TooLate, "too late for a window"},
	} {
		if other.count > 0 {
			fmt.Fprintf(out, ", %d %s", other.count, other.what)
		}
	}
	fmt.Fprintln(out)
	if s.Running {
		s.writeRunning(out)
	}
}

func (s *Status) writeRunning(out io.Writer) {
	fmt.Fprintf(out, "Clock\t%s, %s", stamp(s.Time), s.Clock.Quality)
	if s.Clock.ErrorMS > 0 {
		fmt.Fprintf(out, ", within %d ms", s.Clock.ErrorMS)
	}
	if !s.Clock.LastSync.IsZero() {
		fmt.Fprintf(out, ", from %s %s", name(s.Clock.Source), s.ago(s.Clock.LastSync))
	}
	fmt.Fprintln(out)
	if !s.Watermark.IsZero() {
		fmt.Fprintf(out, "Watermark\t%s\n", stamp(s.Watermark))
	}
	if len(s.Listeners) > 0 {
		fmt.Fprintf(out, "Listening\t%s", message(strings.Join(s.Listeners, ", ")))
		if s.Fleet == nil {
			fmt.Fprint(out, ", with ", Count(s.Broker.Connections, "connection"))
		}
		fmt.Fprintln(out)
	}
	for _, sub := range s.Subscriptions {
		fmt.Fprintf(out, "Subscribed\t%s, %s\n", name(sub.URL), upOrDown(sub.Connected))
	}
	for _, u := range s.Uplinks {
		if d := u.Downlink; d != nil {
			fmt.Fprintf(out, "Commands\tfrom %s, %s, %d passed on\n", name(u.Name), upOrDown(d.Subscribed), d.Commands)
		}
	}
}

func (s *Status) writeUplinks(out io.Writer) {
	fmt.Fprintln(out, "\nUPLINK\tSTATE\tACCEPTED\t= DELIVERED\t+ WAITING\t+ EVICTED\t+ REFUSED\t+ DAMAGED\tOLDEST")
	row := func(uplink, state string, b Backlog) {
		oldest := "-"
		if b.Pending > 0 {
			oldest = roughly(b.OldestAge.Duration())
		}
		fmt.Fprintf(out, "%s\t%s\t%d\t  %d\t  %d\t  %d\t  %d\t  %d\t%s\n", uplink, state, b.Accepted, b.Delivered, b.Pending, b.Evicted, b.Refused, b.Damaged, oldest)
	}
	if s.Unrouted != nil {
		row("(none)", "-", *s.Unrouted)
	}
	for _, u := range s.Uplinks {
		row(name(u.Name), u.state(), u.Backlog)
	}
}

func (u *Uplink) state() string {
	switch {
	case u.Unanswered > 0:
		return "no answer for " + roughly(u.Unanswered.Duration())
	case u.DrainedIn > 0:
		return "draining, " + u.left()
	}
	return upOrDown(u.Connected)
}

func writeRest(out io.Writer, rows int) {
	if rows > maxRows {
		fmt.Fprintf(out, "and %d more; see --json or the status page\n", rows-maxRows)
	}
}

func (s *Status) ago(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return roughly(s.Time.Sub(t)) + " ago"
}

func stamp(t time.Time) string {
	if t.IsZero() {
		return "none yet"
	}
	return t.UTC().Format(time.RFC3339)
}

func upOrDown(connected bool) string {
	if connected {
		return "up"
	}
	return "down"
}

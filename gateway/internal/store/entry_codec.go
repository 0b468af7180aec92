package store

import (
	"slices"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

// The positions in these lists are stored.
var (
	types     = []event.Type{event.TypeReading, event.TypeWatermark, event.TypeWindow, event.TypeClock, event.TypeGap, event.TypeCorrection}
	qualities = []event.ClockQuality{"", event.Synced, event.Recovered, event.Estimated, event.Unverified}
)

// namedType stands for a type that is not in the list, whose name starts the body.
const namedType = 127

// encode appends the stored form. Fields that rarely change come together, so
// that they compress to one match.
func (e *Entry) encode(dst []byte) []byte {
	w := varint.Writer(dst)
	kind := slices.Index(types, e.Type)
	if kind < 0 {
		kind = namedType
	}
	w.Uint(uint64(kind))
	w.Text(e.Stream)
	w.Text(e.Gateway)
	w.Bool(e.Copy != nil)
	w.Uint(uint64(max(0, slices.Index(qualities, e.Clock))))
	w.Uint(uint64(e.ClockError.Milliseconds()))
	w.Fixed(uint64(e.At.UnixMilli()))
	if c := e.Copy; c != nil {
		w.Uint(uint64(c.Offset))
		w.Bool(c.Split)
		w.Uint(uint64(c.Index))
		w.Time(c.Processed, varint.Epoch)
		w.Text(c.Only)
	}
	switch e.Type {
	case event.TypeReading:
		e.writeMessage(&w)
	case event.TypeWatermark:
		w.Time(e.Watermark.Time, e.At)
		if w.Bool(e.Watermark.Reset); e.Watermark.Linger > 0 {
			w.Uint(uint64(e.Watermark.Linger.Milliseconds()))
		}
	case event.TypeWindow:
		writeWindow(&w, e.Window)
	case event.TypeClock:
		w.Text(e.Change.Device)
		w.Text(string(e.Change.State))
		w.Int(int64(e.Change.Skew))
		w.Uint(uint64(e.Change.SinceOffset))
	case event.TypeGap:
		writeGap(&w, e.Gap)
	case event.TypeCorrection:
		e.writeCorrection(&w)
	default:
		w.Text(string(e.Type))
		w.Bytes(e.Unknown)
	}
	return w
}

// decode overwrites e, reusing its Copy and its list of readings. Byte fields point into data.
func (e *Entry) decode(data []byte) error {
	if err := e.decodePage(data); err != nil {
		return err
	}
	return e.readRest()
}

// decodePage is decode, but for only the first page of a message's readings.
func (e *Entry) decodePage(data []byte) error {
	r := varint.Reader{Rest: data}
	kind, kept := r.Uint(), e.Copy
	*e = Entry{Stream: r.TextLike(e.Stream), Gateway: r.TextLike(e.Gateway), Parsed: sensor.Parsed{Readings: e.Readings[:0]}}
	isCopy, quality := r.Bool(), r.Uint()
	if kind >= uint64(len(types)) && kind != namedType || quality >= uint64(len(qualities)) {
		return varint.ErrDamaged
	}
	if e.Clock = qualities[quality]; kind != namedType {
		e.Type = types[kind]
	}
	e.ClockError = time.Duration(r.Uint()) * time.Millisecond
	e.At = time.UnixMilli(int64(r.Fixed())).UTC()
	if isCopy {
		if e.Copy = kept; kept == nil {
			e.Copy = new(Copy)
		}
		*e.Copy = Copy{Offset: event.Offset(r.Uint()), Split: r.Bool(), Index: int(r.Uint()), Processed: r.Time(varint.Epoch), Only: r.Text()}
	}
	switch e.Type {
	case event.TypeReading:
		e.readMessage(&r)
	case event.TypeWatermark:
		e.Watermark = &event.Watermark{Time: r.Time(e.At), Reset: r.Bool()}
		if len(r.Rest) > 0 {
			e.Watermark.Linger = time.Duration(r.Uint()) * time.Millisecond
		}
	case event.TypeWindow:
		e.Window = readWindow(&r)
	case event.TypeClock:
		e.Change = &event.ClockChange{
			Device: r.Text(), State: event.ClockState(r.Text()), Skew: time.Duration(r.Int()), SinceOffset: event.Offset(r.Uint()),
		}
	case event.TypeGap:
		gap := readGap(&r)
		e.Gap = &gap
	case event.TypeCorrection:
		e.readCorrection(&r)
	default:
		if e.Type, e.Unknown = event.Type(r.Text()), r.Bytes(); slices.Contains(types, e.Type) {
			return varint.ErrDamaged
		}
	}
	return r.Err
}

func writeWindow(w *varint.Writer, window *event.Window) {
	w.Text(window.Name)
	w.Text(window.Device)
	w.Time(window.Start, varint.Epoch)
	w.Time(window.End, window.Start)
	w.Uint(window.Count)
	w.Uint(window.Revision)
	w.Bool(window.Stats != nil)
	if s := window.Stats; s != nil {
		w.Float(s.Sum)
		w.Float(s.Min)
		w.Float(s.Max)
		w.Float(s.Mean)
	}
}

func readWindow(r *varint.Reader) *event.Window {
	window := &event.Window{Name: r.Text(), Device: r.Text(), Start: r.Time(varint.Epoch)}
	window.End, window.Count, window.Revision = r.Time(window.Start), r.Uint(), r.Uint()
	if r.Bool() {
		window.Stats = &event.Stats{Sum: r.Float(), Min: r.Float(), Max: r.Float(), Mean: r.Float()}
	}
	return window
}

func writeGap(w *varint.Writer, gap *event.Gap) {
	w.Text(string(gap.Reason))
	w.Uint(gap.Count)
	w.Text(gap.Uplink)
	w.Uint(uint64(gap.FirstOffset))
	w.Uint(uint64(gap.LastOffset))
}

func readGap(r *varint.Reader) event.Gap {
	return event.Gap{
		Reason: event.GapReason(r.Text()), Count: r.Uint(), Uplink: r.Text(),
		FirstOffset: event.Offset(r.Uint()), LastOffset: event.Offset(r.Uint()),
	}
}

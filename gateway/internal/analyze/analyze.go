// Package analyze runs a recording through the gateway's settler, and prints
// the records or a report on them.
package analyze

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-iot/tidemark/clock"
	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/analyze/recording"
	"github.com/tidemark-iot/tidemark/gateway/internal/config"
	"github.com/tidemark-iot/tidemark/gateway/internal/sensor"
	"github.com/tidemark-iot/tidemark/gateway/internal/settle"
	"github.com/tidemark-iot/tidemark/gateway/internal/settle/window"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/internal/deviceclock"
)

// Options say what to read and print.
type Options struct {
	Recording recording.Options // less Fields and Note
	Window    time.Duration     // adds a plain count; in whole milliseconds
	JSON      bool              // print the records, and no report
	Limit     int               // lines in each list of the report; zero for the default
	Remarks   io.Writer         // takes notes on how the recording was read; may be nil
	Progress  io.Writer         // a terminal; may be nil
	Size      int64             // of the input in bytes, if it is known
}

const (
	defaultWindow = 10 * time.Second
	defaultLimit  = 20
	// The settlers list the devices that they evict until they are saved.
	rowsPerSave = 1 << 15
)

// analysis is one run. It is the settler's output.
type analysis struct {
	cfg     *config.Config
	scratch *scratch
	settler *settle.Settler
	console *console
	out     *bufio.Writer
	report  *report // nil when the records are printed
	printer printer

	log     entries
	waiting entries

	origin   origin // of the message in hand
	rows     int
	last     clock.Date // the previous arrival
	disorder disorder
	own      ownRecords

	readings []sensor.Reading
}

// Run reads the recording to its end. Its memory does not grow with the recording.
func Run(ctx context.Context, cfg *config.Config, input io.Reader, options Options, out io.Writer) (err error) {
	a := newAnalysis(cfg, options, out)
	defer func() {
		a.console.clear()
		a.log.close()
		a.waiting.close()
		if a.report != nil {
			a.report.close()
		}
		err = errors.Join(err, a.scratch.close())
	}()
	options.Recording.Fields, options.Recording.Note = fieldsOf(a.cfg.Windows), a.console.note
	err = recording.Read(a.console.counting(input), options.Recording, func(row *recording.Row) error {
		return cmp.Or(a.take(row), ctx.Err())
	})
	if err == nil {
		err = a.finish(ctx)
	}
	if options.JSON && ctx.Err() == nil { // also those before a row that cannot be read
		err = cmp.Or(err, a.printer.print(ctx, &a.log, a.out))
	}
	return cmp.Or(err, ctx.Err(), a.out.Flush())
}

func newAnalysis(base *config.Config, options Options, out io.Writer) *analysis {
	cfg := *base
	if size := options.Window; size > 0 || len(cfg.Windows) == 0 && !options.JSON {
		cfg.Windows = append(slices.Clone(cfg.Windows), plainCount(cmp.Or(size, defaultWindow), cfg.Windows))
	}
	a := &analysis{
		cfg: &cfg, scratch: newScratch(), printer: printer{digest: sha256.New()}, out: bufio.NewWriterSize(out, 64<<10),
		console: &console{remarks: cmp.Or(options.Remarks, io.Discard), terminal: options.Progress, size: options.Size},
	}
	settings := a.cfg.Settling()
	settings.Recording = true
	a.settler = settle.New(settings, a.scratch.table, history{&a.log, a.scratch.table})
	a.settler.Resume()
	if !options.JSON {
		a.report = newReport(a.cfg.Settling(), a.settler, cmp.Or(options.Limit, defaultLimit))
	}
	return a
}

func plainCount(size time.Duration, others []window.Spec) window.Spec {
	name := "count"
	for n := 2; slices.ContainsFunc(others, func(other window.Spec) bool { return other.Name == name }); n++ {
		name = fmt.Sprint("count-", n)
	}
	return window.Spec{Name: name, Size: size, Slide: size, AllowedLateness: 24 * time.Hour}
}

// fieldsOf lists the top-level fields that windows look at.
func fieldsOf(specs []window.Spec) (fields []string) {
	for _, spec := range specs {
		fields = append(fields, spec.Field)
		if spec.Where != nil {
			fields = append(fields, spec.Where.Path())
		}
	}
	return slices.DeleteFunc(fields, func(path string) bool { return path == "" || strings.Contains(path, ".") })
}

func (a *analysis) take(row *recording.Row) (err error) {
	a.origin = origin{line: row.Line, processing: row.Processing}
	if row.Record != nil {
		a.origin.gateway = row.Record.Gateway
		err = a.reread(row.Record)
	} else {
		a.readings = append(a.readings[:0], row.Reading)
		message := sensor.Message{Topic: row.Topic, Payload: row.Reading.Payload}
		err = a.settle(&message, sensor.Parsed{Readings: a.readings, Timing: a.cfg.Sources.Match(row.Topic).Timing}, clock.Date{Time: row.Ingest, Quality: clock.Synced})
	}
	a.rows++
	a.console.progress(a.rows)
	if a.rows%rowsPerSave == 0 {
		a.settler.Save()
		if a.report != nil {
			a.report.lateness.tidy()
		}
	}
	return cmp.Or(err, a.check())
}

func (a *analysis) settle(m *sensor.Message, parsed sensor.Parsed, date clock.Date) error {
	a.disorder.check(a.origin, a.last, date, a.console)
	// A running gateway also closes and forgets windows during a silence.
	silence := date.Time.Sub(a.last.Time)
	if a.last.Quality == date.Quality && silence > deviceclock.FlushPause { // and ends its wait for a flush
		between := date
		between.Time = a.last.Time.Add(deviceclock.FlushPause)
		if err := a.tick(between); err != nil {
			return err
		}
	}
	for after := max(a.cfg.Watermark.IdleAfter, time.Minute); a.last.Quality == date.Quality && after > 0 && after < silence; after *= 4 {
		between := date
		between.Time = a.last.Time.Add(after)
		if err := a.tick(between); err != nil {
			return err
		}
	}
	if err := a.tick(date); err != nil {
		return err
	}
	a.last = date
	a.offer(m, parsed, date)
	return a.release()
}

func (a *analysis) tick(date clock.Date) error {
	if err := a.repeat(func() bool { return a.settler.Tick(date, a) || a.settler.Watch(date, a) }); err != nil {
		return err
	}
	return a.release()
}

// repeat does some work until it has no more to do.
func (a *analysis) repeat(step func() (more bool)) error {
	for step() {
		if err := a.check(); err != nil {
			return err
		}
	}
	return nil
}

// check keeps memory within its bound, and returns the first failure.
func (a *analysis) check() error {
	err := cmp.Or(a.scratch.spill(), a.log.err, a.waiting.err)
	if err == nil && a.report != nil {
		err = a.report.err()
	}
	return explainScratch(err)
}

func (a *analysis) finish(ctx context.Context) error {
	a.settler.EndWaits(true)
	if err := a.release(); err != nil {
		return err
	}
	// Only now are all corrections of a gateway's own records known.
	err := a.repeat(func() bool {
		return ctx.Err() == nil && (a.settler.Redate(a) || a.settler.Correct(a) || a.settler.Finish(a))
	})
	if err = cmp.Or(err, a.check(), ctx.Err()); err != nil {
		return err
	}
	a.own.remark(a.console)
	if a.report == nil {
		return nil
	}
	if err := a.report.addFinalTimes(ctx, &a.log); err != nil {
		return err
	}
	a.console.clear()
	return explainScratch(a.report.print(a.out, a.settler.Report(), a.disorder))
}

// Append implements settle.Output.
func (a *analysis) Append(e *store.Entry) event.Offset {
	e.Stream, e.Gateway = stream, cmp.Or(a.origin.gateway, a.cfg.ID)
	offset := event.Offset(a.log.put(e, a.origin))
	if a.report != nil {
		a.report.add(e, offset)
	} else {
		a.printer.note(e, offset, a.origin)
	}
	return offset
}

// NextOffset implements settle.Output.
func (a *analysis) NextOffset() event.Offset { return event.Offset(a.log.count + 1) }

// Repeats implements settle.Output.
func (a *analysis) Repeats(n int) {
	if a.report != nil {
		a.report.repeats += n
	}
}

// Problem implements settle.Output.
func (a *analysis) Problem(device, why string) {
	a.console.note(fmt.Sprintf("line %d: %s: %s", a.origin.line, device, why))
}

// disorder counts the rows that arrived before the row above them.
type disorder struct{ rows, firstLine int }

func (d *disorder) check(row origin, previous, date clock.Date, console *console) {
	// Ingestion times may step back within their bounds, and from a clock that is not verified.
	back := previous.Time.Sub(date.Time)
	allowed, line := previous.Error+date.Error, row.line
	if row.gateway != "" { // a gateway logs a flush when it has ended
		allowed += settle.LongestWait
	}
	if back <= allowed || previous.Quality == clock.Unverified || date.Quality == clock.Unverified {
		return
	}
	if d.rows++; d.rows == 1 {
		d.firstLine = line
		console.note(fmt.Sprintf("line %d: the file is not in arrival order: %s is %s before the row above, so late flags and clock verdicts may be wrong; sort it by ingest_time",
			line, date.Time.Format(time.RFC3339Nano), settle.Roughly(back)))
	}
}

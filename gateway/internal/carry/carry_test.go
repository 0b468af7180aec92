package carry

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/collect"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func reading(gateway string, offset event.Offset, payload string) event.Record {
	at := time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)
	return event.Record{Type: event.TypeReading, Gateway: gateway, ID: event.ID{Stream: "s", Offset: offset}, Reading: event.Reading{
		Device: "m1", Topic: "m1", EventTime: at, CorrectedTime: at, IngestTime: at, Clock: event.Synced, Payload: []byte(payload),
	}}
}

// stepAt is a file with one reading.
func stepAt(gateway string, offset event.Offset) Step {
	return Step{
		Contents: Contents{Gateway: gateway, Uplink: "hq", From: offset, Readings: 1},
		Data:     new(event.BatchEncoder).Append(nil, []event.Record{reading(gateway, offset, "1")}),
	}
}

func write(t *testing.T, dir, gateway string, offsets ...event.Offset) *Folder {
	must(t, os.MkdirAll(dir, 0o777))
	folder := &Folder{Parent: dir}
	for _, offset := range offsets {
		step := stepAt(gateway, offset)
		must(t, folder.Add(step.Contents, step.Data))
	}
	return folder
}

// imported returns each record's gateway and offset, and all that the command said.
func imported(t *testing.T, dir string) (taken []string, said string, err error) {
	found, err := Find(dir)
	must(t, err)
	var out bytes.Buffer
	err = Inbound{Out: &out, Remarks: &out, Take: func(_ context.Context, data []byte) (collect.Imported, error) {
		records, err := event.DecodeBatch(data)
		if err != nil {
			return collect.Imported{Refusal: err.Error()}, nil
		}
		for _, r := range records {
			taken = append(taken, fmt.Sprint(r.Gateway, r.ID.Offset))
		}
		return collect.Imported{New: uint64(len(records))}, nil
	}}.Run(t.Context(), found)
	return taken, fmt.Sprint(&out, err), err
}

func edit(t *testing.T, path string, change func([]byte) []byte) {
	data, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, change(data), 0o600))
}

func TestImport_TakesEachSiteInLogOrderFromAStickAsPeopleLeaveIt(t *testing.T) {
	stick := t.TempDir()
	shouted := write(t, filepath.Join(stick, "week 2", "copy"), "a", 9, 10)
	edited := write(t, filepath.Join(stick, "week 1"), "a", 100, 200)
	write(t, stick, "b", 5)
	write(t, filepath.Join(stick, "$RECYCLE.BIN"), "deleted", 1)
	for _, name := range []string{fileName(1), fileName(2), listName} {
		must(t, os.Rename(filepath.Join(shouted.Path, name), filepath.Join(shouted.Path, strings.ToUpper(name))))
	}
	edit(t, filepath.Join(edited.Path, listName), func(list []byte) []byte {
		return append([]byte("\ufeff"), bytes.ReplaceAll(append(list, '\n'), []byte("\n"), []byte("\r\n"))...)
	})
	must(t, os.Mkdir(filepath.Join(stick, "System Volume Information"), 0))
	for _, name := range []string{"._" + fileName(1), "._" + listName, "00000003.tmp", "photo.jpg"} {
		must(t, os.WriteFile(filepath.Join(edited.Path, name), []byte("\x00\x05\x16\x07"), 0o600))
	}
	taken, said, err := imported(t, stick)
	if want := []string{"a9", "a10", "a100", "a200", "b5"}; !slices.Equal(taken, want) || err != nil {
		t.Errorf("got %v, want %v\n%s", taken, want, said)
	}
}

func TestImport_NoticesDamage(t *testing.T) {
	flip := func(data []byte) []byte { data[len(data)/2] ^= 1; return data }
	lines := func(n, more int) func([]byte) []byte {
		return func(list []byte) []byte { return list[:n*len(list)/3+more] }
	}
	const replay = "`tidemark replay --uplink hq --from %d` on the gateway a,"
	for _, c := range []struct {
		name, file string
		change     func([]byte) []byte // nil removes it
		taken      int
		want       string // empty if nothing is wrong
	}{
		{"flipped", fileName(2), flip, 2, fmt.Sprintf(replay, 20)},
		{"truncated", fileName(2), func(data []byte) []byte { return data[:len(data)-1] }, 2, fmt.Sprintf(replay, 20)},
		{"emptied", fileName(1), func([]byte) []byte { return nil }, 2, fmt.Sprintf(replay, 10)},
		{"the last missing", fileName(3), nil, 2, fmt.Sprintf(replay, 30)},
		{"the list flipped", listName, flip, 3, "tidemark audit"},
		{"the list truncated", listName, lines(1, 0), 3, "tidemark audit"},
		{"the list missing", listName, nil, 3, "tidemark audit"},
		{"interrupted before the last line", listName, lines(2, 0), 3, ""},
		{"interrupted in the last line", listName, lines(2, 30), 3, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			stick := t.TempDir()
			path := filepath.Join(write(t, stick, "a", 10, 20, 30).Path, c.file)
			if c.change == nil {
				must(t, os.Remove(path))
			} else {
				edit(t, path, c.change)
			}
			taken, said, err := imported(t, stick)
			if len(taken) != c.taken || (err == nil) != (c.want == "") || !strings.Contains(said, c.want) || strings.Contains(said, path) == (err == nil) {
				t.Errorf("took %v, and said:\n%s", taken, said)
			}
		})
	}
}

func TestImport_AFileThatIsInNoListChecksItself(t *testing.T) {
	stick := t.TempDir()
	folder := write(t, stick, "a", 10, 20)
	edit(t, filepath.Join(folder.Path, listName), func(list []byte) []byte { return list[:len(list)/2] })
	edit(t, filepath.Join(folder.Path, fileName(2)), func(data []byte) []byte { return data[:len(data)/2] })
	if taken, said, err := imported(t, stick); len(taken) != 1 || err == nil || !strings.Contains(said, "--uplink hq --from 10`") {
		t.Errorf("took %v, and said:\n%s", taken, said)
	}
}

func TestReplayAdvice_CanBePasted(t *testing.T) {
	got := replayAdvice(Contents{Gateway: "a\x1b[2J", Uplink: "bob's; link", From: 7})
	if !strings.Contains(got, `--uplink 'bob'\''s; link' --from 7`) || strings.Contains(got, "\x1b") {
		t.Errorf("got %q", got)
	}
}

func TestFolder_NamesSuitFATAndDiffer(t *testing.T) {
	legal, names := regexp.MustCompile(`^[a-z0-9-]{1,100}$`), map[string]bool{}
	for _, id := range []string{"Barn", "barn", `a:b*c?"<>|\.`, "..", "CON", "Kühlraum", "温室", strings.Repeat("é", 64)} {
		name := folderName(Contents{Gateway: id, From: 1})
		if !legal.MatchString(name) || names[name] {
			t.Errorf("%q gave %q", id, name)
		}
		names[name] = true
	}
}

func TestFolder_AFileThatDoesNotReadBackIsNotKept(t *testing.T) {
	for _, bad := range []string{fileName(2), listName} {
		stick, step := t.TempDir(), stepAt("a", 2)
		folder := write(t, stick, "a", 1)
		folder.readBack = func(path string, from int64) ([]byte, error) {
			data, err := readFromMedium(path, from)
			if filepath.Base(path) == bad {
				clear(data)
			}
			return data, err
		}
		if err := folder.Add(step.Contents, step.Data); !errors.Is(err, errDiffers) {
			t.Errorf("%s: got %v", bad, err)
		}
		if taken, said, err := imported(t, stick); len(taken) != 1 || err != nil {
			t.Errorf("%s: took %v, and said:\n%s", bad, taken, said)
		}
	}
}

func TestPacker_KeepsWithinABatchsLimits(t *testing.T) {
	var records []event.Record
	for i := range event.MaxBatchRecords + 10 {
		records = append(records, reading("a", event.Offset(i), "1"))
	}
	large, huge := `"`+strings.Repeat("x", event.MaxBatchBytes*3/5)+`"`, `"`+strings.Repeat("x", event.MaxBatchBytes)+`"`
	records = append(records, reading("a", 1, large), reading("a", 2, large), reading("a", 3, huge), reading("a", 4, "1"))
	var got, want []byte
	var counts []uint64
	p := packer{emit: func(data []byte, readings uint64) error {
		if counts = append(counts, readings); !event.IsBatch(data) {
			lines, err := gzip.NewReader(bytes.NewReader(data))
			must(t, err)
			text, err := io.ReadAll(lines)
			got = append(got, text...)
			return err
		}
		decoded, err := event.DecodeBatch(data)
		for i := range decoded {
			got = append(decoded[i].AppendJSON(got), '\n')
		}
		return err
	}}
	must(t, p.finish(records))
	for i := range records {
		want = append(records[i].AppendJSON(want), '\n')
	}
	if !bytes.Equal(got, want) || !slices.Equal(counts, []uint64{event.MaxBatchRecords, 11, 1, 1, 1}) {
		t.Errorf("files of %v readings hold %d bytes of JSON, want %d", counts, len(got), len(want))
	}
}

func TestPrepare(t *testing.T) {
	home := t.TempDir()
	in := func(name string) string { return filepath.Join(home, name) }
	must(t, os.Mkdir(in("data"), 0o700))
	must(t, os.Symlink(in("data"), in("link")))
	must(t, os.WriteFile(in("file"), nil, 0o600))
	for name, want := range map[string]string{"data": "inside", "data/new": "inside", "link/new": "inside", "file": "not a folder", "no/such": "mount the stick"} {
		if _, err := Prepare(in(name), in("data")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
	if remark, err := Prepare(in("new"), in("data")); err != nil || remark == "" {
		t.Errorf("a new folder beside the buffer: got %q, %v", remark, err)
	}
	if places := []string{in("new")}; !awaitsMount(in("new"), places) || awaitsMount(in("data"), places) {
		t.Error("only a folder where sticks are mounted should wait for one")
	}
}

func TestOutbound_AnInterruptKeepsTheFilesSoFar(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	stick := t.TempDir()
	err := Outbound{Uplink: "hq", Dir: stick, DataDir: t.TempDir(), Out: io.Discard, Remarks: io.Discard,
		Start: func(_ context.Context, store func(Step) error) (Result, error) {
			must(t, store(stepAt("a", 1)))
			interrupt()
			next := stepAt("a", 2)
			next.Delivered, next.Pending = 1, 6
			return Result{}, store(next)
		},
	}.Run(ctx)
	if !errors.Is(err, errInterrupted) || !strings.Contains(err.Error(), "carried 1 reading ") || !strings.Contains(err.Error(), "6 more stay") {
		t.Errorf("got %v", err)
	}
	if taken, said, err := imported(t, stick); len(taken) != 1 || err != nil {
		t.Errorf("took %v, and said:\n%s", taken, said)
	}
}

func TestProgress(t *testing.T) {
	var log, screen bytes.Buffer
	for _, p := range []*progress{newProgress(&log), {out: &screen, terminal: true}} {
		for done := range uint64(1001) {
			p.show("carrying", done, 1000, "readings")
		}
		p.clear()
	}
	if text := log.String(); strings.Count(text, "\n") != 11 || strings.ContainsAny(text, "\r\x1b") || !strings.HasSuffix(text, "1000 of 1000 readings (100%)\n") {
		t.Errorf("a log got:\n%s", text)
	}
	if text := screen.String(); strings.Contains(text, "\n") || !strings.HasSuffix(text, "(100%)\x1b[K\r\x1b[K") {
		t.Errorf("a terminal got %q", text[len(text)-80:])
	}
}

package carry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/tidemark-iot/tidemark/gateway/internal/collect"
	"github.com/tidemark-iot/tidemark/gateway/internal/status"
)

// Inbound is the import command.
type Inbound struct {
	Out, Remarks io.Writer
	Take         func(ctx context.Context, data []byte) (collect.Imported, error)
}

// tally is what an import has done so far.
type tally struct {
	collect.Imported
	files, refused int
	lost           []Contents // the earliest of each gateway's uplink
}

// Run gives the collector every sound file. It fails if there is any other.
func (in Inbound) Run(ctx context.Context, found Found) error {
	for _, problem := range found.Problems {
		fmt.Fprintln(in.Remarks, problem)
	}
	var t tally
	bar, total := newProgress(in.Remarks), uint64(len(found.Files))
	bar.show("importing", 0, total, "files")
	for i, file := range found.Files {
		problem, err := in.take(ctx, file, &t)
		if err != nil {
			if bar.clear(); ctx.Err() != nil {
				err = errInterrupted
			}
			return fmt.Errorf("%w\nimported %s so far; keep the stick and run `tidemark import` again, which adds nothing twice", err, status.Count(t.New, "new reading"))
		}
		if problem != "" {
			bar.clear()
			fmt.Fprintln(in.Remarks, printable(file.Path), problem)
		}
		bar.show("importing", uint64(i+1), total, "files")
	}
	bar.clear()
	return in.conclude(&t, found)
}

func (in Inbound) take(ctx context.Context, file File, t *tally) (problem string, _ error) {
	data, err := file.Read()
	if err != nil {
		t.lose(file.Contents)
		return err.Error(), nil
	}
	result, err := in.Take(ctx, data)
	t.New, t.Repeats, t.Evicted = t.New+result.New, t.Repeats+result.Repeats, t.Evicted+result.Evicted
	switch {
	case err != nil:
		return "", err
	case result.Refusal != "" && file.Name == "":
		t.lose(file.Contents)
		return "is damaged: " + printable(result.Refusal), nil
	case result.Refusal != "": // it is as it was written, so another copy would fare no better
		t.refused++
		return "is sound, but this collector cannot take it: " + printable(result.Refusal), nil
	}
	t.files++
	return "", nil
}

// lose relies on the files coming in log order.
func (t *tally) lose(c Contents) {
	if !slices.ContainsFunc(t.lost, func(earlier Contents) bool { return earlier.Gateway == c.Gateway && earlier.Uplink == c.Uplink }) {
		t.lost = append(t.lost, c)
	}
}

func (in Inbound) conclude(t *tally, found Found) error {
	summary := fmt.Sprintf("imported %s from %s", status.Count(t.New, "new reading"), status.Count(t.files, "file"))
	if t.Repeats > 0 {
		summary += fmt.Sprintf(", and the collector already had %d", t.Repeats)
	}
	var advice []string
	if failed := len(found.Files) - t.files; failed > 0 {
		advice = append(advice, status.Count(failed, "file")+" could not be imported")
	}
	for _, c := range t.lost {
		advice = append(advice, replayAdvice(c))
	}
	if t.refused > 0 {
		advice = append(advice, "keep the stick, mend what the collector says above, and import it again")
	}
	if len(found.Problems) > 0 {
		advice = append(advice, "the stick may have held more; `tidemark audit` shows what has yet to come")
	}
	if t.Evicted > 0 {
		advice = append(advice, fmt.Sprintf("the collector's buffer was full, and evicted %s that an uplink had yet to send; raise max_size", status.Count(t.Evicted, "reading")))
	}
	if len(advice) == 0 {
		fmt.Fprintf(in.Out, "%s; `tidemark audit` shows whether each site is complete\n", summary)
		return nil
	}
	fmt.Fprintln(in.Out, summary)
	return errors.New(strings.Join(advice, "\n"))
}

func replayAdvice(c Contents) string {
	gateway, from := "its gateway", "start"
	if c.Gateway != "" {
		gateway = "the gateway " + printable(c.Gateway)
	}
	if c.From > 0 {
		from = strconv.FormatUint(uint64(c.From), 10)
	}
	return fmt.Sprintf("to make up for that, run `tidemark replay --uplink %s --from %s` on %s, and then carry again or wait for its link",
		shellWord(cmp.Or(c.Uplink, "NAME")), from, gateway)
}

var plainWord = regexp.MustCompile(`^[\w.-]+$`)

func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(printable(text), "'", `'\''`) + "'"
}

// printable keeps a name from a stick from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

package carry

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/term"
)

// progress shows how far a command has come: on a terminal in one line that it rewrites,
// and elsewhere, as in a log, in a line for each tenth.
type progress struct {
	out      io.Writer
	terminal bool
	what     string
	tenths   uint64
	shown    string // on the terminal
}

func newProgress(out io.Writer) *progress {
	file, isFile := out.(*os.File)
	return &progress{out: out, terminal: isFile && term.IsTerminal(int(file.Fd()))}
}

func (p *progress) show(what string, done, total uint64, unit string) {
	if total == 0 {
		return
	}
	line, tenths := fmt.Sprintf("%s: %d of %d %s (%d%%)", what, done, total, unit, 100*done/total), 10*done/total
	switch {
	case p.terminal && line != p.shown:
		fmt.Fprintf(p.out, "\r%s\x1b[K", line)
		p.shown = line
	case !p.terminal && (what != p.what || tenths > p.tenths):
		fmt.Fprintln(p.out, line)
		p.what, p.tenths = what, tenths
	}
}

// clear makes way for other text.
func (p *progress) clear() {
	if p.shown != "" {
		fmt.Fprint(p.out, "\r\x1b[K")
		p.shown = ""
	}
}

package status

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"text/tabwriter"
)

var auditOrder = []AuditState{Missing, Checking, Carried, Lost, "", Complete}

var holeWords = map[AuditState]string{Missing: "did not arrive", Checking: "did not all arrive, or their manifest did not", Carried: "on a stick"}

func (site *Site) auditState() AuditState {
	if site.Audit == nil {
		return ""
	}
	return site.Audit.State
}

// Incomplete counts the gateways of which something is missing, or may be.
func (f *Fleet) Incomplete() int {
	return len(f.where(func(site *Site) bool { return site.Audit != nil && site.Audit.State != Complete }))
}

// WriteAudit prints, for a terminal, how complete each gateway's records are. The worst come first.
func (s *Status) WriteAudit(w io.Writer) error {
	sites := slices.Clone(s.Fleet.Gateways)
	slices.SortStableFunc(sites, func(a, b Site) int {
		return cmp.Compare(slices.Index(auditOrder, a.auditState()), slices.Index(auditOrder, b.auditState()))
	})
	var text bytes.Buffer
	out := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, s.Fleet.auditSummary())
	if len(sites) > 0 {
		fmt.Fprintln(out, "\nGATEWAY\tSTATE\tCOMPLETE UP TO\tLAST CONTACT")
	}
	for _, site := range sites {
		until := "-"
		if site.Audit != nil && !site.Audit.CompleteUntil.IsZero() {
			until = stamp(site.Audit.CompleteUntil)
		}
		fmt.Fprintf(out, "%s\t%s\t%s\t%s\n", name(site.Gateway), cmp.Or(site.auditState(), "not audited"), until, s.ago(site.LastContact))
	}
	for _, site := range sites {
		if lines := site.auditDetails(); len(lines) > 0 {
			fmt.Fprintf(out, "\n%s:\n", name(site.Gateway))
			for _, line := range lines {
				fmt.Fprintln(out, " ", line)
			}
		}
	}
	if err := out.Flush(); err != nil {
		return err
	}
	_, err := text.WriteTo(w)
	return err
}

func (f *Fleet) auditSummary() string {
	audited := len(f.where(func(site *Site) bool { return site.Audit != nil }))
	summary := "Complete: " + Count(audited, "gateway") + "."
	if n := f.Incomplete(); n > 0 {
		summary = fmt.Sprintf("Not complete: %d of %s.", n, Count(audited, "gateway"))
	}
	switch others := len(f.Gateways) - audited; {
	case len(f.Gateways) == 0:
		return "No gateway has sent records yet."
	case audited == 0:
		return "No gateway is audited."
	case others > 0:
		summary += fmt.Sprintf(" Not audited: %d more.", others)
	}
	return summary
}

func (site *Site) auditDetails() (lines []string) {
	a := site.Audit
	switch {
	case site.SharedID:
		return []string{"Two gateways use this id, so their records cannot be checked. Give each its own `id`."}
	case a == nil:
		return []string{`It sends no manifests. For an audit, its uplink needs types = ["all"], and must lead straight here. A collector sends none.`}
	case a.Why != "":
		lines = append(lines, a.Why)
	}
	for _, h := range a.Holes {
		lines = append(lines, fmt.Sprintf("offsets %d to %d, uplink %s: %s", h.FirstOffset, h.LastOffset, name(h.Uplink), holeWords[h.State]))
	}
	if len(a.Holes) > 0 && (a.stuck() || a.State == Carried) {
		first := a.Holes[0]
		lines = append(lines, fmt.Sprintf("If they do not come, run at the site: tidemark replay --uplink %s --from %d", shellWord(first.Uplink), first.FirstOffset))
	}
	if a.Held > 0 {
		lines = append(lines, "Held back meanwhile: "+Count(a.Held, "watermark")+".")
	}
	if announced := site.Missing - min(site.Missing, a.Lost); announced > 0 {
		lines = append(lines, "Announced in gap records, whose `reason` says why: "+Count(announced, "record")+".")
	}
	if waiting := site.Backlog; waiting != nil && waiting.Pending > 0 && site.Time.After(a.CompleteUntil) {
		lines = append(lines, "Waiting at the site for this or another uplink, by its last health: "+Count(waiting.Pending, "reading")+".")
	}
	return lines
}

var plainWord = regexp.MustCompile(`^\w[\w.-]*$`)

// shellWord keeps a name that came from a site out of a command, unless it is safe to paste.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "NAME"
}

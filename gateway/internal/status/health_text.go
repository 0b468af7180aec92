package status

import (
	"cmp"
	"fmt"
	"io"
	"strings"
)

// maxTroubledRows bounds the sites in trouble that the terminal shows.
const maxTroubledRows = 100

func (s *Status) writeFleet(out io.Writer) {
	if s.Fleet == nil {
		return
	}
	sites, troubled := s.Fleet.where(func(*Site) bool { return true }), s.Fleet.troubled()
	fmt.Fprint(out, "\n", Count(len(sites), "gateway"))
	if len(troubled) > 0 {
		fmt.Fprintf(out, ", %d in trouble", len(troubled))
	}
	fmt.Fprintf(out, "; lowest watermark: %s\n", stamp(s.Fleet.Watermark))
	if len(sites) == 0 {
		return
	}
	troubled = troubled[:min(len(troubled), maxTroubledRows)]
	rows := min(len(sites), max(maxRows, len(troubled)))
	fmt.Fprintln(out, "GATEWAY\tLAST CONTACT\tHEALTH\tBACKLOG\tSILENT DEVICES\tAUDIT\tWATERMARK\tRECORDS\tREPEATS\tGAPS\tMISSING")
	for _, site := range sites[:rows] {
		s.writeSiteRow(out, site)
	}
	if rows < len(sites) {
		fmt.Fprintf(out, "and %d more; see --json or the status page\n", len(sites)-rows)
	}
	for _, site := range troubled {
		s.writeTrouble(out, site)
	}
}

func (s *Status) writeSiteRow(out io.Writer, site *Site) {
	id, backlog, silent, audit, missing := name(site.Gateway), "-", "-", "-", site.Missing
	if site.SharedID {
		id += " (shared id)"
	}
	if site.Backlog != nil {
		backlog = fmt.Sprint(site.Backlog.Pending)
	}
	if !site.Heard.IsZero() {
		silent = fmt.Sprint(site.SilentDevices)
	}
	if site.Audit != nil {
		audit, missing = string(site.Audit.State), missing+site.Audit.Missing
	}
	fmt.Fprintf(out, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%d\t%d\t%d\t%d\n", id, s.ago(site.LastContact), site.healthInWords(), backlog, silent, audit,
		stamp(site.Watermark), site.Records, site.Repeats, site.Gaps, missing)
}

func (site *Site) healthInWords() string {
	switch {
	case site.Heard.IsZero():
		return "-"
	case !site.Old:
		return string(site.Level)
	case site.Level == Unknown:
		return "old"
	}
	return "old (" + string(site.Level) + ")"
}

func (s *Status) writeTrouble(out io.Writer, site *Site) {
	fmt.Fprintf(out, "\nSite %s\n", name(site.Gateway))
	if site.Silent {
		fmt.Fprintf(out, "  It has been silent for %s.\n", roughly(s.Time.Sub(site.LastContact)))
	}
	if site.SharedID {
		fmt.Fprintln(out, "  Two gateways seem to use this id.")
	}
	if site.lostLately(s.Time) {
		fmt.Fprintf(out, "  It announced a gap %s.\n", s.ago(site.LastGap))
	}
	if a := site.Audit; a != nil && a.State != Complete {
		fmt.Fprintf(out, "  Audit: %s\n", message(cmp.Or(a.Why, string(a.State))))
	}
	if site.Heard.IsZero() {
		return
	}
	fmt.Fprintf(out, "  Health, %s: %s.\n", s.ago(site.Time), strings.Join(site.facts(), "; "))
	for _, w := range site.Warnings {
		fmt.Fprintf(out, "  %s %s: %s\n    Fix: %s\n", strings.ToUpper(string(w.Severity)), w.Code, markBackticks(w.Cause), markBackticks(w.Fix))
	}
	if site.SilentDevices > 0 {
		fmt.Fprint(out, "  ", Count(site.SilentDevices, "silent device"))
		if names := site.SilentNames; len(names) > 0 {
			fmt.Fprint(out, ": ", markBackticks(strings.Join(names, ", ")), andMore(site.SilentDevices-len(names)+1, "device"))
		}
		fmt.Fprintln(out)
	}
}

func (site *Site) facts() []string {
	facts := []string{site.healthInWords()}
	if b := site.Backlog; b != nil {
		waiting := Count(b.Pending, "reading") + " waiting"
		if b.Pending > 0 {
			waiting += ", for up to " + roughly(b.OldestAge.Duration())
		}
		facts = append(facts, waiting)
	}
	if b := site.Buffer; b != nil {
		facts = append(facts, size(b.UsedBytes)+" of "+size(b.MaxBytes)+" used")
	}
	if c := site.Clock; c != nil {
		facts = append(facts, "clock "+c.Quality)
	}
	return facts
}

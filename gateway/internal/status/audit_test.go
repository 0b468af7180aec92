package status

import (
	"strings"
	"testing"
	"time"
)

func audited(id string, a Audit) Site {
	site := reporting(id)
	a.Explain()
	site.Audit = &a
	return site
}

func init() {
	add := func(name string, a Audit, codes, summary string) {
		c := cases[0]
		c.name, c.change, c.codes, c.summary = name, fleetOf(audited("a", Audit{State: Complete}), audited("b", a)), codes, summary
		cases = append(cases, c)
	}
	add("a hole in repair", Audit{State: Missing, Missing: 900, Age: 20}, "records_missing:notice", "Data is safe:")
	add("a hole that stays", Audit{State: Missing, Missing: 900, Unanswered: 60}, "records_missing:warning", "lacks 900 records from b")
	add("a manifest that is a moment late", Audit{State: Checking}, "", "Data is safe:")
	add("a manifest that does not come", Audit{State: Checking, Unanswered: 60}, "records_missing:warning", "may lack records from b")
	add("lost for good", Audit{State: Lost, Lost: 3}, "records_lost:warning", "Data was lost: the way here has lost 3 records from b")
	add("a stick", Audit{State: Carried, Carried: 70, Age: In(day)}, "records_carried:notice", "Data is safe:")
	add("a stick that is overdue", Audit{State: Carried, Carried: 70, Age: In(14 * day)}, "records_carried:warning", "70 readings from b")
}

func TestWriteAudit_PutsTheWorstFirstAndSaysWhy(t *testing.T) {
	s := withWarnings(fleetOf(
		audited("a", Audit{State: Complete, CompleteUntil: noon.Add(-time.Minute)}), reporting("old"),
		audited("stick", Audit{State: Carried, Carried: 70, Holes: []Hole{{Uplink: "hq", FirstOffset: 5, LastOffset: 80, State: Carried}}}),
		audited("z\x1b[2J", Audit{State: Missing, Missing: 900, Held: 2, Unanswered: 600, Holes: []Hole{{Uplink: "u\x1b", FirstOffset: 7, LastOffset: 906, State: Missing}}}),
	))
	var out strings.Builder
	if err := s.WriteAudit(&out); err != nil {
		t.Fatal(err)
	}
	rest := out.String()
	for _, want := range []string{
		"Not complete: 2 of 3 gateways. Not audited: 1 more.", "missing", "carried", "not audited", "complete", "2026-03-02T11:59:00Z",
		"900 records went missing on the way. The gateway has not answered for 10 min.", "offsets 7 to 906", "--uplink NAME --from 7", "2 watermarks",
		"on their way: 70 readings", "--uplink hq --from 5", `types = ["all"]`,
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, want); !found || strings.Contains(out.String(), "\x1b") {
			t.Fatalf("want %q in its turn, and no control character:\n%s", want, &out)
		}
	}
}

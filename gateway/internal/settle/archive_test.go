package settle_test

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

const idIsTrueTime = "[[source]]\ntopic='#'\nid_field='true'\n"

// archive is the rows of a logger with a right clock, from long ago.
func archive(age, period time.Duration, count int) (rows []sample) {
	for i := range count {
		taken := t0.Add(time.Duration(i)*period - age)
		rows = append(rows, sample{device: "d", taken: taken, shown: taken})
	}
	return rows
}

// overBrokenLink sends so many new rows on each connection, after the last few that got no ack.
func overBrokenLink(rows []sample, each, again int) (sent []sample) {
	at := t0
	for first := 0; first < len(rows); first += each {
		at = at.Add(time.Minute + 15*time.Second)
		for _, row := range rows[max(0, first-again):min(first+each, len(rows))] {
			at = at.Add(time.Millisecond)
			row.arrived = at
			sent = append(sent, row)
		}
	}
	return sent
}

func TestArchive_OverABrokenLinkKeepsItsTimes(t *testing.T) {
	for _, age := range []time.Duration{60 * day, 900 * day} {
		for _, period := range []time.Duration{time.Second, 10 * time.Second} {
			for _, again := range []int{0, 4} {
				for _, order := range []string{"oldest first", "newest first"} {
					t.Run(fmt.Sprintf("%v old, every %v, %d again, %s", age, period, again, order), func(t *testing.T) {
						s, rows := newSite(t, byCorrectedTime), archive(age, period, 200)
						if order == "newest first" {
							slices.Reverse(rows)
						}
						sent := overBrokenLink(rows, 25, again)
						s.play(sent)
						s.want(len(sent), 100, "left alone", outcome.untouched)
					})
				}
			}
		}
	}
}

// Only the ids tell these connections from the wakes of a board that starts at its factory date.
func TestArchive_RepeatsSayNothingOfTheClock(t *testing.T) {
	const each = 25
	for _, age := range []time.Duration{60 * day, 900 * day} {
		rows := archive(age, 40*time.Millisecond, 200)
		singly, inArrays := newSite(t, idIsTrueTime+byCorrectedTime), newSite(t, idIsTrueTime+byCorrectedTime)
		singly.receive(overBrokenLink(rows, each, each)...)
		for first := 0; first < len(rows); first += each {
			inArrays.wait(time.Minute, time.Second)
			inArrays.offer("d", arrayOf(rows[max(0, first-each):first+each]))
		}
		for way, s := range map[string]*site{"singly": singly, "in arrays": inArrays} {
			s.play(nil)
			s.want(len(rows), 100, fmt.Sprintf("left alone, %v old and sent %s", age, way), outcome.untouched)
		}
	}
}

// The repeats must not spoil the dating of a clock that is wrong, either.
func TestArchive_AWrongClockWithRepeatsEndsTrue(t *testing.T) {
	for name, c := range datable {
		for _, pause := range []time.Duration{0, 8 * time.Second} {
			s, rows := newSite(t, idIsTrueTime+byCorrectedTime), flush("d", 360, back, 0, c)
			sent := slices.Concat(rows[:200], rows[150:])
			for i := range sent {
				sent[i].arrived = back.Add(time.Duration(i)*time.Millisecond + time.Duration(min(i/200, 1))*pause)
			}
			s.play(sent)
			s.want(len(rows), 100, fmt.Sprintf("true in the end (%s, a pause of %v)", name, pause), outcome.endsTrue)
		}
	}
}

func TestArchive_ARepeatStartsNoWait(t *testing.T) {
	s := newSite(t, idIsTrueTime)
	for i, row := range overBrokenLink(archive(900*day, 40*time.Millisecond, 200), 25, 25) {
		if s.receive(row); len(s.inbox) > 0 {
			t.Fatalf("message %d waits", i)
		}
	}
}

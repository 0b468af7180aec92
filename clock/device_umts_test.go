package clock

import (
	"encoding/csv"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"
)

// The recordings are by Weiss, Expósito Jiménez and Zeiner (JOANNEUM RESEARCH), CC BY-SA 4.0.
const umtsFolder = "../../shared/data/umts/"

type umtsRow struct {
	event, arrival, sent time.Time
}

// umtsDevices returns the rows of each device of each recording, in order of arrival.
func umtsDevices(t *testing.T) map[string][]umtsRow {
	devices := map[string][]umtsRow{}
	for _, name := range []string{"d1.csv", "d2.csv"} {
		file, err := os.Open(umtsFolder + name)
		if errors.Is(err, fs.ErrNotExist) {
			t.Skip("the UMTS recordings are not here")
		} else if err != nil {
			t.Fatal(err)
		}
		rows, err := csv.NewReader(file).ReadAll()
		file.Close()
		if err != nil {
			t.Fatal(err)
		}
		at := func(text string) time.Time {
			ms, err := strconv.ParseInt(text, 10, 64)
			if err != nil {
				t.Fatal(err)
			}
			return time.UnixMilli(ms)
		}
		for _, row := range rows[1:] {
			devices[name+row[0]] = append(devices[name+row[0]], umtsRow{at(row[2]), at(row[3]), at(row[4])})
		}
	}
	return devices
}

func TestUMTS_AsRecorded(t *testing.T) {
	for _, rows := range umtsDevices(t) {
		var plain, coarse, telling Device
		for _, row := range rows {
			requireUntouched(t, &plain, Observation{Arrival: row.arrival, Time: row.event})
			requireUntouched(t, &coarse, Observation{Arrival: row.arrival, Time: row.event.Truncate(time.Second)})
			requireUntouched(t, &telling, Observation{Arrival: row.arrival, Time: row.event, Sent: row.sent})
		}
	}
}

func TestUMTS_WithFaults(t *testing.T) {
	devices := umtsDevices(t)
	type fault func(truth, start time.Time) time.Time
	shift := func(d time.Duration) fault { return func(truth, _ time.Time) time.Time { return truth.Add(d) } }
	for _, c := range []struct {
		name  string
		fault fault
		state State
	}{
		{"5 s ahead", shift(5 * time.Second), Ahead},
		{"40 s behind", shift(-40 * time.Second), Behind},
		{"zone +5:45", shift(345 * time.Minute), Timezone},
		{"zone -3:30", shift(-210 * time.Minute), Timezone},
		{"reset to 1970 halfway", func(truth, start time.Time) time.Time {
			if since := truth.Sub(start) - 5*time.Minute; since >= 0 {
				return time.Unix(0, 0).Add(since)
			}
			return truth
		}, Unset},
		{"uptime wraps", func(truth, start time.Time) time.Time {
			return uptime(counterWrap - 5*time.Minute)(truth.Sub(start))
		}, Unset},
	} {
		t.Run(c.name, func(t *testing.T) {
			var errs []time.Duration
			inWindow := 0
			for name, rows := range devices {
				var d Device
				changes := 0
				for _, row := range rows {
					shown := c.fault(row.event, rows[0].event)
					v := d.Observe(Observation{Arrival: row.arrival, Time: shown, Unset: shown.Year() < 2001})
					if v.Changed {
						changes++
					}
					if row.arrival.Sub(rows[0].arrival) < 90*time.Second {
						continue
					}
					errs = append(errs, v.Corrected.Sub(row.event).Abs())
					if v.Corrected.Unix()/10 == row.event.Unix()/10 {
						inWindow++
					}
				}
				if d.Verdict().State != c.state || changes < 1 || changes > 2 {
					t.Errorf("%s: %+v after %d changes", name, d.Verdict(), changes)
				}
			}
			slices.Sort(errs)
			share := 100 * float64(inWindow) / float64(len(errs))
			t.Logf("%d devices, %d readings: %.2f%% in their window, error p50 %v, p99 %v", len(devices), len(errs), share, quantile(errs, 0.5), quantile(errs, 0.99))
			if share < 99 || c.state == Timezone && errs[len(errs)-1] != 0 {
				t.Errorf("%.2f%% in their window, worst error %v", share, errs[len(errs)-1])
			}
		})
	}
}

package firmwaresim

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"time"
)

// Reading is the truth about one reading.
type Reading struct {
	Device  string    `json:"device"`
	EventID string    `json:"event_id"` // as in the payload; differs between runs
	Seq     int       `json:"seq"`      // counts the device's readings from 1
	Topic   string    `json:"topic"`
	Time    time.Time `json:"true_time"` // when it was really taken; with a Device.Stamp, the moment that its stamp stands for
	// DeviceTime is what the device's clock said, in the device's zone. It is
	// zero for a bare counter.
	DeviceTime time.Time `json:"device_time,omitzero"`

	Payload      []byte   `json:"payload_base64"`           // of an array, its own element
	Earlier      [][]byte `json:"earlier_base64,omitempty"` // what earlier tries sent, if sent_at made it differ
	Sends        int      `json:"sends"`                    // zero if it never left the device
	Acknowledged bool     `json:"acknowledged"`
}

// Truth is every reading of a run, in order of true time.
type Truth []Reading

// Write writes the truth as JSON Lines.
func (t Truth) Write(w io.Writer) error {
	buffered := bufio.NewWriter(w)
	encoder := json.NewEncoder(buffered)
	for _, reading := range t {
		if err := encoder.Encode(reading); err != nil {
			return err
		}
	}
	return buffered.Flush()
}

// ReadTruth reads what Write wrote.
func ReadTruth(r io.Reader) (Truth, error) {
	var truth Truth
	for decoder := json.NewDecoder(r); ; {
		var reading Reading
		switch err := decoder.Decode(&reading); {
		case err == io.EOF:
			return truth, nil
		case err != nil:
			return nil, fmt.Errorf("reading %d of the truth log: %w", len(truth)+1, err)
		case reading.Time.IsZero():
			return nil, fmt.Errorf("reading %d has no true_time; give the file that `firmware-sim run --truth` wrote", len(truth)+1)
		}
		truth = append(truth, reading)
	}
}

package firmwaresim

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"
)

const (
	maxInFlight = 32
	minRetry    = 50 * time.Millisecond
	maxRetry    = time.Second
)

// firmware is one device's main loop. Times since the start are true time;
// retries and timeouts go by the machine's own clock.
type firmware struct {
	*run
	device  Device
	sensor  *sensor
	sleeper *sleeper // nil if it stays connected

	readings []Reading
	buffer   []message    // the newest len(buffer) readings, which are not yet acknowledged
	inFlight []mqtt.Token // for the oldest in buffer; the readings of an array share one
	nextSend time.Duration

	conn      *connection
	progress  time.Time // when the broker last showed life, or was last given work
	retryAt   time.Time
	backoff   time.Duration
	lastError error
}

func newFirmware(r *run, device Device) *firmware {
	seed := r.scenario.Seed
	return &firmware{run: r, device: device, sensor: newSensor(device, seed, r.options.Start), sleeper: newSleeper(device, seed)}
}

func (f *firmware) loop(ctx context.Context) {
	for f.step(ctx) {
	}
	f.signOff()
}

// step does what is due and waits for more. It returns false when the device is done.
func (f *firmware) step(ctx context.Context) bool {
	elapsed := f.elapsed()
	f.sample(elapsed)
	finished := elapsed >= f.scenario.Duration && len(f.buffer) == 0
	if finished || elapsed >= f.scenario.Duration+f.scenario.Drain || ctx.Err() != nil {
		return false
	}
	switch {
	case f.offline(elapsed):
		f.hangUp()
	case f.asleep(elapsed):
		f.signOff()
	case f.conn == nil:
		f.connect(ctx)
	default:
		f.send(elapsed)
	}
	f.wait(ctx, elapsed)
	return true
}

// signOff ends the connection with a goodbye.
func (f *firmware) signOff() {
	if f.conn != nil {
		f.conn.close()
		_ = f.collectAcks() // any that came just before the end
		f.conn, f.inFlight = nil, nil
	}
}

// sendable counts the buffered readings that do not wait for a later upload.
func (f *firmware) sendable() int {
	if f.sleeper == nil {
		return len(f.buffer)
	}
	return max(0, len(f.buffer)-(len(f.readings)-f.sleeper.cleared))
}

func (f *firmware) asleep(elapsed time.Duration) bool {
	return f.sleeper != nil && (f.sendable() == 0 || elapsed < f.sleeper.joined)
}

func (f *firmware) offline(elapsed time.Duration) bool {
	for _, outage := range f.device.Outages {
		if outage.covers(elapsed) {
			return true
		}
	}
	return false
}

// sample takes the readings that are due. A full buffer loses its oldest.
func (f *firmware) sample(elapsed time.Duration) {
	for f.sensor.due <= elapsed && f.sensor.due < f.scenario.Duration {
		due, busy := f.sensor.due, f.sendable() > 0
		if len(f.buffer) == f.device.Buffer {
			f.release(false)
		}
		reading, m := f.sensor.take()
		f.readings, f.buffer = append(f.readings, reading), append(f.buffer, m)
		last := f.sensor.due >= f.scenario.Duration
		if f.sleeper != nil && (last || reading.Seq%f.device.UploadEvery == 0) {
			f.sleeper.wake(due, reading.Seq, busy)
		}
	}
}

// buffered returns the truth about buffer[i].
func (f *firmware) buffered(i int) *Reading { return &f.readings[len(f.readings)-len(f.buffer)+i] }

// release takes the oldest reading out of the buffer.
func (f *firmware) release(acknowledged bool) {
	f.buffered(0).Acknowledged = acknowledged
	f.buffer = f.buffer[1:]
	if len(f.inFlight) > 0 {
		f.inFlight = f.inFlight[1:]
	}
}

func (f *firmware) connect(ctx context.Context) {
	if time.Now().Before(f.retryAt) {
		return
	}
	var err error
	if f.conn, err = connect(ctx, f.broker, "sim-"+f.device.Name, f.options); err != nil && ctx.Err() == nil {
		f.fail(err)
	}
}

func (f *firmware) send(elapsed time.Duration) {
	if len(f.inFlight) == 0 {
		f.progress = time.Now()
	}
	for f.hasWork() && f.nextSend <= elapsed {
		payload, readings := f.nextMessage()
		token := f.conn.client.Publish(f.device.Topic, byte(*f.device.QoS), false, payload)
		for range readings {
			f.inFlight = append(f.inFlight, token)
		}
		if f.device.FlushRate > 0 {
			f.nextSend = max(f.nextSend, elapsed-tickSlack) + time.Duration(float64(time.Second)/f.device.FlushRate)
		}
		if token.Error() != nil {
			return
		}
	}
}

// nextMessage returns the bytes to publish, and how many readings they hold.
func (f *firmware) nextMessage() (payload []byte, readings int) {
	first := len(f.inFlight)
	if f.device.Format != formatArray {
		return f.noteSend(first), 1
	}
	elements := make([][]byte, min(f.device.UploadEvery, f.sendable()-first))
	for i := range elements {
		elements[i] = f.noteSend(first + i)
	}
	return slices.Concat([]byte("["), bytes.Join(elements, []byte(",")), []byte("]")), len(elements)
}

// noteSend records in the truth that buffer[i] is being sent, and returns its bytes.
func (f *firmware) noteSend(i int) []byte {
	reading, m := f.buffered(i), f.buffer[i]
	if f.device.SentAt {
		if reading.Sends > 0 {
			reading.Earlier = append(reading.Earlier, reading.Payload)
		}
		m.Sent = f.device.timestamp(f.options.Start, f.elapsed(), f.sensor.woke)
		reading.Payload = f.sensor.encode(m)
	}
	reading.Sends++
	return reading.Payload
}

// tickSlack lets a device with a fixed period make up for a timer that fired late.
const tickSlack = 10 * time.Millisecond

func (f *firmware) hasWork() bool {
	return f.conn != nil && len(f.inFlight) < min(f.sendable(), maxInFlight)
}

// wait returns when there may be something to do that was not due at elapsed.
func (f *firmware) wait(ctx context.Context, elapsed time.Duration) {
	var lost <-chan error
	var acknowledged <-chan struct{}
	pause := min(f.nextEvent(elapsed)-f.elapsed(), f.longestSleep)
	switch {
	case f.conn != nil:
		lost = f.conn.lost
	case !f.offline(elapsed) && !f.asleep(elapsed):
		pause = min(pause, time.Until(f.retryAt))
	}
	if len(f.inFlight) > 0 {
		acknowledged = f.inFlight[0].Done()
	}
	select {
	case <-ctx.Done():
	case <-time.After(pause):
	case <-acknowledged:
	case err := <-lost:
		f.fail(err)
	}
	if err := f.collectAcks(); err != nil && ctx.Err() == nil {
		f.fail(err)
	} else if len(f.inFlight) > 0 && time.Since(f.progress) > f.options.Timeout {
		f.fail(errors.New("the broker stopped acknowledging"))
	}
}

func (f *firmware) nextEvent(elapsed time.Duration) time.Duration {
	next := min(f.sensor.due, f.scenario.Duration)
	if elapsed >= f.scenario.Duration {
		if next = f.scenario.Duration; len(f.buffer) > 0 {
			next += f.scenario.Drain
		}
	}
	if f.hasWork() {
		next = min(next, f.nextSend)
	}
	if f.sleeper != nil && f.sleeper.joined > elapsed {
		next = min(next, f.sleeper.joined)
	}
	for _, outage := range f.device.Outages {
		if edge, ok := outage.next(elapsed); ok {
			next = min(next, edge)
		}
	}
	return next
}

// collectAcks releases the readings that the broker has acknowledged. At QoS 0
// a reading is released once written, and is never acknowledged.
func (f *firmware) collectAcks() error {
	for len(f.inFlight) > 0 {
		select {
		case <-f.inFlight[0].Done():
		default:
			return nil
		}
		if err := f.inFlight[0].Error(); err != nil {
			return err
		}
		f.release(*f.device.QoS > 0)
		f.progress, f.backoff = time.Now(), 0
		if f.lastError != nil {
			f.options.Logger.Info("delivering again", "device", f.device.Name)
			f.lastError = nil
		}
	}
	return nil
}

func (f *firmware) fail(err error) {
	f.hangUp()
	if f.lastError == nil {
		f.options.Logger.Warn("cannot deliver; buffering and retrying", "device", f.device.Name, "error", err)
	}
	f.lastError = err
	f.backoff = min(max(2*f.backoff, minRetry), maxRetry)
	f.retryAt = time.Now().Add(f.backoff/2 + rand.N(f.backoff/2))
}

// hangUp drops the connection, so that what is unacknowledged is sent again.
func (f *firmware) hangUp() {
	if f.conn != nil {
		f.conn.drop()
		_ = f.collectAcks() // the rest have failed, as intended
		f.conn, f.inFlight = nil, nil
	}
}

package collect

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/tidemark-iot/tidemark/event"
	"github.com/tidemark-iot/tidemark/gateway/internal/store"
	"github.com/tidemark-iot/tidemark/internal/varint"
)

const (
	gzipMagic = "\x1f\x8b"
	zstdMagic = "\x28\xb5\x2f\xfd"

	maxZstdWindow = 32 << 20
	keptScratch   = 2 << 20
)

var errTooLarge = errors.New("too large")

// decoder turns one message at a time into chunks of records in their stored form.
// So messages are decoded side by side, and weigh in the queue what they will in the log.
type decoder struct {
	chunkSize, maxRecord int

	gzip     gzip.Reader
	zstd     *zstd.Decoder
	expanded bytes.Buffer
	entry    store.Entry
	filling  store.Packed
	admits   func(gateway string) bool
	decoded
}

// decoded is a message's records.
type decoded struct {
	chunks  []store.Packed
	gateway string // of the last record
	mixed   bool   // an earlier one is of another
}

// sender is the one gateway that the records are of, or empty.
func (d decoded) sender() string {
	if d.mixed {
		return ""
	}
	return d.gateway
}

// decode returns all of a message's records or none.
func (d *decoder) decode(data []byte, from origin) (_ decoded, err error) {
	defer d.reset()
	d.admits = from.admits
	if data, err = d.expand(data, from.limit); err != nil {
		return decoded{}, err
	}
	if event.IsBatch(data) {
		err = d.addBatch(data)
	} else {
		err = d.addLines(data)
	}
	if err != nil {
		return decoded{}, err
	}
	d.seal()
	return d.decoded, nil
}

func (d *decoder) reset() {
	d.entry = store.Entry{}
	d.admits, d.decoded, d.filling = nil, decoded{}, d.filling[:0]
	if d.expanded.Cap() > keptScratch {
		d.expanded, d.zstd = bytes.Buffer{}, nil
	}
	if cap(d.filling) > keptScratch {
		d.filling = nil
	}
}

// expand goes by the first bytes, as an MQTT message has no header to say.
func (d *decoder) expand(data []byte, limit int) (_ []byte, err error) {
	var plain io.Reader
	switch {
	case bytes.HasPrefix(data, []byte(gzipMagic)):
		plain, err = &d.gzip, d.gzip.Reset(bytes.NewReader(data))
	case bytes.HasPrefix(data, []byte(zstdMagic)):
		plain, err = d.openZstd(data)
	default:
		return data, nil
	}
	if d.expanded.Reset(); err == nil {
		_, err = d.expanded.ReadFrom(io.LimitReader(plain, int64(limit)+1))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot decompress it: %w", err)
	}
	if d.expanded.Len() > limit {
		return nil, fmt.Errorf("%w: it expands to over %d bytes; send smaller batches, or raise max_message_size", errTooLarge, limit)
	}
	return d.expanded.Bytes(), nil
}

// openZstd starts no goroutine, so the decoder needs no Close.
func (d *decoder) openZstd(data []byte) (_ io.Reader, err error) {
	if d.zstd == nil {
		d.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
	}
	return d.zstd, d.zstd.Reset(bytes.NewReader(data))
}

func (d *decoder) addBatch(data []byte) error {
	records, err := event.DecodeBatch(data)
	for i := 0; i < len(records) && err == nil; i++ {
		err = d.add(&records[i])
	}
	return err
}

func (d *decoder) addLines(data []byte) error {
	var record event.Record
	number := 0
	for line := range bytes.Lines(data) {
		if number++; len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		err := record.UnmarshalJSON(line)
		if err == nil {
			err = d.add(&record)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	return nil
}

func (d *decoder) add(r *event.Record) error {
	if err := d.noteGateway(r); err != nil {
		return err
	}
	d.entry.SetCopyOf(r, varint.Epoch) // the collector dates what is not a reading
	if size := d.filling.Add(&d.entry); size > d.maxRecord {
		return fmt.Errorf("%w: a record takes %d bytes, which is over an eighth of the collector's buffer; raise max_size", errTooLarge, size)
	}
	if len(d.filling) >= d.chunkSize {
		d.seal()
	}
	return nil
}

// foreignRecord is one that its origin does not admit.
type foreignRecord struct {
	gateway string
	after   string // the gateway of the records before it; empty for the first
}

func (foreignRecord) Error() string { return "a record of another gateway" }

func (d *decoder) noteGateway(r *event.Record) error {
	first := len(d.chunks)+len(d.filling) == 0
	if first || r.Gateway != d.gateway {
		if d.admits != nil && (!first || !d.admits(r.Gateway)) {
			return foreignRecord{r.Gateway, d.gateway}
		}
		d.gateway, d.mixed = r.Gateway, !first
	}
	return nil
}

func (d *decoder) seal() {
	if len(d.filling) > 0 {
		d.chunks, d.filling = append(d.chunks, bytes.Clone(d.filling)), d.filling[:0]
	}
}

package format

import (
	"encoding/binary"
	"errors"
	"math"
	"math/big"
	"strconv"

	"github.com/tidemark-iot/tidemark/internal/jsontext"
)

var errCBOR = errors.New("it is not well-formed CBOR")

// The major types of RFC 8949.
const (
	cborUint = iota
	cborNegative
	cborBytes
	cborText
	cborArray
	cborMap
	cborTag
	cborSimple
)

const (
	cborIndefinite = 31
	cborBreak      = 0xff
)

// The tags that change how a value is written.
const (
	tagTextTime     = 0
	tagEpochTime    = 1
	tagBignum       = 2
	tagDecimal      = 4
	tagExtendedTime = 1001 // RFC 9581
)

// LooksLikeCBOR reports whether data starts as an array, a map, a time or the
// self-describing tag. A lone number or string is likelier the start of some other frame.
func LooksLikeCBOR(data []byte) bool {
	return len(data) > 1 && (data[0]>>5 == cborArray || data[0]>>5 == cborMap || data[0] == 0xc0 || data[0] == 0xc1 || data[0] == 0xd9)
}

// CBOR converts a value, or a sequence of arrays and maps, keeping the order of keys.
// Byte strings become base64, keys become text, and a time becomes its text or its seconds.
// Unless whole is set, an array of maps that are not SenML gives an item each.
func CBOR(data []byte, whole bool) ([]Item, error) {
	found := itemsFor(data)
	for d := (cborDecoder{rest: data}); len(d.rest) > 0; {
		d.out, d.stamps = nil, map[int][]byte{}
		if err := d.value(0); err != nil {
			return nil, err
		}
		if len(found.list) > 0 && !jsontext.IsObject(d.out) && !jsontext.IsArray(d.out) {
			return nil, errCBOR
		}
		if err := d.addTo(&found, whole); err != nil {
			return nil, err
		}
	}
	if len(found.list) == 0 {
		return nil, errCBOR
	}
	return found.list, nil
}

// cborDecoder writes JSON as it reads, which a decoder into Go maps cannot do in order or in bounded memory.
type cborDecoder struct {
	rest, out []byte
	stamps    map[int][]byte // the first tagged time that has no name, by where its map or array starts in out
	wasTime   bool           // the last value read was a tagged time
}

func (d *cborDecoder) addTo(found *items, whole bool) error {
	if whole || !IsBatch(d.out) || IsSenML(d.out) {
		if d.wasTime {
			d.stamps[0] = d.out
		}
		return found.add(Item{JSON: d.out, Stamp: d.stamps[0]})
	}
	at := 1
	for _, element := range jsontext.Children(d.out) {
		if err := found.add(Item{JSON: element, Stamp: d.stamps[at]}); err != nil {
			return err
		}
		at += len(element) + 1
	}
	return nil
}

// IsBatch reports whether a JSON value is an array of objects. Its first element that is not null decides.
func IsBatch(value []byte) bool {
	if !jsontext.IsArray(value) {
		return false
	}
	for _, element := range jsontext.Children(value) {
		if !jsontext.IsNull(element) {
			return jsontext.IsObject(element)
		}
	}
	return false
}

type cborHead struct {
	major, info byte
	argument    uint64
}

func (d *cborDecoder) head() (h cborHead, ok bool) {
	if len(d.rest) == 0 {
		return h, false
	}
	h = cborHead{major: d.rest[0] >> 5, info: d.rest[0] & 31}
	d.rest = d.rest[1:]
	if h.info < 24 {
		h.argument = uint64(h.info)
		return h, true
	}
	if h.info == cborIndefinite {
		return h, h.major >= cborBytes && h.major <= cborMap
	}
	size := 1 << (h.info - 24)
	if size > 8 || size > len(d.rest) {
		return h, false
	}
	var wide [8]byte
	copy(wide[8-size:], d.rest)
	h.argument, d.rest = binary.BigEndian.Uint64(wide[:]), d.rest[size:]
	return h, true
}

// more reports whether a container or a chunked string has an item with this index.
func (d *cborDecoder) more(h cborHead, index uint64) bool {
	if h.info != cborIndefinite {
		return index < h.argument
	}
	if len(d.rest) > 0 && d.rest[0] == cborBreak {
		d.rest = d.rest[1:]
		return false
	}
	return true
}

func (d *cborDecoder) value(depth int) (err error) {
	h, ok := d.head()
	if !ok {
		return errCBOR
	}
	if depth >= jsontext.MaxDepth {
		return jsontext.ErrTooDeep
	}
	switch h.major {
	case cborUint:
		d.out = strconv.AppendUint(d.out, h.argument, 10)
	case cborNegative:
		n := new(big.Int).SetUint64(h.argument)
		d.out = n.Not(n).Append(d.out, 10)
	case cborBytes, cborText:
		err = d.text(h)
	case cborArray, cborMap:
		err = d.container(h, depth)
	case cborTag:
		return d.tagged(h.argument, depth)
	case cborSimple:
		d.simple(h)
	}
	d.wasTime = false
	return err
}

func (d *cborDecoder) content(h cborHead) (data []byte, err error) {
	if h.info != cborIndefinite {
		if h.argument > uint64(len(d.rest)) {
			return nil, errCBOR
		}
		data, d.rest = d.rest[:h.argument], d.rest[h.argument:]
		return data, nil
	}
	for d.more(h, 0) {
		next, ok := d.head()
		if !ok || next.major != h.major || next.info == cborIndefinite {
			return nil, errCBOR
		}
		chunk, err := d.content(next)
		if err != nil {
			return nil, err
		}
		data = append(data, chunk...)
	}
	return data, nil
}

func (d *cborDecoder) text(h cborHead) error {
	data, err := d.content(h)
	if h.major == cborBytes {
		d.out = appendBase64(d.out, data)
	} else {
		d.out = jsontext.AppendString(d.out, string(data))
	}
	return err
}

func (d *cborDecoder) container(h cborHead, depth int) error {
	start, brackets := len(d.out), "[]"
	if h.major == cborMap {
		brackets = "{}"
	}
	d.out = append(d.out, brackets[0])
	for i := uint64(0); d.more(h, i); i++ {
		d.out = jsontext.AppendComma(d.out)
		named := h.major == cborMap && len(d.rest) > 0 && d.rest[0]>>5 == cborText
		if h.major == cborMap {
			if err := d.key(depth + 1); err != nil {
				return err
			}
		}
		from := len(d.out)
		if err := d.value(depth + 1); err != nil {
			return err
		}
		if d.wasTime && !named && d.stamps[start] == nil && len(d.stamps) <= MaxReadings {
			d.stamps[start] = append([]byte(nil), d.out[from:]...)
		}
	}
	d.out = append(d.out, brackets[1])
	return nil
}

func (d *cborDecoder) key(depth int) error {
	from := len(d.out)
	if err := d.value(depth); err != nil {
		return err
	}
	key := d.out[from:]
	if jsontext.IsObject(key) || jsontext.IsArray(key) {
		return errors.New("a CBOR map has a key that JSON cannot hold")
	}
	if !jsontext.IsString(key) {
		d.out = jsontext.AppendString(d.out[:from], string(key))
	}
	d.out = append(d.out, ':')
	return nil
}

func (d *cborDecoder) simple(h cborHead) {
	switch h.info {
	case 20, 21:
		d.out = strconv.AppendBool(d.out, h.info == 21)
	case 25:
		d.out = jsontext.AppendFloat(d.out, halfFloat(uint16(h.argument)), 64)
	case 26:
		f := math.Float32frombits(uint32(h.argument))
		bits := 32
		if math.Abs(float64(f)) >= 1<<24 { // the shortest spelling would move an epoch by up to a minute
			bits = 64
		}
		d.out = jsontext.AppendFloat(d.out, float64(f), bits)
	case 27:
		d.out = jsontext.AppendFloat(d.out, math.Float64frombits(h.argument), 64)
	default:
		d.out = append(d.out, "null"...)
	}
}

func halfFloat(bits uint16) float64 {
	exponent, mantissa := int(bits>>10&31), float64(bits&1023)
	f := math.Ldexp(mantissa+1024, exponent-25)
	switch exponent {
	case 0:
		f = math.Ldexp(mantissa, -24)
	case 31:
		f = math.NaN()
	}
	if bits>>15 == 1 {
		return -f
	}
	return f
}

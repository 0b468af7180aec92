package format

import (
	"encoding/base64"
	"fmt"
	"math/big"
	"strconv"

	"github.com/tidemark-iot/tidemark/gateway/internal/payload/timetext"
	"github.com/tidemark-iot/tidemark/internal/jsontext"
)

// maxRespelled bounds the values that a tag rewrites, so that nested tags cost little.
const maxRespelled = 256

// tagged writes a tag's content, as a plain number where the tag makes it one.
func (d *cborDecoder) tagged(tag uint64, depth int) error {
	from := len(d.out)
	if err := d.value(depth + 1); err != nil {
		return err
	}
	d.wasTime = d.wasTime || tag == tagTextTime || tag == tagEpochTime || tag == tagExtendedTime
	content, number := d.out[from:], ""
	switch {
	case len(content) > maxRespelled:
	case tag == tagExtendedTime:
		number = extendedTime(content)
	case tag == tagDecimal:
		number = decimalFraction(content)
	case tag == tagBignum && jsontext.IsString(content):
		if data, err := base64.StdEncoding.DecodeString(string(jsontext.Text(content))); err == nil {
			number = new(big.Int).SetBytes(data).String()
		}
	}
	if jsontext.IsNumber([]byte(number)) {
		d.out = append(d.out[:from], number...)
	}
	return nil
}

func decimalFraction(pair []byte) string {
	return fmt.Sprintf("%se%s", jsontext.Child(pair, "1"), jsontext.Child(pair, "0"))
}

// extendedTime reads key 1 or 4 as seconds, and one of the keys -3 to -18 as a fraction.
func extendedTime(fields []byte) string {
	if scale := jsontext.Child(fields, "-1"); scale != nil && string(scale) != "0" {
		return "" // not UTC
	}
	if pair := jsontext.Child(fields, "4"); pair != nil {
		return decimalFraction(pair)
	}
	seconds, nanos, ok := timetext.Split(jsontext.Child(fields, "1"))
	for digits := 3; ok && digits <= 18; digits += 3 {
		if fraction := jsontext.Child(fields, strconv.Itoa(-digits)); fraction != nil {
			var whole, more int64
			whole, more, ok = timetext.Split(fmt.Appendf(nil, "%se-%d", fraction, digits))
			seconds, nanos = seconds+whole, nanos+more
		}
	}
	if !ok {
		return ""
	}
	return string(newExact(seconds, nanos).appendTo(nil))
}

// exact is a decimal with nine places. Its two parts have the same sign.
type exact struct{ whole, billionths int64 }

func newExact(whole, billionths int64) exact {
	const one = 1_000_000_000
	whole, billionths = whole+billionths/one, billionths%one
	switch {
	case whole > 0 && billionths < 0:
		return exact{whole - 1, billionths + one}
	case whole < 0 && billionths > 0:
		return exact{whole + 1, billionths - one}
	}
	return exact{whole, billionths}
}

func (e exact) appendTo(dst []byte) []byte {
	if e.whole < 0 || e.billionths < 0 {
		dst, e = append(dst, '-'), exact{-e.whole, -e.billionths}
	}
	dst = strconv.AppendInt(dst, e.whole, 10)
	if e.billionths == 0 {
		return dst
	}
	dst = fmt.Appendf(dst, ".%09d", e.billionths)
	for dst[len(dst)-1] == '0' {
		dst = dst[:len(dst)-1]
	}
	return dst
}

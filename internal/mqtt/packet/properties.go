package packet

import (
	"bytes"
	"encoding/binary"
	"time"
	"unicode/utf8"

	v5 "github.com/eclipse/paho.golang/packets"
)

// Paho allocates some 36 times the size of a run of empty user properties.
const maxDecodedProperties = 8 << 10

// cutProperties splits off a property block and checks it for a type of packet.
func cutProperties(data []byte, packet Type) (block, rest []byte, err error) {
	size, n, err := varint(data)
	if err != nil {
		return nil, nil, err
	}
	if n == 0 || size > len(data)-n {
		return nil, nil, errTruncated
	}
	if packet != TypePublish && size > maxDecodedProperties {
		return nil, nil, Errorf(TooLarge, "%d bytes of properties are over the limit of %d", size, maxDecodedProperties)
	}
	block, rest = data[n:n+size], data[n+size:]
	return block, rest, checkProperties(block, packet)
}

func checkProperties(block []byte, packet Type) error {
	var seen uint64
	for len(block) > 0 {
		id := block[0]
		if !v5.ValidateID(byte(packet), id) {
			return Errorf(Malformed, "property %d does not belong in a packet of type %d", id, packet)
		}
		if seen&(1<<id) != 0 && id != v5.PropUser {
			return Errorf(ProtocolError, "property %d is given twice", id)
		}
		seen |= 1 << id
		size, err := propertySize(block)
		if err != nil {
			return err
		}
		if err := checkProperty(id, block[1:size], packet); err != nil {
			return err
		}
		block = block[size:]
	}
	return nil
}

// checkProperty refuses what would make a subscriber drop its own connection.
func checkProperty(id byte, value []byte, packet Type) error {
	switch id {
	case v5.PropTopicAlias:
		return Errorf(BadTopicAlias, "topic aliases are not supported")
	case v5.PropSubscriptionIdentifier:
		if number, _, _ := varint(value); number == 0 || packet != TypeSubscribe {
			return Errorf(ProtocolError, "a subscription identifier is 0 or out of place")
		}
	case v5.PropPayloadFormat, v5.PropRequestProblemInfo, v5.PropRequestResponseInfo:
		if value[0] > 1 {
			return Errorf(ProtocolError, "property %d must be 0 or 1", id)
		}
	case v5.PropResponseTopic:
		return CheckTopic(value[2:])
	case v5.PropContentType, v5.PropReasonString, v5.PropUser:
		for len(value) > 0 {
			var text []byte
			text, value, _ = cutField(value)
			if !validText(text) {
				return Errorf(Malformed, "property %d is not UTF-8 text", id)
			}
		}
	}
	return nil
}

// propertySize measures the first property of a block, identifier included.
func propertySize(block []byte) (int, error) {
	size := 1
	switch id := block[0]; id {
	case v5.PropPayloadFormat, v5.PropRequestProblemInfo, v5.PropRequestResponseInfo:
		size++
	case v5.PropReceiveMaximum, v5.PropTopicAliasMaximum, v5.PropTopicAlias:
		size += 2
	case v5.PropMessageExpiry, v5.PropSessionExpiryInterval, v5.PropWillDelayInterval, v5.PropMaximumPacketSize:
		size += 4
	case v5.PropSubscriptionIdentifier:
		_, n, _ := varint(block[1:])
		if n == 0 {
			return 0, errTruncated
		}
		size += n
	default:
		_, rest, err := cutField(block[1:])
		if err == nil && id == v5.PropUser {
			_, rest, err = cutField(rest)
		}
		return len(block) - len(rest), err
	}
	if size > len(block) {
		return 0, errTruncated
	}
	return size, nil
}

// SplitExpiry copies a checked property block without its message expiry, which
// counts down while the rest is passed on unchanged. The expiry is 0 if absent.
func SplitExpiry(block []byte) (rest []byte, expiry time.Duration) {
	for len(block) > 0 {
		size, _ := propertySize(block)
		if block[0] == v5.PropMessageExpiry {
			expiry = time.Duration(binary.BigEndian.Uint32(block[1:])) * time.Second
		} else {
			rest = append(rest, block[:size]...)
		}
		block = block[size:]
	}
	return rest, expiry
}

func validText(text []byte) bool {
	return utf8.Valid(text) && bytes.IndexByte(text, 0) < 0
}

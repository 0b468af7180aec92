package event

import (
	"errors"
	"slices"
	"strings"

	"github.com/tidemark-iot/tidemark/internal/jsontext"
)

// A record of a type that a later release has added is passed on with its fields as they came.

func (t Type) known() bool {
	return slices.Contains([]Type{TypeReading, TypeWatermark, TypeWindow, TypeClock, TypeGap, TypeCorrection}, t)
}

// ownFields returns an object less the fields that every record has, in any spelling that a later reader would take for one.
func ownFields(object []byte) ([]byte, error) {
	object, err := compact(object)
	if err != nil || !jsontext.IsObject(object) {
		return nil, errors.New("its fields are not a JSON object in UTF-8")
	}
	own := []byte{'{'}
	for key, value := range jsontext.Children(object) {
		switch strings.ToLower(string(jsontext.Unescape(key))) {
		case "type", "id", "gateway", "offset", "processing_time":
		default:
			if len(own) > 1 {
				own = append(own, ',')
			}
			own = append(append(append(append(own, '"'), key...), '"', ':'), value...)
		}
	}
	return append(own, '}'), nil
}

package clock

import (
	"errors"

	"github.com/tidemark-iot/tidemark/clock/internal/timeline"
	"github.com/tidemark-iot/tidemark/internal/codec"
)

const (
	keeperFormat = 1

	maxBoots = 48
	// Messages that wait from an earlier boot are mostly after its last anchor, so few are kept.
	previousBootAnchors = 12
	olderBootAnchors    = 3
)

// forget bounds what is remembered of the boots after the first.
func forget(boots []*boot) []*boot {
	boots = boots[:min(len(boots), maxBoots)]
	keep := previousBootAnchors
	for _, b := range boots[1:] {
		b.trusted = nil
		b.line.Thin(keep)
		if len(b.line.Anchors) > 0 {
			keep = olderBootAnchors
		}
	}
	return boots
}

// Save returns the state for NewKeeper, a few kilobytes at most. Store it with
// or before the stamps that it has to date.
func (k *Keeper) Save() []byte {
	k.mu.Lock()
	defer k.mu.Unlock()
	c := codec.Encoder(nil, keeperFormat)
	boots := k.boots
	codeBoots(&c, &boots)
	return c.Seal(0)
}

func decodeBoots(saved []byte) ([]*boot, error) {
	c := codec.Decoder(saved, keeperFormat)
	var boots []*boot
	codeBoots(&c, &boots)
	if err := c.Finish(); err != nil {
		return nil, err
	}
	for _, b := range boots {
		for i := 1; i < len(b.line.Anchors); i++ {
			if b.line.Anchors[i].Elapsed <= b.line.Anchors[i-1].Elapsed {
				return nil, errors.New("anchors are out of order")
			}
		}
	}
	return boots, nil
}

func codeBoots(c *codec.Codec, boots *[]*boot) {
	codec.Length(c, boots, maxBoots)
	for i := range *boots {
		if c.Decoding {
			(*boots)[i] = new(boot)
		}
		(*boots)[i].code(c)
	}
}

func (b *boot) code(c *codec.Codec) {
	codec.Numbers(c, &b.id)
	codec.Numbers(c, &b.wall, &b.estimate)
	codec.Numbers(c, &b.line.Rate, &b.line.Worst)
	codec.Length(c, &b.line.Anchors, timeline.MaxAnchors)
	for i := range b.line.Anchors {
		a := &b.line.Anchors[i]
		codec.Numbers(c, &a.Elapsed, &a.Offset, &a.Error)
		codec.Flags(c, &a.Step)
	}
	codec.Length(c, &b.trusted, timeline.MaxTrusted)
	for i := range b.trusted {
		t := &b.trusted[i]
		codec.Numbers(c, &t.Device)
		codec.Numbers(c, &t.Elapsed, &t.Offset, &t.Before)
	}
}

package mqtt

import (
	"math"
	"testing"

	"github.com/tidemark-iot/tidemark/internal/mqtt/packet"
)

func TestInFlight_PutsAcksInOrder(t *testing.T) {
	for _, first := range []uint64{0, math.MaxUint16 - 2} {
		acks := inFlight{done: first, sent: first + 4}
		for i, step := range []struct {
			publish uint64
			want    int
		}{{1, 0}, {4, 0} /* never sent */, {2, 0}, {0, 3}, {0, 0} /* again */, {3, 1}} {
			if got, _ := acks.answer(packet.TypePuback, packetID(first+step.publish)); got != step.want {
				t.Errorf("from %d, step %d: %d acknowledged, want %d", first, i, got, step.want)
			}
		}
		if len(acks.early) > 0 {
			t.Errorf("left over: %v", acks.early)
		}
	}
}

func TestInFlight_AnOptionalRequestHoldsUpNoAck(t *testing.T) {
	for before := range 3 {
		var acks inFlight
		var publishes []packet.ID
		for range before {
			publishes = append(publishes, acks.next(nil))
		}
		optional := &request{answer: packet.TypeSuback}
		id := acks.nextOptional(optional)
		for _, publish := range append(publishes, acks.next(nil)) {
			if got, _ := acks.answer(packet.TypePuback, publish); got != 1 {
				t.Errorf("after %d publishes, packet %d: %d acknowledged", before, publish, got)
			}
		}
		for _, want := range []*request{optional, nil} {
			if got, r := acks.answer(packet.TypeSuback, id); got != 0 || r != want {
				t.Errorf("after %d publishes, the late answer gave %d, %v", before, got, r)
			}
		}
	}
}

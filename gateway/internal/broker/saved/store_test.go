package saved

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tidemark-iot/tidemark/gateway/internal/broker/sinktest"
	"github.com/tidemark-iot/tidemark/gateway/internal/pipeline/intake"
)

// refusing is a sink whose Put fails once its context has ended.
type refusing struct{ *sinktest.Sink }

func (r refusing) Put(ctx context.Context, item intake.Item) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return r.Sink.Put(ctx, item)
}

func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func TestStore_TheLastValueWinsInAnyOrderOfPuts(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		sink := refusing{sinktest.New()}
		store := New(sink, 1<<20, nil)
		want := map[string]string{}
		var underWay [][]intake.Change
		for step := 0; step < 40 || len(underWay) > 0; step++ {
			action := random.IntN(5)
			switch {
			case action < 2 && step < 40:
				key, value := fmt.Sprint(random.IntN(3)), fmt.Append(nil, step)
				if want[key] = string(value); random.IntN(3) == 0 {
					value = nil
					delete(want, key)
				}
				if action == 0 {
					store.Set(key, value, Whole)
				} else {
					underWay = append(underWay, store.Append(nil, key, value, Whole))
				}
			case action == 2:
				_ = store.Flush(t.Context())
			case len(underWay) > 0:
				i := random.IntN(len(underWay))
				_ = store.Put([]context.Context{t.Context(), ended()}[action%2], intake.Item{Changes: underWay[i]})
				underWay = slices.Delete(underWay, i, i+1)
			}
		}
		if err := store.Flush(t.Context()); err != nil {
			t.Fatal(err)
		}
		got, size := map[string]string{}, 0
		for _, c := range sink.State().Keys {
			got[c.Key], size = string(c.Value), size+len(c.Key)+len(c.Value)
		}
		if used, _ := store.Usage(); !maps.Equal(got, want) || used != size || len(store.entries) != len(want) {
			t.Fatalf("seed %d: the disk has %v, want %v; %d bytes charged for %d", seed, got, want, used, size)
		}
	}
}

func TestStore_AValueThatDoesNotFitDeletesTheOldOne(t *testing.T) {
	old := intake.Change{Key: "k", Value: []byte("old")}
	sink := sinktest.New(old)
	store := New(sink, 160, []intake.Change{old})
	store.Set("k", make([]byte, 100), Whole/2)
	store.Set("large share", make([]byte, 100), Whole)
	_ = store.Flush(t.Context())
	if keys := sink.State().Keys; len(keys) != 1 || keys[0].Key != "large share" {
		t.Errorf("the disk has %v", keys)
	}
}

func TestStore_ABoundValueIsNeverWrittenAlone(t *testing.T) {
	sink := refusing{sinktest.New()}
	store := New(sink, 160, nil)
	_ = store.Put(ended(), intake.Item{Changes: store.AppendBound(nil, "k", []byte("v"))})
	_ = store.Flush(t.Context())
	if keys := sink.State().Keys; len(keys) != 0 {
		t.Errorf("the disk has %v", keys)
	}
}

package kafka

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net/url"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-iot/tidemark/uplink/internal/link"
)

const oldestMetadata = 4 // the first version that can forbid creating the topic

// countPartitions connects if need be. It fails if the count has changed, so that
// watermarks and readings go by one count for as long as the producer lives.
func (p *producer) countPartitions(ctx context.Context, create bool) error {
	response, err := p.askAnySeed(ctx, create)
	if err != nil {
		return err
	}
	if len(response.Topics) != 1 {
		return kerr.UnknownTopicOrPartition
	}
	partitions := response.Topics[0].Partitions
	if err := kerr.ErrorForCode(response.Topics[0].ErrorCode); err != nil || len(partitions) == 0 {
		return cmp.Or[error](err, kerr.LeaderNotAvailable)
	}
	if p.partitions != 0 && len(partitions) != p.partitions {
		return link.Errorf(link.Unavailable, "topic %s now has %d partitions; connecting again", p.Topic, len(partitions))
	}
	p.partitions, p.counted = len(partitions), time.Now()
	// A client that has produced polls for a missing leader without end, even while idle.
	if p.topicLoaded.Load() && slices.ContainsFunc(partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return p.ErrorCode != 0 }) {
		p.Close()
		return p.countPartitions(ctx, false)
	}
	return nil
}

// askAnySeed asks the seed that last answered, then all in a random order, so that a
// dead one is not always first. A client has one seed, or kgo would connect to each in turn.
func (p *producer) askAnySeed(ctx context.Context, create bool) (response *kmsg.MetadataResponse, err error) {
	if p.client != nil {
		if response, err = p.askSeed(ctx, create); err == nil || ctx.Err() != nil {
			return response, err
		}
	}
	for _, i := range rand.Perm(len(p.Seeds)) {
		p.Close()
		p.seed = link.Address(&url.URL{Host: p.Seeds[i]}, "9092")
		if p.client, err = p.newClient(p.seed); err != nil {
			continue
		}
		if response, err = p.askSeed(ctx, create); err == nil || ctx.Err() != nil {
			break
		}
	}
	return response, err
}

func (p *producer) askSeed(ctx context.Context, create bool) (*kmsg.MetadataResponse, error) {
	request := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &p.Topic}}, AllowAutoTopicCreation: create}
	response, err := request.RequestWith(ctx, p.client.SeedBrokers()[0])
	if err != nil {
		return nil, explainGarbled(p.seed, err)
	}
	if response.Version < oldestMetadata {
		return nil, link.Errorf(link.Unavailable, "%s has no version of Kafka's Metadata request that the gateway speaks; it needs Kafka 1.0 or later", p.seed)
	}
	return response, nil
}

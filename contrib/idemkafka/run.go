package idemkafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgidem/pgidem/idem"
)

const (
	maxDoublings = 5
	// commitWait bounds a commit of offsets, which keeps a rebalance or a shutdown waiting.
	commitWait = 5 * time.Second
)

type partition struct {
	topic  string
	number int32
}

// A setback is the message at which a partition last stopped.
type setback struct {
	offset int64
	delay  time.Duration
}

// A member is one Run: a member of the consumer group.
type member struct {
	*Consumer
	kafka    *kgo.Client
	setbacks map[partition]setback
}

// Run joins the group and consumes until ctx ends, and then leaves it and returns nil. It rides out
// failures of Kafka and Postgres, and returns [idem.ErrClosed] if it finds the client closed.
// Calls at the same time are members of one group, and share its partitions.
func (c *Consumer) Run(ctx context.Context) error {
	kafka, err := kgo.NewClient(c.cfg.kafkaOptions()...)
	if err != nil {
		return fmt.Errorf("idemkafka: %w", err)
	}
	defer kafka.CloseAllowingRebalance()
	m := &member{Consumer: c, kafka: kafka, setbacks: map[partition]setback{}}
	for ctx.Err() == nil {
		lanes := m.poll(ctx)
		m.applyAll(ctx, lanes)
		m.acknowledge(ctx, lanes)
		for _, l := range lanes {
			switch {
			case errors.Is(l.stopped, idem.ErrClosed):
				return l.stopped
			case l.stopped == nil:
				delete(m.setbacks, l.partition)
			case ctx.Err() == nil:
				m.retryLater(ctx, l)
			}
		}
		kafka.AllowRebalance()
	}
	return nil
}

// poll waits for records. Their partitions stay with this member until AllowRebalance.
func (m *member) poll(ctx context.Context) []*lane {
	fetches := m.kafka.PollRecords(ctx, m.cfg.BatchSize)
	if ctx.Err() != nil {
		return nil
	}
	fetches.EachError(func(topic string, number int32, err error) {
		m.cfg.Logger.ErrorContext(ctx, "idemkafka: a fetch failed", "topic", topic, "partition", number, "error", err)
	})
	var lanes []*lane
	byPartition := map[partition]*lane{}
	for record := range fetches.RecordsAll() {
		p := partition{record.Topic, record.Partition}
		if byPartition[p] == nil {
			byPartition[p] = &lane{partition: p}
			lanes = append(lanes, byPartition[p])
		}
		if !record.Attrs.IsControl() {
			byPartition[p].pending = append(byPartition[p].pending, record)
		}
	}
	return lanes
}

// applyAll tries alone each message that has failed before, so that it fails no batch again.
func (m *member) applyAll(ctx context.Context, lanes []*lane) {
	for _, l := range lanes {
		if last, ok := m.setbacks[l.partition]; ok && l.isReady() && l.pending[0].Offset == last.offset {
			m.applyNext(ctx, l, 1)
		}
	}
	m.applyTogether(ctx, lanes)
}

// acknowledge commits the offsets of what is in Postgres, also during a shutdown.
func (m *member) acknowledge(ctx context.Context, lanes []*lane) {
	var done []*kgo.Record
	for _, l := range lanes {
		if l.lastDone != nil {
			done = append(done, l.lastDone)
		}
	}
	if len(done) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), commitWait)
	defer cancel()
	if err := m.kafka.CommitRecords(ctx, done...); err != nil {
		m.cfg.Logger.WarnContext(ctx, "idemkafka: offsets were not committed; messages that come again will be skipped", "error", err)
	}
}

// retryLater rewinds a partition to the message that stopped it, and pauses it while the others go on.
func (m *member) retryLater(ctx context.Context, l *lane) {
	record := l.pending[0]
	delay := m.cfg.RetryDelay
	if last, ok := m.setbacks[l.partition]; ok && last.offset == record.Offset {
		delay = min(2*last.delay, m.cfg.RetryDelay<<maxDoublings)
	}
	m.setbacks[l.partition] = setback{record.Offset, delay}

	level := slog.LevelError
	if errors.Is(l.stopped, idem.ErrInProgress) {
		level = slog.LevelInfo
	}
	m.log(record).Log(ctx, level, "idemkafka: a partition waits at this message", "retry_in", delay, "error", l.stopped)

	paused := map[string][]int32{l.topic: {l.number}}
	m.kafka.PauseFetchPartitions(paused)
	m.kafka.SetOffsets(map[string]map[int32]kgo.EpochOffset{l.topic: {l.number: {Epoch: record.LeaderEpoch, Offset: record.Offset}}})
	time.AfterFunc(delay, func() { m.kafka.ResumeFetchPartitions(paused) })
}

func (c *Consumer) log(record *kgo.Record) *slog.Logger {
	return c.cfg.Logger.With("topic", record.Topic, "partition", record.Partition, "offset", record.Offset, "key", c.key(record))
}

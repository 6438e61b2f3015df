package idemkafka

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgidem/pgidem/idem"
)

// A lane is one partition's share of a poll.
type lane struct {
	partition
	lastDone *kgo.Record   // it and all before it are in Postgres
	pending  []*kgo.Record // those after it
	stopped  error         // why the first of them must wait
}

func (l *lane) isReady() bool { return l.stopped == nil && len(l.pending) > 0 }

// A span is the first n pending records of a lane. If the next one must wait, blocked says why.
type span struct {
	*lane
	n       int
	blocked error
}

func (s *span) records() []*kgo.Record { return s.pending[:s.n] }

// finish moves the lane past the span, which has committed.
func (s *span) finish() {
	if s.n > 0 {
		s.lastDone, s.pending = s.pending[s.n-1], s.pending[s.n:]
	}
	s.stopped = s.blocked
}

// applyTogether applies the lanes in one transaction or, if that fails, each by itself.
func (c *Consumer) applyTogether(ctx context.Context, lanes []*lane) {
	var spans []*span
	for _, l := range lanes {
		if l.isReady() {
			spans = append(spans, &span{lane: l, n: len(l.pending)})
		}
	}
	var err error
	if len(spans) > 1 {
		if err = c.applySpans(ctx, spans...); err == nil {
			return
		}
	}
	for _, s := range spans {
		if isOutage(ctx, err) {
			s.stopped = err
			continue
		}
		c.applyNext(ctx, s.lane, len(s.pending))
		err = s.stopped
	}
}

// applyNext applies a lane's next n records, in halves if they fail together. It stops the lane at
// the first that fails alone.
func (c *Consumer) applyNext(ctx context.Context, l *lane, n int) {
	if !l.isReady() {
		return
	}
	if n == 1 {
		one := span{lane: l, n: 1}
		if l.stopped = c.applyOne(ctx, l.pending[0]); l.stopped == nil {
			one.finish()
		}
		return
	}
	switch err := c.applySpans(ctx, &span{lane: l, n: n}); {
	case isOutage(ctx, err):
		l.stopped = err
	case err != nil:
		c.applyNext(ctx, l, n/2)
		c.applyNext(ctx, l, n-n/2)
	}
}

// isOutage reports a failure that smaller groups would meet too.
func isOutage(ctx context.Context, err error) bool {
	return err != nil && (ctx.Err() != nil || errors.Is(err, errNoTransaction) || errors.Is(err, idem.ErrClosed))
}

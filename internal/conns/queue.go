package conns

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// WhileAnswering returns a context for waiting in a queue, which may take any time. It ends once
// Postgres has been silent for Timeout, or cannot be reached.
func (p *Pool) WhileAnswering(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	watch := time.AfterFunc(quietSpell, func() {
		for heard := time.Now().Add(-quietSpell); ; {
			var err error
			if heard, err = p.hear(ctx, heard); err != nil {
				cancel(err)
			}
			select {
			case <-time.After(quietSpell):
			case <-ctx.Done():
				return
			}
		}
	})
	return ctx, func() {
		watch.Stop()
		cancel(nil)
	}
}

// hear returns the time of an answer that is later than since, and asks for one if need be.
func (p *Pool) hear(ctx context.Context, since time.Time) (time.Time, error) {
	p.mu.Lock()
	answered := p.answered
	p.mu.Unlock()
	if answered.After(since) && time.Since(answered) < quietSpell {
		return answered, nil
	}
	if answered.After(since) {
		since = answered
	}
	pinged := p.pings.DoChan("", func() (any, error) {
		ctx, cancel := context.WithTimeoutCause(p.life, Timeout, ErrNoAnswer)
		defer cancel()
		return nil, p.Send(ctx, Single, func(ctx context.Context, c *pgx.Conn) error { return c.Ping(ctx) })
	})
	select {
	case ping := <-pinged:
		if SQLState(ping.Err) != "" { // a full server is not a silent one
			return time.Now(), nil
		}
		return time.Now(), ping.Err
	case <-time.After(time.Until(since.Add(Timeout))):
		return since, ErrNoAnswer
	case <-ctx.Done():
		return since, context.Cause(ctx)
	}
}

// Await gets something from a pool of the application's. Each try has Timeout, since that pool may
// be waiting for a dead connection. It tries again for as long as the pool is merely exhausted.
func Await[T any](ctx context.Context, p *Pool, exhausted func() bool, try func(context.Context) (T, error)) (T, error) {
	ctx, stop := p.WhileAnswering(ctx)
	defer stop()
	for {
		limited, cancel := context.WithTimeoutCause(ctx, Timeout, ErrNoAnswer)
		got, err := try(limited)
		cause := context.Cause(limited)
		cancel()
		if err == nil || cause == nil {
			return got, err
		}
		if ctx.Err() != nil || !exhausted() {
			return got, cause
		}
	}
}

package conns

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
)

// Hedge is Send for a renewal, which cannot wait out a dead connection. If there is no answer
// within patience, it also runs the transaction on one other connection after another, and the
// first success counts. The first send goes on meanwhile, since the server may be merely slow.
// Hedge returns within Timeout.
func (p *Pool) Hedge(patience time.Duration, transaction func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithTimeoutCause(p.life, Timeout, ErrNoAnswer)
	transaction = untilSuccess(transaction)
	first, other := make(chan error, 1), make(chan error, 1)
	go func() { first <- p.Send(ctx, Renewal, transaction) }()
	select {
	case err := <-first:
		cancel()
		return err
	case <-time.After(patience):
	}

	p.doubt()
	p.replaceStraggler(nil)
	defer p.replaceStraggler(&cancel)
	for patience := patience; ; patience += patience / 2 {
		go func() { other <- p.try(ctx, patience, transaction) }()
		var err error
		select {
		case err = <-other:
		case err = <-first:
			if isFinal(err) {
				return err
			}
			return <-other // and the caller asks again if that fails too
		}
		if isFinal(err) || ctx.Err() != nil {
			return err
		}
	}
}

// untilSuccess spares the send that gets its connection after another has succeeded.
func untilSuccess(transaction func(context.Context, *pgx.Conn) error) func(context.Context, *pgx.Conn) error {
	var succeeded atomic.Bool
	return func(ctx context.Context, c *pgx.Conn) error {
		if succeeded.Load() {
			return nil
		}
		if err := transaction(ctx, c); err != nil {
			return err
		}
		succeeded.Store(true)
		return nil
	}
}

// try waits up to patience for a connection, and as long again for the answer. A failure also takes
// that long, so that a server which refuses at once is not asked in a loop.
func (p *Pool) try(ctx context.Context, patience time.Duration, transaction func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var sending atomic.Bool
	var limit *time.Timer
	limit = time.AfterFunc(patience, func() {
		if sending.Load() && p.seekSecondConnection() {
			limit.Reset(patience)
			return
		}
		cancel(context.DeadlineExceeded)
	})
	defer limit.Stop()
	err := p.Send(ctx, Renewal, func(ctx context.Context, c *pgx.Conn) error {
		limit.Reset(patience)
		sending.Store(true)
		defer sending.Store(false)
		return transaction(ctx, c)
	})
	if !isFinal(err) {
		<-ctx.Done()
	}
	return err
}

// seekSecondConnection reports whether only one is open, and if so tries to open another. A send
// must not give up the only one, since that closes it and a full server may allow no other.
func (p *Pool) seekSecondConnection() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.kept) != 1 || p.closed {
		return false
	}
	p.openFor(&waiter{class: Renewal})
	return true
}

// isFinal reports an outcome that another send would not change. A lock timeout is not final: the
// lock may belong to an earlier send whose commit is slow, and about to succeed.
func isFinal(err error) bool {
	return err == nil || Classify(err) == Refused && !MayBeLockTimeout(err)
}

// replaceStraggler cancels the send that the last Hedge left under way, and remembers next in its place.
// That send is left alone until the next Hedge, because cancelling it closes a connection that may be only slow.
func (p *Pool) replaceStraggler(next *context.CancelFunc) {
	if cancel := p.straggler.Swap(next); cancel != nil {
		(*cancel)()
	}
}

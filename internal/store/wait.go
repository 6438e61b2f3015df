package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/pgidem/pgidem/internal/conns"
	"github.com/pgidem/pgidem/internal/send"
)

// WithTimeout returns a context for one exchange that carries so many bytes.
func WithTimeout(ctx context.Context, bytes int) (context.Context, context.CancelFunc) {
	return send.WithTimeout(ctx, bytes)
}

// WithGrace returns a context that ends a while after ctx, for a write whose answer is wanted.
func WithGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	return conns.Outlast(ctx, Timeout)
}

// Unattended marks the context of a chore. Under it an operator's calls use the Store's own connections.
func Unattended(ctx context.Context) context.Context { return send.Unattended(ctx) }

// Pauses returns the rests between tries, which grow up to longest.
func Pauses(longest time.Duration) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval: 4 * time.Millisecond, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: longest,
	}
}

// WhileBusy repeats a call until it gets past a lock, or ctx ends.
func WhileBusy(ctx context.Context, call func(context.Context) error) error {
	err := call(ctx)
	for pause := Pauses(100 * time.Millisecond); errors.Is(err, ErrBusy); err = call(ctx) {
		select {
		case <-time.After(pause.NextBackOff()):
		case <-ctx.Done():
			return fmt.Errorf("another transaction keeps the key or its table locked: %w", context.Cause(ctx))
		}
	}
	return err
}

// readPastLocks waits out a lock on a table, as a migration takes, in brief tries. A caller who left
// during one long wait would cost its connection.
func (s *Store) readPastLocks(ctx context.Context, read send.Statement) error {
	return WhileBusy(ctx, func(ctx context.Context) error { return s.sender.Alone(ctx, send.BriefWait, read) })
}

// DespiteCancel makes a holder's write of so many bytes, whether or not its caller is still there.
func DespiteCancel(ctx context.Context, bytes int, write func(context.Context) error) error {
	ctx, cancel := WithTimeout(context.WithoutCancel(ctx), bytes)
	defer cancel()
	return WhileBusy(ctx, write)
}

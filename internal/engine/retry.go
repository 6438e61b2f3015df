package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/pgidem/pgidem/internal/journal"
	"github.com/pgidem/pgidem/internal/store"
)

// A key is busy for the moment that a commit takes, or for as long as a DoTx is open. A claim
// asks this often and this long before it concludes the second.
const (
	busyTries    = 4
	busyPatience = 250 * time.Millisecond
)

// callDatabase makes a call with a deadline, and words its failure.
func callDatabase(ctx context.Context, call func(context.Context) error) error {
	return callDatabaseWith(ctx, 0, call)
}

// callDatabaseWith is callDatabase for a call that sends so many bytes.
func callDatabaseWith(ctx context.Context, bytes int, call func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	limited, cancel := store.WithTimeout(ctx, bytes)
	defer cancel()
	return unavailable(ctx, call(limited))
}

// callFor is callDatabaseWith for a caller's first call about a key. It refuses a caller whose own
// transactions would find other tables than the Engine's connections do.
func (e *Engine) callFor(ctx context.Context, bytes int, call func(context.Context) error) error {
	return callDatabaseWith(ctx, bytes, func(ctx context.Context) error {
		if err := e.store.RequireSameTables(ctx); err != nil {
			return err
		}
		return call(ctx)
	})
}

// verdicts are about a key, and no sign of trouble with the database.
var verdicts = []error{
	store.ErrBusy, store.ErrOtherTables, ErrInProgress, ErrMismatch, ErrInDoubt, ErrNotReserved,
	ErrAlreadyDone, ErrUnreadable, ErrNotFound, errAttemptEnded, errNeedsDo, errStepInTx,
}

// unavailable wraps the database's errors in ErrUnavailable, and passes verdicts on a key through.
func unavailable(ctx context.Context, err error) error {
	switch {
	case err == nil, isVerdict(err):
		return err
	case errors.Is(err, store.ErrNotHeld):
		return errReplaced
	case errors.Is(ctx.Err(), context.Canceled):
		return withCause(ctx, ctx.Err())
	case store.IsSerializationFailure(err):
		return fmt.Errorf("pgidem: run the transaction again: %w", err)
	default:
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
}

func isVerdict(err error) bool {
	return slices.ContainsFunc(verdicts, func(verdict error) bool { return errors.Is(err, verdict) })
}

// withCause adds the reason for which ctx was cancelled to an error that only says that it was.
func withCause(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); cause != nil && errors.Is(err, context.Canceled) && !errors.Is(err, cause) {
		return fmt.Errorf("%w: %w", err, journal.Mask(cause))
	}
	return err
}

// waitTurn repeats try while the key is busy and, for up to wait, while it is in progress.
func (e *Engine) waitTurn(ctx context.Context, wait time.Duration, try func() error) error {
	start, pause := time.Now(), store.Pauses(250*time.Millisecond)
	for tries := 1; ; tries++ {
		err := try()
		left := wait - time.Since(start)
		if errors.Is(err, store.ErrBusy) {
			if left = max(wait, busyPatience) - time.Since(start); tries < busyTries {
				left = busyPatience
			}
		} else if !errors.Is(err, ErrInProgress) {
			return err
		}
		if left <= 0 {
			return ErrInProgress
		}
		select {
		case <-time.After(min(pause.NextBackOff(), left)):
		case <-e.closing:
			return ErrInProgress
		case <-ctx.Done():
			return fmt.Errorf("%w (%w)", ErrInProgress, ctx.Err())
		}
	}
}

// retryUntilWritten repeats a write until it lands, the holder is replaced, or ctx ends.
func retryUntilWritten(ctx context.Context, write func() error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := write()
		if errors.Is(err, store.ErrNotHeld) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(store.Pauses(time.Second)), backoff.WithMaxElapsedTime(0))
	return err
}

package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/pgidem/pgidem/internal/store"
)

// commit makes a holder's last write in tx, of a result or of the named step, and commits both.
// It returns nil only if they are known to have committed.
func (e *Engine) commit(ctx context.Context, tx *store.Tx, hold store.Hold, step string, bytes int, write func(context.Context) error) error {
	ctx = context.WithoutCancel(ctx)
	limited, cancel := context.WithTimeoutCause(ctx, store.TimeoutFor(bytes), errNoAnswer)
	defer cancel()
	if err := write(limited); err != nil {
		rollback(ctx, tx)
		return notCommitted(err)
	}

	// A commit gets no deadline of the write's: deferred constraints may take their time.
	patient, cancel := context.WithTimeout(ctx, max(store.Timeout, e.cfg.Lease))
	defer cancel()
	err := tx.Commit(patient)
	if err == nil {
		return nil
	}
	if !tx.Own || !store.IsConnectionLoss(err) {
		return notCommitted(err)
	}

	// The reply was lost. The token says which way it went.
	var committed bool
	lookErr := detached(ctx, 0, func(ctx context.Context) (err error) {
		committed, err = e.store.Committed(ctx, hold, step)
		return err
	})
	switch {
	case lookErr != nil:
		return fmt.Errorf("%w: the commit was not answered, and a retry with the same key will find out whether it took effect: %w", ErrUnavailable, err)
	case committed:
		return nil
	default:
		return notCommitted(err)
	}
}

func notCommitted(err error) error {
	switch {
	case errors.Is(err, store.ErrNotHeld):
		return fmt.Errorf("%w: %w", ErrNotCommitted, errReplaced)
	case store.WasEnded(err): // perhaps by a commit, so this is no ErrNotCommitted
		return fmt.Errorf("%w: %w", errTxEnded, err)
	case store.HadFailed(err):
		return errTxFailed
	case store.IsConnectionLoss(err):
		return fmt.Errorf("%w: %w: %w", ErrNotCommitted, ErrUnavailable, err)
	default:
		return fmt.Errorf("%w: %w", ErrNotCommitted, err)
	}
}

// commitUnrecorded commits writes that no key vouches for. tx may be nil.
func commitUnrecorded(ctx context.Context, tx *store.Tx) error {
	if tx == nil {
		return nil
	}
	err := detached(ctx, 0, tx.Commit)
	switch {
	case err == nil:
		return nil
	case store.IsConnectionLoss(err):
		return fmt.Errorf("%w: the commit was not answered, and without a key nothing tells whether it took effect: %w", ErrUnavailable, err)
	default:
		return notCommitted(err)
	}
}

// rollback undoes tx, which may be nil. If that fails the connection closes, to the same effect.
func rollback(ctx context.Context, tx *store.Tx) {
	if tx != nil {
		_ = detached(ctx, 0, tx.Rollback)
	}
}

package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pgidem/pgidem/internal/store"
)

// Reserve binds a key to its input, for a first attempt within validFor. Repeating it changes
// nothing. It returns ErrMismatch for another input, and ErrNotReserved if the key was revoked.
func (e *Engine) Reserve(ctx context.Context, r Request, validFor time.Duration) error {
	r.Mode = Leased
	return e.prepare(ctx, &r, func(ctx context.Context, c *store.Claim) error {
		row, err := e.store.Reserve(ctx, c, validFor)
		if err != nil {
			return err
		}
		next, refusal := judge(&r, &row)
		switch {
		case next == replace:
			if err := e.store.Forget(ctx, store.Hold{ID: c.ID, Token: row.Token}); err != nil {
				return err
			}
			return store.ErrBusy
		case errors.Is(refusal, ErrInProgress), errors.Is(refusal, ErrInDoubt):
			return nil
		default:
			return refusal
		}
	})
}

// Revoke refuses all further attempts on a reserved key. An unknown or expired key needs nothing.
// If an attempt has run it returns ErrInProgress, ErrAlreadyDone or ErrInDoubt, and revokes only
// a key that is not half done.
func (e *Engine) Revoke(ctx context.Context, r Request) error {
	return e.prepare(ctx, &r, func(ctx context.Context, c *store.Claim) error {
		seen, err := e.store.Read(ctx, c.ID)
		row := seen
		if err == nil && seen.State == store.StateOpen {
			row, err = e.store.Revoke(ctx, c, seen)
		}
		switch {
		case err != nil:
			return err
		case row.State == store.StateRevoked && row.Attempts > 0:
			return fmt.Errorf("no further attempt will run, but one that failed may have had an effect: %w", ErrInDoubt)
		case row.State == store.StateNone, row.State == store.StateExpired, row.State == store.StateRevoked:
			return nil
		case row.Token != seen.Token:
			return store.ErrBusy
		case row.State == store.StateRunning:
			return ErrInProgress
		case row.State == store.StateDone:
			return ErrAlreadyDone
		case r.Of != nil && row.Resumable && row.State != store.StateInDoubt:
			return ErrInProgress // between two attempts
		default:
			return fmt.Errorf("it is too late to revoke, because an attempt has run and its work may have happened: %w", ErrInDoubt)
		}
	})
}

// Revoked reports whether a key is remembered as revoked.
func (e *Engine) Revoked(ctx context.Context, r Request) (bool, error) {
	var row store.Row
	err := e.prepare(ctx, &r, func(ctx context.Context, c *store.Claim) (err error) {
		row, err = e.store.Read(ctx, c.ID)
		return err
	})
	return err == nil && row.State == store.StateRevoked, err
}

// prepare runs a change to a key, or a look at it, that involves no work.
func (e *Engine) prepare(ctx context.Context, r *Request, change func(context.Context, *store.Claim) error) error {
	if err := e.enter(ctx); err != nil {
		return err
	}
	defer e.leave()
	c, err := e.newClaim(r)
	if err != nil {
		return err
	}
	return e.waitTurn(ctx, 0, func() error {
		return e.callFor(ctx, len(c.Input), func(ctx context.Context) error { return change(ctx, c) })
	})
}

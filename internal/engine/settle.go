package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/pgidem/pgidem/internal/store"
)

var errReplaced = fmt.Errorf("%w: a retry or an operator has taken the key over, and a new call gets their result", ErrLeaseLost)

// save ends an attempt whose work succeeded. tx holds the writes of WithTx, and may be nil.
func (a *Attempt) save(ctx context.Context, tx *store.Tx, value []byte) (Result, error) {
	result, failure := Result{Value: value, Attempt: a.number}, Result{Attempt: a.number}
	if a.kind == unrecorded {
		if err := commitUnrecorded(ctx, tx); err != nil {
			return failure, err
		}
		return result, nil
	}

	stored, err := a.engine.Seal(a.claim.ID, "", value)
	if err != nil {
		rollback(ctx, tx)
		return failure, a.release(ctx, failed, err)
	}
	save := &store.Save{Hold: a.claim.Hold, Status: statusAfter(succeeded, a.atMostOnce, a.tookOver), Result: stored, Retention: a.claim.Retention}

	if tx != nil {
		err := a.engine.commit(ctx, tx, a.claim.Hold, "", len(stored), func(ctx context.Context) error { return tx.Save(ctx, save) })
		if err != nil {
			// If the commit did go through after all, this release finds no running row.
			return failure, a.release(ctx, failed, err)
		}
		a.lease.stop()
		return result, nil
	}

	switch err := a.settle(ctx, save); {
	case errors.Is(err, store.ErrNotHeld):
		return failure, errReplaced
	case err != nil:
		result.Unsaved = true
	}
	return result, nil
}

// release ends an attempt without a result, and returns the error for its caller.
func (a *Attempt) release(ctx context.Context, how ending, cause error) error {
	cause = spendNotRun(cause)
	if a.kind == unrecorded {
		return cause
	}
	status := statusAfter(how, a.atMostOnce, a.tookOver)
	err := a.settle(ctx, &store.Save{
		Hold: a.claim.Hold, Status: status, Error: storable(cause.Error(), maxErrorBytes), Retention: a.claim.Retention,
	})
	switch {
	case errors.Is(err, store.ErrNotHeld) && !errors.Is(cause, ErrLeaseLost):
		return fmt.Errorf("%w (%w)", cause, errReplaced)
	case !errors.Is(err, store.ErrNotHeld) && status == store.StatusInDoubt:
		return fmt.Errorf("%w (%w)", cause, ErrInDoubt)
	default:
		return cause
	}
}

// settle writes the attempt's end and gives up its lease. If the database does not answer it
// returns that error, and goes on trying in the background with the lease still kept.
func (a *Attempt) settle(ctx context.Context, save *store.Save) error {
	e := a.engine
	write := func() error {
		if save.Status != store.StatusDone { // the next attempt must not repeat a finished step
			if err := a.recordFinishedSteps(ctx); err != nil {
				return err
			}
		}
		return detached(ctx, len(save.Result), func(ctx context.Context) error { return e.store.Save(ctx, save) })
	}

	err := write()
	if err == nil || errors.Is(err, store.ErrNotHeld) {
		a.lease.stop()
		if err != nil {
			e.log(save.ID).Warn("pgidem: the key was taken over before this attempt ended", "status", save.Status)
		}
		return err
	}

	log := e.log(save.ID).With("status", save.Status)
	log.Warn("pgidem: could not settle the key; trying on in the background", "error", err)
	var results int64
	if save.Status == store.StatusDone {
		results = 1
	}
	e.unsaved.Add(results)
	e.background.Go(func() {
		defer e.unsaved.Add(-results)
		defer a.lease.stop()
		if err := insist(e.life, write); err != nil {
			log.Error("pgidem: gave up settling the key", "error", err)
		}
	})
	return err
}

package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pgidem/pgidem/internal/store"
)

// leased is the keeper of an attempt whose claim is committed, and held by a lease.
type leased struct {
	*Attempt
	lease *lease

	recordsMu sync.Mutex    // guards unwritten
	unwritten []*store.Step // finished, but not recorded yet
}

// claimLeased asks for the key until it has an answer. It leaves no claim behind unless it won.
func (e *Engine) claimLeased(ctx context.Context, r *Request, c *store.Claim) (_ *Attempt, g grant, err error) {
	err = e.waitTurn(ctx, r.Wait, func() error {
		return callDatabase(ctx, func(ctx context.Context) (err error) {
			if err = e.store.RequireSameTables(ctx); err == nil {
				g, err = e.claimInTime(ctx, r, c)
			}
			return err
		})
	})
	if err == nil && g.won {
		err = ctx.Err()
	}
	if err != nil && c.MayHold() {
		e.undoClaimLater(c)
	}
	if err != nil || !g.won {
		return nil, g, err
	}
	a := e.newAttempt(ctx, c, g)
	a.keeper = &leased{Attempt: a, lease: e.keepLease(c, a.cancel)}
	return a, g, nil
}

// claimInTime hands back a claim whose answer left too little of the lease to work in, or did not
// say who holds the key.
func (e *Engine) claimInTime(ctx context.Context, r *Request, c *store.Claim) (grant, error) {
	for {
		g, err := e.claimOnce(ctx, e.store, r, c)
		late := err == nil && g.won && time.Since(c.SentAt) > e.cfg.Lease/2
		if !late && (!errors.Is(err, store.ErrBusy) || !c.MayHold()) {
			return g, err
		}
		if err := e.store.Undo(ctx, c); err != nil {
			return g, err
		}
		c.Reset(NewToken())
		if !late {
			return g, store.ErrBusy
		}
	}
}

// undoClaimLater takes back a claim that was, or may have been, won for a caller who has left.
func (e *Engine) undoClaimLater(c *store.Claim) {
	e.background.Go(func() {
		ctx, cancel := context.WithTimeout(e.life, e.cfg.MaxRun)
		defer cancel()
		err := retryUntilWritten(ctx, func() error {
			return store.DespiteCancel(ctx, 0, func(ctx context.Context) error { return e.store.Undo(ctx, c) })
		})
		if err != nil {
			e.log(c.ID).Warn("pgidem: could not undo an unanswered claim; if it was made, the key will turn stuck", "error", err)
		}
	})
}

func (l *leased) save(tx *store.Tx, end Ending) (unsaved bool, err error) {
	save, err := l.newSave(end)
	switch {
	case err != nil:
		tx.Abort(l.ctx)
	case tx == nil:
		if err = l.settle(save); errors.Is(err, store.ErrNotHeld) {
			return false, errReplaced
		}
		return err != nil, nil
	default:
		err = l.commit(tx, "", len(save.Result), func(ctx context.Context) error { return tx.Save(ctx, save) })
	}
	if err != nil {
		// If the commit did go through after all, this release finds no running row.
		return false, l.release(Failed, err)
	}
	l.lease.stop()
	return false, nil
}

func (l *leased) release(how How, cause error) error {
	status := statusAfter(how, l.atMostOnce, l.tookOver)
	err := l.settle(&store.Save{
		Hold: l.claim.Hold, Status: status, Error: storable(cause.Error(), maxErrorBytes), Retention: l.claim.Retention,
	})
	switch replaced := errors.Is(err, store.ErrNotHeld); {
	case replaced && !errors.Is(cause, ErrLeaseLost):
		return fmt.Errorf("%w (%w)", cause, errReplaced)
	case !replaced && status == store.StatusInDoubt:
		return fmt.Errorf("%w (%w)", cause, ErrInDoubt)
	default:
		return cause
	}
}

// settle writes the attempt's end and gives up its lease. If the database does not answer it
// returns that error, and goes on trying in the background with the lease still kept.
func (l *leased) settle(save *store.Save) error {
	e := l.engine
	write := func() error {
		if save.Status != store.StatusDone { // the next attempt must not repeat a finished step
			if err := l.recordFinishedSteps(); err != nil {
				return err
			}
		}
		return store.DespiteCancel(l.ctx, len(save.Result), func(ctx context.Context) error { return e.store.Save(ctx, save) })
	}

	err := write()
	if err == nil || errors.Is(err, store.ErrNotHeld) {
		l.lease.stop()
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
		defer l.lease.stop()
		if err := retryUntilWritten(e.life, write); err != nil {
			log.Error("pgidem: gave up settling the key", "error", err)
		}
	})
	return err
}

func (l *leased) startStep(ctx context.Context, name string) error {
	err := callDatabase(ctx, func(ctx context.Context) error {
		if err := l.recordFinishedSteps(); err != nil {
			return err
		}
		return store.WhileBusy(ctx, func(ctx context.Context) error {
			return l.engine.store.RecordStep(ctx, &store.Step{Hold: l.claim.Hold, Name: name})
		})
	})
	if err != nil {
		return fmt.Errorf("step %q did not start: %w", name, err)
	}
	return nil
}

func (l *leased) finishStep(tx *store.Tx, name string, result []byte) error {
	stored, err := l.engine.Seal(l.claim.ID, name, result)
	if err != nil {
		tx.Abort(l.ctx)
		return err
	}
	record := &store.Step{Hold: l.claim.Hold, Name: name, Result: stored}
	if tx != nil {
		return l.commit(tx, name, len(stored), func(ctx context.Context) error { return tx.RecordStep(ctx, record) })
	}
	l.recordsMu.Lock()
	l.unwritten = append(l.unwritten, record)
	l.recordsMu.Unlock()
	// The step did succeed, so an outage is no error of its own. The record goes out before
	// the next step starts or the key is released.
	if err := l.recordFinishedSteps(); errors.Is(err, store.ErrNotHeld) {
		return errReplaced
	}
	return nil
}

// recordFinishedSteps writes the results of steps that have none in the database yet.
func (l *leased) recordFinishedSteps() error {
	l.recordsMu.Lock()
	records := slices.Clone(l.unwritten)
	l.recordsMu.Unlock()
	for _, record := range records {
		err := store.DespiteCancel(l.ctx, len(record.Result), func(ctx context.Context) error { return l.engine.store.RecordStep(ctx, record) })
		if err != nil {
			return err
		}
		l.recordsMu.Lock()
		l.unwritten = slices.DeleteFunc(l.unwritten, func(other *store.Step) bool { return other == record })
		l.recordsMu.Unlock()
	}
	return nil
}

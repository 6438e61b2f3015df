package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pgidem/pgidem/internal/journal"
	"github.com/pgidem/pgidem/internal/store"
)

var errCancelled = verdict(ErrInProgress, "the operation has been cancelled, and is being undone: retry with the same key to learn how it ends")

// leased is the keeper of an attempt whose claim is committed, and held by a lease.
type leased struct {
	*Attempt
	lease *lease
}

func (l *leased) save(tx *store.Tx, end Ending) (unsaved bool, err error) {
	save, err := l.newSave(end)
	switch {
	case err != nil:
		tx.Abort(l.ctx)
	case tx == nil:
		if err = l.endHold(save); errors.Is(err, store.ErrNotHeld) {
			return false, l.whyReplaced()
		}
		return err != nil, nil
	default:
		err = l.commit(tx, "", len(save.Result), func(ctx context.Context) error { return tx.Save(ctx, save) })
	}
	if err != nil {
		// If the commit did go through after all, this release finds no running row.
		return false, l.release(Ending{How: Failed, Err: err})
	}
	l.lease.stop()
	return false, nil
}

func (l *leased) release(end Ending) error {
	end = l.writes.unlessEnded(end)
	if end.How == Withdrawn && l.Untouched() {
		l.handBack()
		return end.Err
	}
	save := l.newRelease(end)
	switch err := l.endHold(save); {
	case errors.Is(err, store.ErrNotHeld):
		replaced := l.whyReplaced()
		switch {
		case errors.Is(replaced, errCancelled):
			return replaced
		case errors.Is(end.Err, ErrLeaseLost), errors.Is(end.Err, errCommitUnanswered): // ErrLeaseLost would say that the commit was rolled back
			return end.Err
		}
		return fmt.Errorf("%w (%w)", end.Err, replaced)
	case save.Status != store.StatusInDoubt:
		return end.Err
	case l.request.Of != nil:
		l.parked = true
		l.engine.logParked(l.claim.ID, end.Err)
	}
	return journal.WithoutRetry(end.Err)
}

// newRelease returns the write that gives the key up without a result.
func (l *leased) newRelease(end Ending) *store.Save {
	e, id := l.engine, l.claim.ID
	save := &store.Save{Hold: l.claim.Hold, Retention: l.claim.Retention}
	if o := l.request.Of; o != nil {
		if l.handedOver = l.stoppedByClose(end); l.handedOver { // it is due at once, with no attempt spent and no error noted
			next, _ := o.schedule(l.tally(), Ending{How: journal.Waiting, Err: end.Err})
			save.Status, save.Schedule = statusAfter(end.How, l.atMostOnce, l.tookOver), &next
			return save
		}
		next, parked := o.schedule(l.tally(), end)
		if save.Schedule = &next; parked {
			end.How = InDoubt
		}
	}
	if save.Status = statusAfter(end.How, l.atMostOnce, l.tookOver); save.Status != store.StatusAwaiting {
		save.Error = e.sealError(id, end.Err)
		return save
	}
	l.steps.read(func(j *journal.Journal) { save.Schedule.Waits = slices.Clone(j.Waits()) })
	if first := &save.Schedule.Waits[0]; first.Notice != nil {
		first.Notice, _ = e.Seal(id, noticePlace, first.Notice) // without it, the notice is only missing
	}
	return save
}

// whyReplaced is for a holder whose token is gone. If a cancel has fenced it and its steps have
// ended, it records their outcomes and gives the key up, so that the undos need not wait for its lease.
func (l *leased) whyReplaced() error {
	var running bool
	l.steps.read(func(j *journal.Journal) { running = j.Running() })
	handOver := &store.Save{
		Hold: l.claim.Fenced(), Status: store.StatusOpen, Retention: l.claim.Retention, Schedule: &store.Schedule{ExcusedAttempts: l.number},
	}
	if running || l.request.Of == nil || l.write(handOver) != nil {
		l.engine.Log(l.claim.ID).Warn("pgidem: the key was taken over before this attempt ended")
		return errReplaced
	}
	l.request.Of.wake(l.claim.ID)
	return errCancelled
}

// write sends the attempt's end, after the records that the next attempt, or an operator, needs.
func (l *leased) write(save *store.Save) error {
	ctx := context.WithoutCancel(l.ctx)
	if save.Status != store.StatusDone || l.StepStarted() {
		if err := l.steps.flush(ctx, save.Hold); err != nil {
			return err
		}
	}
	return store.DespiteCancel(ctx, len(save.Result), func(ctx context.Context) error { return l.engine.store.Save(ctx, save) })
}

// endHold writes the attempt's end and gives up its lease. If the database does not answer it
// returns that error, and goes on trying in the background with the lease still kept.
func (l *leased) endHold(save *store.Save) error {
	e := l.engine
	err := l.write(save)
	if err == nil || errors.Is(err, store.ErrNotHeld) {
		l.lease.stop()
		if err == nil && save.Status == store.StatusAwaiting { // a signal may have come meanwhile
			l.request.Of.wake(save.ID)
		}
		return err
	}

	log := e.Log(save.ID).With("status", save.Status)
	log.Warn("pgidem: could not settle the key; trying on in the background", "error", err)
	var results int64
	if save.Status == store.StatusDone {
		results = 1
	}
	e.unsaved.Add(results)
	e.inBackground(func() {
		defer e.unsaved.Add(-results)
		defer l.lease.stop()
		err := retryUntilWritten(e.life, func() error { return l.write(save) })
		if errors.Is(err, store.ErrNotHeld) {
			err = l.whyReplaced()
		}
		if err != nil && !errors.Is(err, errCancelled) {
			log.Error("pgidem: gave up settling the key", "error", err)
		}
	})
	return err
}

func (l *leased) writeSteps(ctx context.Context, w *store.StepWrite) error {
	return l.engine.store.WriteSteps(ctx, w)
}

func (l *leased) commitStep(tx *store.Tx, w *store.StepWrite) error {
	return l.commit(tx, w.Records[0].Name, w.Size(), func(ctx context.Context) error { return tx.WriteSteps(ctx, w) })
}

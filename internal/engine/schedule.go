package engine

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/pgidem/pgidem/internal/journal"
	"github.com/pgidem/pgidem/internal/store"
)

// maxRetryDelay caps the doubling, unless the first delay is longer.
const maxRetryDelay = 10 * time.Minute

// A tally is how an operation's attempts stand when one of them ends.
type tally struct {
	attempt      int
	excused      int           // the attempts that do not count as failures in a row
	lastProgress int           // the last attempt in which a step finished
	early        bool          // a caller has run this attempt before it was due
	dueIn        time.Duration // what is left of the wait that it cut short
}

// failures counts the attempts in a row that have failed, if this one has.
func (t tally) failures() int { return t.attempt - max(t.excused, t.lastProgress-1) }

// schedule says when the operation goes on after an attempt without a result, or that it is parked.
func (o *Operation) schedule(t tally, end Ending) (next store.Schedule, parked bool) {
	failures := t.failures()
	switch {
	case end.How == journal.Awaiting:
		return store.Schedule{Delay: end.RetryIn, ExcusedAttempts: t.attempt}, false
	case end.How == journal.Waiting:
		failures, next.Delay = failures-1, end.RetryIn
	case t.early && t.lastProgress < t.attempt:
		failures, next.Delay = failures-1, t.dueIn
	default:
		delay := max(o.RetryDelay, min(min(o.RetryDelay, maxRetryDelay)<<min(failures-1, 20), maxRetryDelay))
		next.Delay, parked = delay+rand.N(delay/4+1), failures >= o.MaxAttempts
	}
	next.Delay, next.ExcusedAttempts = max(next.Delay, WaitOf(end.Err)), t.attempt-failures
	return next, parked
}

func (a *Attempt) tally() tally {
	t := tally{attempt: a.number}
	a.steps.read(func(j *journal.Journal) { t.lastProgress = j.LastProgress() })
	if p := a.progress; p != nil {
		t.excused, t.early, t.dueIn = p.ExcusedAttempts, p.DueAt.After(p.ReadAt), p.DueAt.Sub(a.steps.now())
	}
	return t
}

// parkedError tells the hooks that a claim has parked its key.
type parkedError struct{ error }

func (e *parkedError) Unwrap() error { return e.error }

// parkExpired stops the polls for an operation that has turned in doubt by itself. One instance reports it.
func (e *Engine) parkExpired(ctx context.Context, id store.ID, seen *store.DueRow) error {
	return callDatabase(ctx, func(ctx context.Context) error {
		switch parked, err := e.store.Park(ctx, id, seen); {
		case err != nil:
			return err
		case !parked:
			return ErrInDoubt
		}
		e.logParked(id, errors.New("the retention has passed"))
		return &parkedError{ErrInDoubt}
	})
}

func (e *Engine) logParked(id store.ID, cause error) {
	e.Log(id).Error("pgidem: an operation is parked until an operator retries or aborts it", "error", cause)
}

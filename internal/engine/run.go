package engine

import (
	"context"
	"errors"
)

// Work is the user's function, in the engine's terms.
type Work func(context.Context) Ending

// Run claims the request's key and runs work, or returns the saved result.
func (e *Engine) Run(ctx context.Context, r Request, work Work) (Result, error) {
	a, saved, err := e.Claim(ctx, r)
	if a == nil {
		return saved, err
	}
	return a.Run(work)
}

// Claim returns an attempt, whose Finish must be called once. Without one it returns the key's
// saved result, or the reason why the work must not run.
func (e *Engine) Claim(ctx context.Context, r Request) (a *Attempt, saved Result, err error) {
	ctx, call, err := e.startCall(ctx, &r)
	defer func() {
		if a == nil {
			_, parked := errors.AsType[*parkedError](err)
			report := Report{Outcome: outcomeWithoutWork(err), Attempt: saved.Attempt, Err: err, Parked: parked}
			if call.report != nil && saved.Value != nil && r.Reader != nil {
				report.Err = r.Reader.Read(saved.Value)
			}
			call.end(report)
		} else {
			a.call = call
		}
	}()
	if err != nil {
		return nil, Result{}, err
	}
	if r.Unrecorded {
		return e.startUnrecorded(ctx, &r), Result{}, nil
	}
	c, err := e.newClaim(&r)
	if err != nil {
		return nil, Result{}, err
	}
	claim := e.claimLeased
	if r.begin != nil {
		claim = e.claimInTx
	}
	a, found, err := claim(ctx, &r, c)
	if a != nil || err != nil {
		return a, Result{}, err
	}
	if r.outlivesCaller { // which has no use for the result
		return nil, Result{Replayed: true, Attempt: found.number}, nil
	}
	value, err := e.Open(c.ID, "", found.done.Result)
	if err != nil {
		return nil, Result{}, err
	}
	return nil, Result{Value: value, Replayed: true, Attempt: found.number}, nil
}

// Run does the work and finishes the attempt, however the work stops.
func (a *Attempt) Run(work Work) (Result, error) {
	returned := false
	defer func() {
		if returned {
			return
		}
		panicked := recover()
		_, _ = a.Finish(Crash(panicked))
		if panicked != nil {
			panic(panicked)
		}
	}()
	end := a.undoIfDecided(work(a.ctx))
	returned = true
	return a.Finish(end)
}

// Finish saves the work's result or gives the key up, and returns the answer for its caller.
func (a *Attempt) Finish(end Ending) (result Result, err error) {
	result.Attempt = a.number
	said := end
	defer func() { a.call.end(a.report(said, result, err)) }()

	end = a.judgeEnding(end.own(a.ctx))
	tx, unfinished := a.close()
	if unfinished != nil && end.How.hasResult() && end.How != Undone {
		end = Failure(unfinished)
	}
	if !end.How.hasResult() {
		tx.Abort(a.ctx)
		return result, a.keeper.release(end)
	}
	if result.Unsaved, err = a.keeper.save(tx, end); err == nil {
		result.Value = end.Result
	}
	return result, err
}

// judgeEnding holds what the work says against what its steps have shown.
func (a *Attempt) judgeEnding(end Ending) Ending {
	a.mu.Lock()
	defer a.mu.Unlock()
	if end = a.evidence().endingOf(end); !a.undoing {
		end.Err = withCause(a.ctx, end.Err)
	}
	return end
}

// evidence gathers what the steps have shown. The caller holds mu.
func (a *Attempt) evidence() evidence {
	known := evidence{halted: a.halted, atMostOnce: a.atMostOnce, lastAttempt: a.attemptsLeft() <= 0}
	for name, s := range a.steps {
		if s.failure != nil {
			known.unfinished = append(known.unfinished, unfinishedStep{
				failure: *s.failure, once: s.record.Pending, findable: s.once != nil && s.once.Find != nil,
			})
		} else if s.record.Pending {
			known.unasked = max(known.unasked, name)
		}
	}
	return known
}

package engine

import (
	"context"
	"errors"
	"fmt"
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
			call.end(Report{Outcome: outcomeWithoutWork(err), Attempt: saved.Attempt, Err: err})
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
	value, err := e.Open(c.ID, "", found.stored)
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
	end := work(a.ctx)
	returned = true
	return a.Finish(end)
}

// Finish saves the work's result or gives the key up, and returns the answer for its caller.
func (a *Attempt) Finish(end Ending) (result Result, err error) {
	result.Attempt = a.number
	defer func() { a.call.end(a.report(end.How, result, err)) }()

	end.Err = withCause(a.ctx, end.Err)
	tx, unfinished := a.close()
	if unfinished != nil && end.How.hasResult() {
		end = Failure(unfinished)
	}
	if !end.How.hasResult() {
		tx.Abort(a.ctx)
		return result, a.keeper.release(end.How, hideNotRun(end.Err))
	}
	if result.Unsaved, err = a.keeper.save(tx, end); err == nil {
		result.Value = end.Result
	}
	return result, err
}

// An Ending is how work stopped.
type Ending struct {
	How    How
	Result []byte // if How has one
	Err    error  // unless it Succeeded
}

// How is the kind of an Ending.
type How int

// The first three have a result.
const (
	Succeeded   How = iota
	Declined        // by a FinalError
	Unencodable     // it succeeded, and the result only says why its value cannot be stored
	Failed          // it may have had an effect
	HadNoEffect
	Crashed
)

func (how How) hasResult() bool { return how <= Unencodable }

// Success is the Ending of work that has a result to save.
func Success(result []byte) Ending { return Ending{How: Succeeded, Result: result} }

// Failure is the Ending of work that returned err, which is not to be saved.
func Failure(err error) Ending {
	if IsNotRun(err) {
		return Ending{How: HadNoEffect, Err: err}
	}
	return Ending{How: Failed, Err: err}
}

// Crash is the Ending of work that did not return. panicked is what recover gave.
func Crash(panicked any) Ending {
	if panicked == nil {
		return Ending{How: Crashed, Err: errors.New("the work called runtime.Goexit")}
	}
	return Ending{How: Crashed, Err: fmt.Errorf("panic: %v", panicked)}
}

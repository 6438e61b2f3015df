package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgidem/pgidem/internal/store"
)

// nestedLockWait bounds a wait for a lock that an enclosing StepTx may hold. Postgres cannot see
// that deadlock, since the outer transaction waits in Go.
const nestedLockWait = 3 * time.Second

// A place is where in an attempt's work a context belongs.
type place struct{ inStep, inStepTx, inUndo bool }

type placeKey struct{ attempt *Attempt }

func (a *Attempt) placeOf(ctx context.Context) place {
	at, _ := ctx.Value(placeKey{a}).(place)
	return at
}

// A stepRunner runs a step that has no result yet. ctx is for its work.
type stepRunner func(ctx context.Context, a *Attempt, s *entry) ([]byte, error)

// Step runs work and records its result, or returns the result that an earlier attempt recorded.
func Step(ctx context.Context, name string, work Work) ([]byte, error) {
	return step(ctx, name, nil, work.asStep)
}

// StepTx is Step for work whose writes commit with its record.
func StepTx(ctx context.Context, name string, work TxWork) ([]byte, error) {
	return step(ctx, name, nil, work.asStep)
}

func step(ctx context.Context, name string, once *Once, run stepRunner) ([]byte, error) {
	a := Current(ctx)
	if a == nil {
		return nil, errNoAttempt
	}
	at := a.placeOf(ctx)
	s, recorded, err := a.enterStep(name, once, at)
	if s == nil {
		return recorded, err
	}
	defer a.leaveStep()
	at.inStep = true
	return run(context.WithValue(ctx, placeKey{a}, at), a, s)
}

// enterStep returns the step if it is to run, and otherwise what stands for its result.
func (a *Attempt) enterStep(name string, once *Once, at place) (_ *entry, recorded []byte, _ error) {
	if err := CheckName("a step's name", name); err != nil {
		return nil, nil, fmt.Errorf("pgidem: %w", err)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	decision := a.decision()
	switch {
	case a.closed:
		return nil, nil, errAttemptEnded
	case a.halted != nil:
		return nil, nil, a.halted.Err
	case a.txCalled && decision == nil:
		return nil, nil, fmt.Errorf("pgidem: step %q comes after WithTx: put steps first and WithTx last", name)
	case decision != nil && !at.inUndo && a.steps[name] == nil:
		return nil, decision.result, nil
	}
	s, err := a.reserve(name, store.KindStep)
	if err != nil {
		return nil, nil, err
	}
	s.once = once
	switch {
	case s.result != nil:
		return nil, s.result, nil
	case decision != nil && !at.inUndo:
		return nil, decision.result, nil
	}
	a.running++
	return s, nil, nil
}

func (a *Attempt) leaveStep() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.running--; a.running == 0 && a.idle != nil {
		close(a.idle)
		a.idle = nil
	}
}

// startStep writes a step's start, after the results that the database still lacks.
func (a *Attempt) startStep(ctx context.Context, record store.Step, repeats bool) error {
	err := callDatabase(ctx, func(ctx context.Context) error {
		if err := a.flush(); err != nil {
			return err
		}
		return store.WhileBusy(ctx, func(ctx context.Context) error { return a.write(ctx, record, repeats) })
	})
	switch {
	case errors.Is(err, store.ErrTooLate):
		return a.halt(inDoubt("step %q was cut short, and the retention has passed, so the provider may have forgotten its key", record.Name))
	case err != nil:
		return fmt.Errorf("step %q did not start: %w", record.Name, err)
	}
	return nil
}

func markStarted(record *store.Step) { record.Started = true }

func (work Work) asStep(ctx context.Context, a *Attempt, s *entry) ([]byte, error) {
	if s.record.Pending {
		return nil, a.halt(inDoubt("step %q was a StepOnce, whose call may have had an effect", s.record.Name))
	}
	repeats := s.record.Started
	if err := a.startStep(ctx, a.revise(s, markStarted), repeats); err != nil {
		return nil, err
	}
	a.setFailure(s, neverReturned)
	return a.endStep(ctx, s, work(ctx))
}

// endStep records how a step's work ended, and returns that to its caller.
func (a *Attempt) endStep(ctx context.Context, s *entry, end Ending) ([]byte, error) {
	end = stepEnding(end.own(ctx), s.record.Kind)
	switch {
	case end.How == HadNoEffect:
		a.setFailure(s, nil)
		return nil, end.Err
	case !end.How.hasResult():
		a.setFailure(s, &failure{err: end.Err, cutShort: ctx.Err() != nil})
		return nil, end.Err
	}
	if err := a.finishStep(s, nil, end.Result); err != nil {
		return nil, err
	}
	if end.How == Declined {
		return nil, end.Err
	}
	return end.Result, nil
}

func (a *Attempt) setFailure(s *entry, f *failure) {
	a.mu.Lock()
	defer a.mu.Unlock()
	s.failure = f
}

func (work TxWork) asStep(ctx context.Context, a *Attempt, s *entry) ([]byte, error) {
	if err := a.startStep(ctx, a.revise(s, markStarted), false); err != nil {
		return nil, err
	}
	tx, err := a.beginTx(ctx)
	if err != nil {
		return nil, err
	}
	at := a.placeOf(ctx)
	nested := at.inStepTx
	at.inStepTx = true
	if nested {
		if err := callDatabase(ctx, func(ctx context.Context) error { return tx.LimitLockWaits(ctx, nestedLockWait) }); err != nil {
			tx.TakeBack()
			tx.Abort(ctx)
			return nil, err
		}
	}

	var end Ending
	err = tx.Use(context.WithValue(ctx, placeKey{a}, at), func(ctx context.Context, guarded pgx.Tx) error {
		defer tx.TakeBack()
		switch end = work(withEnclosingTx(ctx, guarded), guarded); end.How {
		case Succeeded:
			return a.stillOpen()
		case Unencodable:
			return errUnencodable(end)
		default:
			return end.Err
		}
	})
	switch {
	case err == nil:
		return end.Result, a.finishStep(s, tx.Tx, end.Result)
	case end.How == Declined:
		defer a.setFailure(s, nil) // its writes are undone, whatever becomes of its error
		return a.endStep(ctx, s, end)
	case nested && store.IsLockTimeout(err):
		return nil, fmt.Errorf("pgidem: step %q waited %v for a lock, most likely of the StepTx that it is inside: use that one's transaction, or call it afterwards: %w", s.record.Name, nestedLockWait, err)
	default:
		return nil, Failure(err).own(ctx).Err
	}
}

func (a *Attempt) stillOpen() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return errAttemptEnded
	}
	return nil
}

// halt decides how the attempt ends, whatever the work makes of the returned error. No step starts
// afterwards: work that fell back to another way of paying could pay twice.
func (a *Attempt) halt(end Ending) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.halted == nil || end.How == InDoubt {
		a.halted = &end
	}
	return end.Err
}

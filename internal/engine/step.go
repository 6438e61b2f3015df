package engine

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// Step runs work and records its result, or returns the result that an earlier attempt recorded.
func Step(ctx context.Context, name string, work Work) ([]byte, error) {
	return step(ctx, name, func(a *Attempt) ([]byte, error) {
		end := work(ctx)
		if end.How != Succeeded && end.How != Unencodable {
			return nil, end.Err
		}
		return end.Result, a.keeper.finishStep(nil, name, end.Result)
	})
}

// StepTx is Step for work whose writes commit with its record.
func StepTx(ctx context.Context, name string, work TxWork) ([]byte, error) {
	return step(ctx, name, func(a *Attempt) ([]byte, error) {
		tx, err := a.beginTx(ctx)
		if err != nil {
			return nil, err
		}
		var end Ending
		err = tx.Use(ctx, func(ctx context.Context, guarded pgx.Tx) error {
			defer tx.TakeBack()
			switch end = work(ctx, guarded); end.How {
			case Succeeded:
				return a.stillOpen()
			case Unencodable:
				return errUnencodable(end)
			default:
				return end.Err
			}
		})
		if err != nil {
			return nil, err
		}
		return end.Result, a.keeper.finishStep(tx.Tx, name, end.Result)
	})
}

// step replays the named step, or records its start and calls run.
func step(ctx context.Context, name string, run func(*Attempt) ([]byte, error)) ([]byte, error) {
	a := Current(ctx)
	if a == nil {
		return nil, errNoAttempt
	}
	if err := a.enterStep(name); err != nil {
		return nil, err
	}
	defer a.leaveStep()

	if earlier, ok := a.progress.Finished[name]; ok {
		return a.engine.Open(a.claim.ID, name, earlier.Result)
	}
	if err := a.keeper.startStep(ctx, name); err != nil {
		return nil, err
	}
	return run(a)
}

func (a *Attempt) enterStep(name string) error {
	if err := CheckName("a step's name", name); err != nil {
		return fmt.Errorf("pgidem: %w", err)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.closed:
		return errAttemptEnded
	case a.txCalled:
		return fmt.Errorf("pgidem: step %q comes after WithTx: put steps first and WithTx last", name)
	case a.stepNames[name]:
		return fmt.Errorf("pgidem: step %q is used twice in one attempt: give each step a name of its own", name)
	}
	if a.stepNames == nil {
		a.stepNames = map[string]bool{}
	}
	a.stepNames[name], a.stepStarted = true, true
	a.stepsRunning++
	return nil
}

func (a *Attempt) leaveStep() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.stepsRunning--
}

func (a *Attempt) stillOpen() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return errAttemptEnded
	}
	return nil
}

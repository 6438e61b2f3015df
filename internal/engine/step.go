package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/pgidem/pgidem/internal/store"
)

// Step runs work and records its result, or returns the result that an earlier attempt recorded.
func Step(ctx context.Context, name string, work Work) ([]byte, error) {
	return step(ctx, name, func(a *Attempt) ([]byte, error) {
		value, err := work(ctx)
		if err != nil || a.kind == unrecorded {
			return value, err
		}
		record, err := a.stepRecord(name, value)
		if err != nil {
			return nil, err
		}
		a.mu.Lock()
		a.unwritten = append(a.unwritten, record)
		a.mu.Unlock()
		// The step did succeed, so an outage is no error of its own. The record goes out before
		// the next step starts or the key is released.
		if err := a.recordFinishedSteps(ctx); errors.Is(err, store.ErrNotHeld) {
			return nil, errReplaced
		}
		return value, nil
	})
}

// StepTx is Step for work whose writes commit with its record.
func StepTx(ctx context.Context, name string, work TxWork) ([]byte, error) {
	return step(ctx, name, func(a *Attempt) ([]byte, error) {
		tx, err := a.beginTx(ctx)
		if err != nil {
			return nil, err
		}
		var value []byte
		err = tx.use(ctx, func(ctx context.Context, guarded pgx.Tx) (err error) {
			defer tx.close()
			value, err = work(ctx, guarded)
			return err
		}, tx.Tx)
		if err != nil {
			return nil, err
		}
		if err := a.usable(); err != nil {
			rollback(ctx, tx.Tx)
			return nil, err
		}
		if a.kind == unrecorded {
			return value, commitUnrecorded(ctx, tx.Tx)
		}
		record, err := a.stepRecord(name, value)
		if err != nil {
			rollback(ctx, tx.Tx)
			return nil, err
		}
		return value, a.engine.commit(ctx, tx.Tx, record.Hold, name, len(record.Result), func(ctx context.Context) error {
			return tx.RecordStep(ctx, record)
		})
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

	if earlier, ok := a.finished[name]; ok {
		return a.engine.Open(a.claim.ID, name, earlier.Result)
	}
	if a.kind == leased {
		err := a.engine.ask(ctx, func(ctx context.Context) error {
			if err := a.recordFinishedSteps(ctx); err != nil {
				return err
			}
			return whileBusy(ctx, func(ctx context.Context) error {
				return a.engine.store.RecordStep(ctx, &store.Step{Hold: a.claim.Hold, Name: name})
			})
		})
		if err != nil {
			return nil, fmt.Errorf("step %q did not start: %w", name, err)
		}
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
	case a.ended:
		return errAttemptEnded
	case a.kind == transactional:
		return fmt.Errorf("pgidem: step %q is inside DoTx, which commits all at once and has no steps: use Do", name)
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

func (a *Attempt) usable() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ended {
		return errAttemptEnded
	}
	return nil
}

func (a *Attempt) stepRecord(name string, value []byte) (*store.Step, error) {
	stored, err := a.engine.Seal(a.claim.ID, name, value)
	return &store.Step{Hold: a.claim.Hold, Name: name, Result: stored}, err
}

// recordFinishedSteps writes the results of steps that have none in the database yet.
func (a *Attempt) recordFinishedSteps(ctx context.Context) error {
	a.mu.Lock()
	records := slices.Clone(a.unwritten)
	a.mu.Unlock()
	for _, record := range records {
		err := detached(ctx, len(record.Result), func(ctx context.Context) error { return a.engine.store.RecordStep(ctx, record) })
		if err != nil {
			return err
		}
		a.mu.Lock()
		a.unwritten = slices.DeleteFunc(a.unwritten, func(other *store.Step) bool { return other == record })
		a.mu.Unlock()
	}
	return nil
}

package engine

import (
	"context"
	"errors"

	"github.com/pgidem/pgidem/internal/store"
	"github.com/pgidem/pgidem/internal/worktx"
)

// txDepthKey finds, in a context, how many of one attempt's WithTx calls it is inside.
type txDepthKey struct{ attempt *Attempt }

// WithTx runs fn in the transaction that commits with the attempt's result. The first call begins
// that transaction, and later ones take a savepoint in it.
func WithTx(ctx context.Context, fn worktx.Func) (err error) {
	a := Current(ctx)
	if a == nil {
		return errNoAttempt
	}
	depth, _ := ctx.Value(txDepthKey{a}).(int)
	tx, err := a.enterTx(depth, a.placeOf(ctx))
	if err != nil {
		return err
	}

	first, kept := tx == nil, false
	defer func() {
		if abandoned := a.leaveTx(first && !kept); abandoned != nil {
			abandoned.TakeBack() // it may have begun after the attempt ended
			abandoned.Abort(ctx)
			err = errAttemptEnded
		}
	}()
	inner := context.WithValue(ctx, txDepthKey{a}, depth+1)
	if !first {
		savepoint, err := tx.Savepoint(ctx)
		if err != nil {
			return unavailable(ctx, err)
		}
		return tx.UseSavepoint(inner, savepoint, fn)
	}

	if tx, err = a.beginTx(ctx); err != nil {
		return err
	}
	a.mu.Lock()
	a.tx = tx
	a.mu.Unlock()
	err = tx.Use(inner, fn)
	kept = err == nil
	return err
}

func (a *Attempt) enterTx(depth int, at place) (*worktx.Loan, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.closed:
		return nil, errAttemptEnded
	case a.halted != nil:
		return nil, a.halted.Err
	case a.decision() != nil && !at.inUndo:
		return nil, a.decidedError()
	case a.running > 0, at.inUndo:
		return nil, errors.New("pgidem: WithTx was called inside a step: use StepTx there, or call WithTx after the steps")
	case a.txForbidden:
		return nil, errors.New("pgidem: part of the response has been sent, so WithTx could no longer undo it: call WithTx before flushing")
	case a.txDepth != depth:
		return nil, errors.New("pgidem: another WithTx of this attempt is running: call them one after the other, or pass on the context that it gave")
	case a.tx != nil && a.tx.Pgx == nil:
		return nil, errors.New("pgidem: WithTx needs pgx: inside idemsql.DoTx, use the *sql.Tx that it gave")
	}
	a.txCalled = true
	a.txDepth++
	return a.tx, nil
}

// leaveTx returns the transaction if the attempt ended meanwhile, and left it to this call.
func (a *Attempt) leaveTx(rolledBack bool) *worktx.Loan {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.txDepth--
	if rolledBack {
		a.tx = nil
	}
	if a.closed || a.undoing {
		return a.takeIdleTx()
	}
	return nil
}

// takeIdleTx hands over the transaction, unless a WithTx is using it. The caller holds mu.
func (a *Attempt) takeIdleTx() (tx *worktx.Loan) {
	if a.txDepth == 0 {
		tx, a.tx = a.tx, nil
	}
	return tx
}

// beginTx begins a transaction on the application's pool.
func (a *Attempt) beginTx(ctx context.Context) (*worktx.Loan, error) {
	if a.engine.store == nil {
		return nil, errNoDatabase
	}
	tx, err := a.engine.store.Begin(ctx)
	if err != nil {
		return nil, unavailable(ctx, err)
	}
	return a.engine.lend(tx), nil
}

func (e *Engine) lend(tx *store.Tx) *worktx.Loan {
	return worktx.Lend(tx, e.renewEvery(), e.cfg.MaxRun)
}

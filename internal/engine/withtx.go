package engine

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
)

// txDepthKey finds, in a context, how many of one attempt's WithTx calls it is inside.
type txDepthKey struct{ attempt *Attempt }

// WithTx runs fn in the transaction that commits with the attempt's result. The first call begins
// that transaction, and later ones take a savepoint in it.
func WithTx(ctx context.Context, fn func(context.Context, pgx.Tx) error) (err error) {
	a := Current(ctx)
	if a == nil {
		return errNoAttempt
	}
	depth, _ := ctx.Value(txDepthKey{a}).(int)
	tx, err := a.enterTx(depth)
	if err != nil {
		return err
	}

	first, kept := tx == nil, false
	defer func() {
		if abandoned := a.leaveTx(first && !kept); abandoned != nil {
			abandoned.close() // it may have begun after the attempt ended
			rollback(ctx, abandoned.Tx)
			err = errAttemptEnded
		}
	}()
	inner := context.WithValue(ctx, txDepthKey{a}, depth+1)
	if !first {
		return tx.nest(inner, fn)
	}

	if tx, err = a.beginTx(ctx); err != nil {
		return err
	}
	a.mu.Lock()
	a.tx = tx
	a.mu.Unlock()
	err = tx.use(inner, fn, tx.Tx)
	kept = err == nil
	return err
}

func (a *Attempt) enterTx(depth int) (*workTx, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.ended:
		return nil, errAttemptEnded
	case a.stepsRunning > 0:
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
func (a *Attempt) leaveTx(rolledBack bool) *workTx {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.txDepth--
	if rolledBack {
		a.tx = nil
	}
	if a.ended && a.txDepth == 0 {
		return a.tx
	}
	return nil
}

// beginTx begins a transaction on the application's pool.
func (a *Attempt) beginTx(ctx context.Context) (*workTx, error) {
	if a.engine.store == nil {
		return nil, errNoDatabase
	}
	tx, err := a.engine.store.Begin(ctx)
	if err != nil {
		return nil, unavailable(ctx, err)
	}
	return a.engine.newWorkTx(tx), nil
}

package engine

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgidem/pgidem/internal/store"
)

// TxWork returns the result to commit with its writes, or an error that undoes them and the claim.
type TxWork func(context.Context, pgx.Tx) ([]byte, error)

// ErrUndoWrites is returned beside a result, to have RunTx save that without the work's writes.
var ErrUndoWrites = errors.New("undo the writes and save the result")

// RunTx claims the key, runs work and saves its result in one transaction on db.
func (e *Engine) RunTx(ctx context.Context, db store.Beginner, r Request, work TxWork) (Result, error) {
	return e.runTx(ctx, r,
		func(ctx context.Context) (*store.Tx, error) { return e.store.BeginOn(ctx, db) },
		func(ctx context.Context, tx *workTx) ([]byte, error) {
			return work(ctx, &guardedTx{Tx: tx.Pgx, work: tx})
		})
}

// RunSQL is RunTx through database/sql: in the caller's transaction if there is one, else on db.
func (e *Engine) RunSQL(ctx context.Context, db store.SQLBeginner, callers *sql.Tx, r Request, work func(context.Context, *sql.Tx) ([]byte, error)) (Result, error) {
	return e.runTx(ctx, r,
		func(ctx context.Context) (*store.Tx, error) {
			if callers != nil {
				return e.store.WrapSQL(callers).Savepoint(ctx)
			}
			return e.store.BeginSQL(ctx, db, e.cfg.MaxRun)
		},
		func(ctx context.Context, tx *workTx) ([]byte, error) { return work(ctx, tx.SQL) })
}

type beginFunc func(context.Context) (*store.Tx, error)

func (e *Engine) runTx(ctx context.Context, r Request, begin beginFunc, work func(context.Context, *workTx) ([]byte, error)) (Result, error) {
	return e.observe(ctx, &r, func(ctx context.Context, report *Report) (Result, error) {
		if r.AtMostOnce {
			return Result{}, errors.New("pgidem: DoTx cannot keep AtMostOnce, since a crash rolls its claim back: use Do")
		}
		c, err := e.newClaim(&r)
		if err != nil {
			return Result{}, err
		}
		// Nobody sees this claim before its result, unless the work commits behind the SDK's back.
		// Then the key ends up in doubt, and the work is not repeated.
		c.AtMostOnce = true

		tx, g, err := e.claimInTx(ctx, &r, c, begin)
		if err != nil {
			return Result{}, err
		}
		if !g.won {
			return e.replay(c.ID, g)
		}

		ctx, a := e.newAttempt(ctx, transactional, c, g)
		a.tx = e.newWorkTx(tx)
		defer time.AfterFunc(e.cfg.MaxRun, func() { a.cancel(errMaxRun) }).Stop()
		*report = Report{Outcome: OutcomePanicked, Attempt: g.attempt, TookOver: g.tookOver}
		result, err := a.runInTx(ctx, work)
		report.Outcome = outcomeOfWork(result, err)
		return result, err
	})
}

// claimInTx asks for the key in a new transaction each time, so that waiting holds no connection
// and no old snapshot. The transaction stays open only if the claim won.
func (e *Engine) claimInTx(ctx context.Context, r *Request, c *store.Claim, begin beginFunc) (tx *store.Tx, g grant, err error) {
	err = e.waitTurn(ctx, r.Wait, func() (err error) {
		if tx, err = e.begin(ctx, begin); err != nil {
			return err
		}
		err = e.ask(ctx, func(ctx context.Context) (err error) {
			g, err = e.claim(ctx, tx, r, c)
			return err
		})
		if err != nil || !g.won {
			rollback(ctx, tx)
		}
		if tx.Own && store.IsSerializationFailure(err) {
			return store.ErrBusy
		}
		return err
	})
	return tx, g, err
}

// begin waits for as long as the application's pool is busy, but not for a Postgres that is silent.
func (e *Engine) begin(ctx context.Context, begin beginFunc) (*store.Tx, error) {
	watched, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(store.Timeout, func() {
		if err := e.ask(watched, e.store.Check); err != nil {
			cancel(err)
		}
	}).Stop()
	tx, err := begin(watched)
	if err != nil && ctx.Err() == nil && watched.Err() != nil {
		return nil, context.Cause(watched)
	}
	return tx, unavailable(ctx, err)
}

func (a *Attempt) runInTx(ctx context.Context, work func(context.Context, *workTx) ([]byte, error)) (Result, error) {
	returned := false
	defer func() {
		if !returned {
			tx, _ := a.end()
			rollback(ctx, tx)
		}
	}()
	value, err := work(ctx, a.tx)
	returned = true

	failure := Result{Attempt: a.number}
	err = withCause(ctx, err)
	tx, unfinished := a.end()
	if unfinished != nil {
		return failure, unfinished
	}
	if errors.Is(err, ErrUndoWrites) {
		if err = detached(ctx, 0, tx.UndoWork); err != nil {
			err = notCommitted(err)
		}
	}
	save := &store.Save{Hold: a.claim.Hold, Retention: a.claim.Retention}
	if err == nil {
		save.Result, err = a.engine.Seal(a.claim.ID, "", value)
	}
	if err != nil {
		rollback(ctx, tx)
		return failure, spendNotRun(err)
	}
	err = a.engine.commit(ctx, tx, save.Hold, "", len(save.Result), func(ctx context.Context) error { return tx.SaveOwn(ctx, save) })
	if err != nil {
		return failure, err
	}
	return Result{Value: value, Attempt: a.number}, nil
}

// Package idemsql gives code on database/sql the transactions of package idem. That includes GORM,
// bun, sqlx, ent and sqlc, on pgx's driver or on lib/pq.
//
// The [idem.Client] still needs a pgx pool. A db that leads to another database than that pool is
// refused before anything is written.
//
// A function that is given a *sql.Tx must neither commit nor roll it back: it returns nil or an
// error. If it does end the transaction, the call fails. Where its writes may have committed, the
// key ends up in doubt, so that no retry repeats them.
//
// The server ends a transaction that is idle for [idem.Config.MaxRun].
package idemsql

import (
	"context"
	"database/sql"
	"errors"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/journal"
	"github.com/pgidem/pgidem/internal/send"
	"github.com/pgidem/pgidem/internal/store"
	"github.com/pgidem/pgidem/internal/typed"
	"github.com/pgidem/pgidem/internal/worktx"
)

// DB is where [DoTx] and [DoBatchTx] can run.
type DB interface {
	*sql.DB | *sql.Conn | *sql.Tx
}

func target[D DB](db D) store.DB { return store.DB{SQL: any(db).(send.SQLTarget)} }

// DoTx claims the key, runs fn and saves its result in one transaction, by the rules of
// [idem.DoTx]. If db is a transaction, it works under a savepoint and takes effect when the caller
// commits. Otherwise it begins one.
func DoTx[T any, D DB](ctx context.Context, c *idem.Client, db D, r idem.Request, fn func(context.Context, *sql.Tx) (T, error)) (idem.Result[T], error) {
	if c == nil || db == nil {
		return idem.Result[T]{}, errors.New("pgidem: idemsql.DoTx needs a client and a database, and one of them is nil")
	}
	request, err := typed.NewRequest[T](engine.Do, typed.Request(r), fn)
	if err != nil {
		return idem.Result[T]{}, err
	}
	var call typed.Call[T]
	request.Reader = &call
	result, err := call.Finish(engine.Of(c).RunTx(ctx, target(db), request, func(ctx context.Context, tx worktx.Handle) engine.Ending {
		return call.Encode(fn(ctx, tx.SQL))
	}))
	return idem.Result[T](result), err
}

// DoBatchTx claims many keys and runs fn for the fresh ones in one transaction, by the rules of
// [idem.DoBatchTx]. It uses db as [DoTx] does.
//
// fn must not commit or roll back its transaction. Postgres refuses such a commit, and nothing is kept.
func DoBatchTx[D DB](ctx context.Context, c *idem.Client, db D, requests []idem.Request, fn func(ctx context.Context, tx *sql.Tx, fresh []int) error) ([]idem.Report, error) {
	if c == nil || db == nil {
		return nil, errors.New("pgidem: idemsql.DoBatchTx needs a client and a database, and one of them is nil")
	}
	batch, err := typed.NewBatch(len(requests), func(i int) typed.Request { return typed.Request(requests[i]) }, fn)
	if err != nil {
		return nil, err
	}
	return engine.Of(c).RunBatchTx(ctx, target(db), batch, func(ctx context.Context, tx worktx.Handle, fresh []int) error {
		return fn(ctx, tx.SQL, fresh)
	})
}

var errNoDB = errors.New("pgidem: db is nil: pass the *sql.DB that the work writes to")

// JoinTx is [idem.JoinTx] and [idem.WithTx] for database/sql. If fn fails, its writes are undone at
// once. Otherwise they commit:
//
//   - inside a [StepTx] or another JoinTx, with that transaction;
//   - elsewhere in an attempt, such as a wrapped handler, with its result, even if the caller has hung up;
//   - outside an attempt, when fn returns, in a transaction of their own.
//
// The transaction has db's isolation level, unless the first fn begins with SET TRANSACTION.
// It cannot be shared with pgx: JoinTx fails if the open transaction is pgx's.
func JoinTx(ctx context.Context, db *sql.DB, fn func(context.Context, *sql.Tx) error) error {
	if db == nil {
		return errNoDB
	}
	return engine.JoinTx(ctx, target(db), func(ctx context.Context, tx worktx.Handle) error { return fn(ctx, tx.SQL) })
}

// CurrentTx returns the transaction that [JoinTx] would join, if it has begun. Read through it: the
// pool cannot see writes that wait for the result, and may have no second connection to give.
func CurrentTx(ctx context.Context) (*sql.Tx, bool) {
	tx := engine.CurrentTx(ctx).SQL
	return tx, tx != nil
}

// StepTx is [idem.StepTx] in a transaction on db: fn's writes commit together with the step's
// record, and so happen exactly once.
func StepTx[T any](ctx context.Context, db *sql.DB, name string, fn func(context.Context, *sql.Tx) (T, error), options ...idem.StepOption[T]) (T, error) {
	step := typed.NewStep[T](name, journal.ModeTx)
	require(step, db, fn == nil)
	step.DB = target(db)
	step.RunTx = func(ctx context.Context, tx worktx.Handle) engine.Ending { return typed.Encode(fn(ctx, tx.SQL)) }
	return typed.RunStep(ctx, step, options)
}

// UndoTx is [idem.Undo] for an undo that runs as a [StepTx] on db. It suits any kind of step.
func UndoTx[T any](db *sql.DB, name string, fn func(context.Context, *sql.Tx, T) error) idem.StepOption[T] {
	return func(step *typed.Step[T]) {
		require(step, db, fn == nil)
		step.SetUndo(name, func(step *engine.Step, undo func(func(T) error) engine.Ending) {
			step.DB = target(db)
			step.RunTx = func(ctx context.Context, tx worktx.Handle) engine.Ending {
				return undo(func(value T) error { return fn(ctx, tx.SQL, value) })
			}
		})
	}
}

func require[T any](step *typed.Step[T], db *sql.DB, noFunction bool) {
	if step.Require(noFunction); db == nil {
		step.Refuse(errNoDB)
	}
}

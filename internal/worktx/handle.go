package worktx

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/pgidem/pgidem/internal/send"
	"github.com/pgidem/pgidem/internal/store"
)

// A Handle is a transaction as the work sees it. At most one field is set.
type Handle struct {
	Pgx pgx.Tx
	SQL *sql.Tx
}

// A Func is the user's function.
type Func = func(context.Context, Handle) error

// NewWebhook is set by package idemhook, so that idemsql can share a constructor that users do not
// see. Its type has idemhook's in it, which this package cannot name.
var NewWebhook any

// DB returns the transaction as a place to take a savepoint.
func (h Handle) DB() store.DB {
	if h.SQL != nil {
		return store.DB{SQL: h.SQL}
	}
	return store.DB{Pgx: h.Pgx}
}

// RequireDriver fails unless work that was written for db can use the transaction.
func (h Handle) RequireDriver(db store.DB) error {
	switch {
	case h.SQL != nil && db.SQL == nil:
		return errors.New("pgidem: the open transaction is database/sql's, and pgx cannot join it: make all of its writes through idemsql.JoinTx")
	case h.SQL == nil && db.SQL != nil:
		return errors.New("pgidem: the open transaction is pgx's, and database/sql cannot join it: make all of its writes through idem.JoinTx")
	}
	return nil
}

// Run runs fn in a transaction of its own on db.
func Run(ctx context.Context, db store.DB, fn Func) error {
	pool, ok := db.SQL.(*sql.DB)
	if !ok {
		return pgx.BeginFunc(ctx, db.Pgx, func(tx pgx.Tx) error { return fn(ctx, Handle{Pgx: tx}) })
	}
	tx, err := pool.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := fn(ctx, Handle{SQL: tx}); err != nil {
		return err
	}
	return tx.Commit()
}

// Nest runs fn under a savepoint of the transaction.
func (h Handle) Nest(ctx context.Context, fn Func) error {
	loan := &Loan{Tx: &store.Tx{Tx: &send.Tx{Pgx: h.Pgx, SQL: h.SQL}}}
	savepoint, err := loan.Savepoint(ctx)
	if err != nil {
		return err
	}
	return loan.UseSavepoint(ctx, savepoint, fn)
}

// Explain rewords the error of one of pgidem's statements, if the work had ended or failed the transaction before it.
func Explain(err error) error {
	switch {
	case store.WasEnded(err):
		return fmt.Errorf("%w: %w", ErrEnded, err)
	case store.HadFailed(err):
		return ErrFailed
	}
	return err
}

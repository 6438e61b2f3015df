package send

import (
	"context"
	"database/sql"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgidem/pgidem/internal/conns"
)

// A Beginner is a pool, a connection or a transaction.
type Beginner interface {
	Begin(ctx context.Context) (pgx.Tx, error)
}

// A Tx is a transaction that holds a user's writes: one that the Sender began, or a savepoint in
// one of the caller's. Either Pgx or SQL is set.
type Tx struct {
	Pgx pgx.Tx
	SQL *sql.Tx
	// Own is false for a savepoint, whose fate the caller's commit decides.
	Own bool

	Commit, Rollback func(context.Context) error

	// IdleLimit is for the first statements to set, unless it is zero. It has the server end a
	// transaction whose holder has stopped, and free its locks.
	IdleLimit time.Duration

	send func(context.Context, ...Statement) error
}

// Send runs statements under the user's settings, in one round trip if the driver is pgx.
func (t *Tx) Send(ctx context.Context, statements ...Statement) error {
	return t.send(ctx, statements...)
}

// Try is Send for a caller who asks again after ErrBusy, which a cancel gives too.
func (t *Tx) Try(ctx context.Context, statements ...Statement) error {
	err := t.send(ctx, statements...)
	if err != nil && ctx.Err() == nil && conns.MayBeLockTimeout(err) { // once ctx has ended, the cancel may be the driver's
		return ErrBusy
	}
	return err
}

// BeginLent starts a transaction whose first statement is the work's: on target, or else on the
// application's pool. Nothing keeps one of database/sql's alive, so it may be idle for sqlIdleLimit.
func (s *Sender) BeginLent(ctx context.Context, target SQLTarget, sqlIdleLimit time.Duration) (*Tx, error) {
	// SET takes no snapshot, so the work may still choose an isolation level.
	const settings = "SET LOCAL pgidem.lent = 'on'; SET LOCAL idle_in_transaction_session_timeout = "
	if target == nil {
		return s.beginOnPool(ctx, s.app, "BEGIN; "+settings+Setting(s.cfg.Lease))
	}
	tx, err := s.BeginSQL(ctx, target, sqlIdleLimit)
	if err != nil {
		return nil, err
	}
	ctx, cancel := WithTimeout(ctx, 0)
	defer cancel()
	if err = tx.Exec(ctx, settings+Setting(sqlIdleLimit)); err != nil {
		_ = tx.Rollback(ctx)
	}
	return tx, err
}

// BeginOn starts a transaction on target, or a savepoint if target is a transaction.
func (s *Sender) BeginOn(ctx context.Context, target Beginner) (*Tx, error) {
	switch target := target.(type) {
	case pgx.Tx:
		return s.wrap(target).Savepoint(ctx)
	case *pgxpool.Pool:
		return s.beginOnPool(ctx, target, "")
	}
	_, isConn := target.(*pgx.Conn) // anything else may have a pool behind it
	tx, err := conns.Await(ctx, s.own, func() bool { return !isConn }, target.Begin)
	if err != nil {
		return nil, err
	}
	own := s.wrap(tx)
	own.IdleLimit = s.cfg.Lease
	return own, nil
}

func (s *Sender) wrap(tx pgx.Tx) *Tx {
	return &Tx{
		Pgx: tx, Own: true, Commit: tx.Commit, Rollback: tx.Rollback,
		send: func(ctx context.Context, statements ...Statement) error {
			return s.describe(s.pipeline(ctx, tx, statements...))
		},
	}
}

// Savepoint starts a nested transaction. Unlike pgx's, it is released when rolled back too, so
// that thousands in a row do not nest ever deeper.
func (t *Tx) Savepoint(ctx context.Context) (*Tx, error) {
	nested := &Tx{Pgx: t.Pgx, SQL: t.SQL, send: t.send}
	nested.Commit = func(ctx context.Context) error { return t.Exec(ctx, "RELEASE SAVEPOINT pgidem") }
	nested.Rollback = func(ctx context.Context) error {
		err := t.Exec(ctx, "ROLLBACK TO SAVEPOINT pgidem; RELEASE SAVEPOINT pgidem")
		// If the work left rows open this was never sent, and a later commit would keep its writes.
		// So the whole transaction goes.
		switch {
		case err == nil, conns.SQLState(err) != "":
		case t.SQL != nil:
			drop(t.SQL)
		case pgconn.SafeToRetry(err):
			_ = t.Pgx.Conn().Close(ctx)
		}
		return err
	}
	ctx, cancel := WithTimeout(ctx, 0)
	defer cancel()
	return nested, t.Exec(ctx, "SAVEPOINT pgidem")
}

// Exec runs commands unprepared, which also works in a transaction that has failed.
func (t *Tx) Exec(ctx context.Context, commands string) (err error) {
	if t.SQL != nil {
		_, err = t.SQL.ExecContext(ctx, commands)
		return unlessDropped(t.SQL, err)
	}
	_, err = t.Pgx.Exec(ctx, commands)
	return err
}

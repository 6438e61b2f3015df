package store

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgidem/pgidem/db"
	"github.com/pgidem/pgidem/internal/conns"
)

// A Beginner is a pool, a connection or a transaction.
type Beginner interface {
	Begin(ctx context.Context) (pgx.Tx, error)
}

// A Tx is a transaction that holds a user's writes: one that the Store began, or a savepoint in
// one of the caller's. Either Pgx or SQL is set.
type Tx struct {
	Pgx pgx.Tx
	SQL *sql.Tx
	// Own is false for a savepoint, whose fate the caller's commit decides.
	Own bool

	Commit, Rollback func(context.Context) error

	store *Store
	send  func(context.Context, ...statement) error
	// idleLimit, which a claim sets unless it is zero, has the server end a transaction whose
	// holder has stopped, and free its locks.
	idleLimit time.Duration
	id        int64 // Postgres's, or zero until it has been read
}

// Begin starts a transaction on the application's pool.
func (s *Store) Begin(ctx context.Context) (*Tx, error) {
	// SET takes no snapshot, so the work may still choose an isolation level.
	return s.beginOnPool(ctx, s.shared, "BEGIN; SET LOCAL idle_in_transaction_session_timeout = "+setting(s.cfg.Lease))
}

// BeginOn starts a transaction on target, or a savepoint if target is a transaction.
func (s *Store) BeginOn(ctx context.Context, target Beginner) (*Tx, error) {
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
	own.idleLimit = s.cfg.Lease
	return own, nil
}

func (s *Store) wrap(tx pgx.Tx) *Tx {
	return &Tx{
		Pgx: tx, Own: true, Commit: tx.Commit, Rollback: tx.Rollback, store: s,
		send: func(ctx context.Context, statements ...statement) error {
			return describe(s.pipeline(ctx, tx, statements...))
		},
	}
}

// Savepoint starts a nested transaction. Unlike pgx's, it is released when rolled back too, so
// that thousands in a row do not nest ever deeper.
func (t *Tx) Savepoint(ctx context.Context) (*Tx, error) {
	nested := &Tx{Pgx: t.Pgx, SQL: t.SQL, store: t.store, send: t.send}
	nested.Commit = func(ctx context.Context) error { return t.exec(ctx, "RELEASE SAVEPOINT pgidem") }
	nested.Rollback = func(ctx context.Context) error {
		err := t.exec(ctx, "ROLLBACK TO SAVEPOINT pgidem; RELEASE SAVEPOINT pgidem")
		// If the work left rows open this was never sent, and a later commit would keep its writes.
		// So the whole transaction goes.
		switch {
		case err != nil && t.SQL != nil:
			_ = t.SQL.Rollback()
		case pgconn.SafeToRetry(err):
			_ = t.Pgx.Conn().Close(ctx)
		}
		return err
	}
	ctx, cancel := WithTimeout(ctx, 0)
	defer cancel()
	return nested, t.exec(ctx, "SAVEPOINT pgidem")
}

// Abort rolls t back, unless it is nil. If that fails the connection closes, to the same effect.
func (t *Tx) Abort(ctx context.Context) {
	if t != nil {
		_ = DespiteCancel(ctx, 0, t.Rollback)
	}
}

// exec runs commands unprepared, which also works in a transaction that has failed.
func (t *Tx) exec(ctx context.Context, commands string) (err error) {
	if t.SQL != nil {
		_, err = t.SQL.ExecContext(ctx, commands)
	} else {
		_, err = t.Pgx.Exec(ctx, commands)
	}
	return err
}

// WasEnded reports the error of a statement whose transaction somebody else has ended.
func WasEnded(err error) bool {
	return errors.Is(err, sql.ErrTxDone) || errors.Is(err, pgx.ErrTxClosed) || conns.SQLState(err) == pgerrcode.NoActiveSQLTransaction
}

// HadFailed reports the error of a statement in a transaction that an earlier statement has failed.
func HadFailed(err error) bool { return conns.SQLState(err) == pgerrcode.InFailedSQLTransaction }

// pinned surrounds statements with the SDK's settings, and leaves the user's as they were.
func pinned(lockTimeout time.Duration, statements ...statement) []statement {
	borrow := exec((*db.Queries).BorrowSettings, setting(lockTimeout))
	restore := func(ctx context.Context, conn db.DBTX) error { return db.New(conn).RestoreSettings(ctx) }
	return slices.Concat([]statement{borrow}, statements, []statement{restore})
}

// Save writes the result of a leased attempt. It returns ErrNotHeld if the holder was replaced.
func (t *Tx) Save(ctx context.Context, save *Save) error {
	var written bool
	if err := t.fenced(ctx, save.ID, saveKey(save, &written)); err != nil || written {
		return err
	}
	return t.whyNotHeld(ctx)
}

// WriteStep finishes a step that has started. It returns ErrNotHeld if the holder was replaced.
func (t *Tx) WriteStep(ctx context.Context, w *StepWrite) error {
	var written int64
	if err := t.fenced(ctx, w.ID, writeStep(w, &written)); err != nil || written == 1 {
		return err
	}
	return t.whyNotHeld(ctx)
}

// fenced sends a holder's write. The commit never travels with it, since it would go through
// even if the write found no row.
func (t *Tx) fenced(ctx context.Context, id ID, write []statement) error {
	if t.Pgx.Conn().PgConn().TxStatus() == 'I' { // the work ended it, and the write would commit alone
		return pgx.ErrTxClosed
	}
	return t.send(ctx, pinned(Timeout, append([]statement{lockKey(id)}, write...)...)...)
}

// LimitLockWaits makes each later statement of the transaction wait at most so long for a lock.
func (t *Tx) LimitLockWaits(ctx context.Context, limit time.Duration) error {
	return t.exec(ctx, "SET LOCAL lock_timeout = "+setting(limit))
}

// IsLockTimeout reports the error of a statement that gave up waiting for a lock.
func IsLockTimeout(err error) bool { return conns.SQLState(err) == pgerrcode.LockNotAvailable }

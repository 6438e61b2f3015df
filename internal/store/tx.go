package store

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgidem/pgidem/db"
	"github.com/pgidem/pgidem/internal/send"
)

// A DB is where a transaction can begin.
type DB = send.DB

// ErrOtherDatabase reports two handles that one transaction cannot span.
var ErrOtherDatabase = send.ErrOtherDatabase

// A Tx is a transaction that holds a user's writes, with the queries that can join them.
type Tx struct {
	*send.Tx
	store *Store
	id    int64 // Postgres's, or zero until it has been read

	// onEnded is set if the transaction began without a claim. It is called on finding that the
	// work has ended the transaction, so that writes may have committed with no record of them.
	onEnded func()
	aborted atomic.Bool
}

func (s *Store) adopt(tx *send.Tx, err error) (*Tx, error) {
	if err != nil {
		return nil, err
	}
	return &Tx{Tx: tx, store: s}, nil
}

// RequireSameDatabase returns ErrOtherDatabase unless its argument leads to the Store's.
func (s *Store) RequireSameDatabase(ctx context.Context, on DB) error {
	if on.Pgx == nil && on.SQL == nil {
		return nil
	}
	return send.RequireSame(ctx, s.sender, on)
}

// BeginLent starts a transaction for work whose claim is committed. pgx's is on the
// application's pool. sqlIdleLimit is as in BeginOn, and onEnded as in Tx.
func (s *Store) BeginLent(ctx context.Context, on DB, sqlIdleLimit time.Duration, onEnded func()) (*Tx, error) {
	tx, err := s.sender.BeginLent(ctx, on.SQL, sqlIdleLimit)
	if err != nil {
		return nil, err
	}
	return &Tx{Tx: tx, store: s, onEnded: onEnded}, nil
}

// BeginOn starts a transaction, or a savepoint in one. One of database/sql's
// may be idle for sqlIdleLimit.
func (s *Store) BeginOn(ctx context.Context, on DB, sqlIdleLimit time.Duration) (*Tx, error) {
	if on.SQL != nil {
		return s.adopt(s.sender.BeginSQL(ctx, on.SQL, sqlIdleLimit))
	}
	if on.Pgx == nil {
		on.Pgx = s.pool
	}
	return s.adopt(s.sender.BeginOn(ctx, on.Pgx))
}

// Savepoint starts a nested transaction.
func (t *Tx) Savepoint(ctx context.Context) (*Tx, error) { return t.store.adopt(t.Tx.Savepoint(ctx)) }

// Abort rolls t back, unless it is nil. If that fails the connection closes, to the same effect.
func (t *Tx) Abort(ctx context.Context) {
	if t == nil {
		return
	}
	if t.onEnded != nil && !t.aborted.Swap(true) && !t.hasStatus('E') { // a failed one answers no question
		_ = DespiteCancel(ctx, 0, t.RequireStillLent)
	}
	_ = DespiteCancel(ctx, 0, t.Rollback)
}

// hasStatus compares the server's last word on the transaction, which only pgx tells.
func (t *Tx) hasStatus(status byte) bool {
	return t.Pgx != nil && t.Pgx.Conn().PgConn().TxStatus() == status
}

// RequireStillLent fails if the work has ended a transaction from BeginLent, also to begin another.
func (t *Tx) RequireStillLent(ctx context.Context) error {
	return t.noteEnd(t.Send(ctx, requireLent((*db.Queries).IsStillLent)))
}

func requireLent(query func(*db.Queries, context.Context) (bool, error)) send.Statement {
	return func(ctx context.Context, conn db.DBTX) error {
		lent, err := query(db.New(conn), ctx)
		if err == nil && !lent {
			return pgx.ErrTxClosed
		}
		return err
	}
}

func (t *Tx) noteEnd(err error) error {
	if WasEnded(err) {
		t.onEnded()
	}
	return err
}

// Save writes the result of a leased attempt. It returns ErrNotHeld if the holder was replaced.
func (t *Tx) Save(ctx context.Context, save *Save) error {
	var written bool
	var err error
	if t.SQL != nil && save.Schedule == nil { // a handler's, which would take four round trips otherwise
		err = t.noteEnd(t.Send(ctx, send.IntoOptional(&written, (*db.Queries).SaveKeyIfStillLent, db.SaveKeyIfStillLentParams{
			Token: save.Token, Key: save.Key, Scope: save.Scope, Result: save.Result,
			RetentionMs: milliseconds(save.Retention), IdleMs: send.Setting(t.store.cfg.Lease),
		})))
	} else {
		err = t.fenced(ctx, save.ID, saveKey(save, &written))
	}
	if err != nil || written {
		return err
	}
	if err := t.RequireStillLent(ctx); err != nil {
		return err
	}
	return t.whyNotHeld(ctx)
}

// WriteSteps records the outcome of the step whose writes the transaction holds. It returns
// ErrNotHeld if the holder was replaced.
func (t *Tx) WriteSteps(ctx context.Context, w *StepWrite) error {
	written, statements := writeSteps(w)
	if err := t.fenced(ctx, w.ID, statements); err != nil || written[0] == 1 {
		return err
	}
	return t.whyNotHeld(ctx)
}

// fenced sends a holder's write. The commit never travels with it, since it would go through
// even if the write found no row.
func (t *Tx) fenced(ctx context.Context, id ID, write []send.Statement) error {
	if t.hasStatus('I') { // the work ended it, and the write would commit alone
		return t.noteEnd(pgx.ErrTxClosed)
	}
	lock := requireLent(func(q *db.Queries, ctx context.Context) (bool, error) {
		return q.LockKeyIfStillLent(ctx, db.LockKeyIfStillLentParams{Key: id.Key, Scope: id.Scope, IdleMs: send.Setting(t.store.cfg.Lease)})
	})
	return t.noteEnd(t.Send(ctx, send.Pinned(Timeout, append([]send.Statement{lock}, write...)...)...))
}

// LimitLockWaits makes each later statement of the transaction wait at most so long for a lock.
func (t *Tx) LimitLockWaits(ctx context.Context, limit time.Duration) error {
	return t.Exec(ctx, "SET LOCAL lock_timeout = "+send.Setting(limit))
}

// LimitIdling has the server end the transaction once it has been idle for so long, unless it has a limit already.
func (t *Tx) LimitIdling(ctx context.Context, limit time.Duration) error {
	return t.Send(ctx, send.Exec((*db.Queries).LimitIdlingUnlessLimited, send.Setting(limit)))
}

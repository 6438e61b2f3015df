package send

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"runtime"
	"sync"
	"time"
	"weak"

	"github.com/pgidem/pgidem/db"
	"github.com/pgidem/pgidem/internal/conns"
)

// A SQLTarget is a *sql.DB, a *sql.Conn or a *sql.Tx.
type SQLTarget interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

type sqlBeginner interface {
	BeginTx(ctx context.Context, opts *sql.TxOptions) (*sql.Tx, error)
}

// BeginSQL starts a transaction that may be idle for idleLimit, or a savepoint if target is a transaction.
func (s *Sender) BeginSQL(ctx context.Context, target SQLTarget, idleLimit time.Duration) (*Tx, error) {
	if callers, ok := target.(*sql.Tx); ok {
		return s.wrapSQL(callers).Savepoint(ctx)
	}
	pool, isPool := target.(*sql.DB)
	exhausted := func() bool {
		return isPool && pool.Stats().MaxOpenConnections > 0 && pool.Stats().InUse >= pool.Stats().MaxOpenConnections
	}
	return conns.Await(ctx, s.own, exhausted, func(ctx context.Context) (*Tx, error) {
		if isPool {
			conn, err := conns.BorrowSQL(ctx, pool)
			if err != nil {
				return nil, err
			}
			// After a stale connection the pool begins by itself, since it alone can ask for a new one.
			if tx, err := s.beginSQL(ctx, conn, conn.Release, idleLimit); !errors.Is(err, driver.ErrBadConn) {
				return tx, err
			}
		}
		return s.beginSQL(ctx, target.(sqlBeginner), func(error) {}, idleLimit)
	})
}

// beginSQL calls release with the outcome of the transaction's last command.
func (s *Sender) beginSQL(ctx context.Context, target sqlBeginner, release func(error), idleLimit time.Duration) (*Tx, error) {
	// database/sql rolls back when BeginTx's context ends, and saving outlives the caller's.
	// So that one counts only while a connection is awaited.
	txCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	detach := context.AfterFunc(ctx, cancel)
	tx, err := target.BeginTx(txCtx, nil)
	detach()
	if err != nil {
		cancel()
		release(err)
		return nil, cmp.Or(ctx.Err(), err) // txCtx would call a passed deadline a cancellation
	}
	own := s.wrapSQL(tx)
	own.IdleLimit = idleLimit
	ending := func(end func() error) func(context.Context) error {
		return func(ctx context.Context) error {
			defer cancel()
			defer context.AfterFunc(ctx, cancel)()
			err := end()
			release(lastAnswer(tx, err))
			return unlessDropped(tx, err)
		}
	}
	own.Own, own.Commit, own.Rollback = true, ending(tx.Commit), ending(tx.Rollback)
	return own, nil
}

func (s *Sender) wrapSQL(tx *sql.Tx) *Tx {
	conn := db.DBTX(qualifying{sqlConn{tx}, &s.names})
	return &Tx{SQL: tx, send: func(ctx context.Context, statements ...Statement) error {
		for _, run := range statements {
			if err := run(ctx, conn); err != nil {
				return s.describe(unlessDropped(tx, err))
			}
		}
		return nil
	}}
}

var errDropped = errors.New("the whole transaction was rolled back, since a nested one could not be: its rows were left open, or the connection was lost")

// dropped holds the transactions that pgidem has rolled back in their owner's place. Their
// sql.ErrTxDone would otherwise suggest that the work has committed.
var dropped sync.Map // from weak.Pointer[sql.Tx] to the error of that rollback

func drop(tx *sql.Tx) {
	if err := tx.Rollback(); !errors.Is(err, sql.ErrTxDone) {
		dropped.Store(weak.Make(tx), err)
		runtime.AddCleanup(tx, dropped.Delete, any(weak.Make(tx)))
	}
}

// lastAnswer returns the error of the command that really ended tx, given that of its owner's.
func lastAnswer(tx *sql.Tx, err error) error {
	if errors.Is(err, sql.ErrTxDone) {
		ofRollback, _ := dropped.Load(weak.Make(tx))
		err, _ = ofRollback.(error)
	}
	return err
}

func unlessDropped(tx *sql.Tx, err error) error {
	if errors.Is(err, sql.ErrTxDone) {
		if _, ok := dropped.Load(weak.Make(tx)); ok {
			return errDropped
		}
	}
	return err
}

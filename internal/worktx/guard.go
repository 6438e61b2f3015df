package worktx

import (
	"context"
	"errors"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

var errTxIsManaged = errors.New("pgidem: this transaction commits with the result: return nil to keep its writes, or an error to undo them")

// A guardedTx is the pgx.Tx that the work sees. It refuses to end the transaction or to be used
// after the attempt, and tells the heartbeat when the connection is in use.
//
// The types in this file embed pgx's interfaces, which gain methods in minor releases.
type guardedTx struct {
	pgx.Tx
	loan      *Loan
	savepoint bool // the work has begun it, and so may end it
}

func (t *guardedTx) Commit(ctx context.Context) error   { return t.end(ctx, t.Tx.Commit) }
func (t *guardedTx) Rollback(ctx context.Context) error { return t.end(ctx, t.Tx.Rollback) }

func (t *guardedTx) end(ctx context.Context, end func(context.Context) error) error {
	if !t.savepoint {
		return errTxIsManaged
	}
	return t.loan.exclusively(func() error { return end(ctx) })
}

func guarded[T any](l *Loan, call func() (T, error)) (value T, err error) {
	err = l.exclusively(func() error {
		value, err = call()
		return err
	})
	return value, err
}

func (t *guardedTx) Begin(ctx context.Context) (pgx.Tx, error) {
	nested, err := guarded(t.loan, func() (pgx.Tx, error) { return t.Tx.Begin(ctx) })
	if err != nil {
		return nil, err
	}
	return &guardedTx{Tx: nested, loan: t.loan, savepoint: true}, nil
}

func (t *guardedTx) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	return guarded(t.loan, func() (pgconn.CommandTag, error) { return t.Tx.Exec(ctx, sql, args...) })
}

func (t *guardedTx) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error) {
	return guarded(t.loan, func() (int64, error) { return t.Tx.CopyFrom(ctx, table, columns, rows) })
}

func (t *guardedTx) Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error) {
	return guarded(t.loan, func() (*pgconn.StatementDescription, error) { return t.Tx.Prepare(ctx, name, sql) })
}

func (t *guardedTx) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	if err := t.loan.acquire(); err != nil {
		return refusedRows{err: err}, err
	}
	rows, err := t.Tx.Query(ctx, sql, args...)
	if err != nil {
		t.loan.release()
		return rows, err
	}
	return guardedRows{rows, sync.OnceFunc(t.loan.release)}, nil
}

func (t *guardedTx) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	if err := t.loan.acquire(); err != nil {
		return refusedRows{err: err}
	}
	return guardedRow{t.Tx.QueryRow(ctx, sql, args...), sync.OnceFunc(t.loan.release)}
}

func (t *guardedTx) SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults {
	if err := t.loan.acquire(); err != nil {
		return pgx.FailedBatchResults(batch, err)
	}
	return guardedBatch{t.Tx.SendBatch(ctx, batch), sync.OnceFunc(t.loan.release)}
}

// Conn and LargeObjects give out the connection for good, so the heartbeat must leave it alone.

func (t *guardedTx) Conn() *pgx.Conn {
	_ = t.loan.acquire()
	return t.Tx.Conn()
}

func (t *guardedTx) LargeObjects() pgx.LargeObjects {
	_ = t.loan.acquire()
	return t.Tx.LargeObjects()
}

// Unguarded lets pgidem look at the connection without stopping the heartbeat, as Conn would.
func (t *guardedTx) Unguarded() pgx.Tx { return unguarded(t) }

func unguarded(tx pgx.Tx) pgx.Tx {
	if enclosing, ok := tx.(*guardedTx); ok {
		return unguarded(enclosing.Tx)
	}
	return tx
}

// txStatus returns the status that the server last reported for tx, or zero if tx is nil.
func txStatus(tx pgx.Tx) byte {
	if tx == nil {
		return 0
	}
	return unguarded(tx).Conn().PgConn().TxStatus()
}

type guardedRows struct {
	pgx.Rows
	release func()
}

func (r guardedRows) Next() bool {
	more := r.Rows.Next()
	if !more {
		r.release()
	}
	return more
}

func (r guardedRows) Close() {
	r.Rows.Close()
	r.release()
}

type guardedRow struct {
	pgx.Row
	release func()
}

func (r guardedRow) Scan(dest ...any) error {
	defer r.release()
	return r.Row.Scan(dest...)
}

type guardedBatch struct {
	pgx.BatchResults
	release func()
}

func (b guardedBatch) Close() error {
	defer b.release()
	return b.BatchResults.Close()
}

// refusedRows has no row, so the methods that read one are left to the nil interface. pgx's own failed
// rows would panic in Scan and FieldDescriptions.
type refusedRows struct {
	pgx.Rows
	err error
}

func (r refusedRows) Err() error                                 { return r.err }
func (r refusedRows) Scan(...any) error                          { return r.err }
func (refusedRows) Next() bool                                   { return false }
func (refusedRows) Close()                                       {}
func (refusedRows) CommandTag() pgconn.CommandTag                { return pgconn.CommandTag{} }
func (refusedRows) FieldDescriptions() []pgconn.FieldDescription { return nil }

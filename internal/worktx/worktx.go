// Package worktx lends a transaction to a user's function, and takes it back. It knows nothing of keys.
package worktx

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/pgidem/pgidem/internal/store"
)

var (
	// ErrNotCommitted reports a transaction that is known to have been rolled back.
	ErrNotCommitted = errors.New("pgidem: the transaction did not commit")
	// ErrFailed reports a function that went on after a statement had failed its transaction.
	ErrFailed = fmt.Errorf("%w: one of its statements failed, and the function returned no error", ErrNotCommitted)
	// ErrEnded reports a function that committed or rolled back by itself.
	ErrEnded = errors.New("pgidem: the transaction was ended before the result was saved, and the function must neither commit nor roll it back")
	// ErrTakenBack reports a use after the loan has ended.
	ErrTakenBack = errors.New("pgidem: the attempt has ended, so its steps and its transaction can no longer be used")
)

// A Loan is a transaction while the user's work has it.
//
// The server ends a transaction that pgidem began once it is idle for a whole lease, so that a paused
// process cannot keep its locks. A live process prevents that with a ping between the work's
// statements. database/sql does not tell when those run, so its transactions get no ping and a
// longer limit.
type Loan struct {
	*store.Tx

	mu        sync.Mutex // guards the fields below, and is held during a ping
	takenBack bool
	busy      int // statements whose answers are not read yet
	heartbeat *time.Timer
}

// Lend keeps tx alive with a ping at each interval, until it is taken back or the limit has passed.
func Lend(tx *store.Tx, interval, limit time.Duration) *Loan {
	l := &Loan{Tx: tx}
	if !tx.Own || tx.Pgx == nil {
		return l
	}
	deadline := time.Now().Add(limit)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.heartbeat = time.AfterFunc(interval, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.takenBack || time.Now().After(deadline) {
			return
		}
		if l.busy == 0 {
			// A dead connection fails the next statement too.
			_ = store.DespiteCancel(context.Background(), 0, l.Pgx.Conn().Ping)
		}
		l.heartbeat.Reset(interval)
	})
	return l
}

// Guarded returns the transaction as the work may see it.
func (l *Loan) Guarded() Handle {
	if l.SQL != nil {
		return Handle{SQL: l.SQL}
	}
	return Handle{Pgx: &guardedTx{Tx: l.Pgx, loan: l}}
}

// TakeBack refuses the work's further statements on pgx.
func (l *Loan) TakeBack() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.takenBack = true
	if l.heartbeat != nil {
		l.heartbeat.Stop()
	}
}

// Use runs fn. Unless that succeeds, it takes the transaction back and rolls it back.
func (l *Loan) Use(ctx context.Context, fn Func) error {
	return l.run(ctx, fn, func() {
		l.TakeBack()
		l.Abort(ctx)
	})
}

// Savepoint starts a nested transaction, for UseSavepoint.
func (l *Loan) Savepoint(ctx context.Context) (*store.Tx, error) {
	return guarded(l, func() (*store.Tx, error) { return l.Tx.Savepoint(ctx) })
}

// UseSavepoint runs fn, and keeps its writes only if it succeeds.
func (l *Loan) UseSavepoint(ctx context.Context, savepoint *store.Tx, fn Func) error {
	rollBack := func() {
		_ = l.exclusively(func() error { return store.DespiteCancel(ctx, 0, savepoint.Rollback) })
	}
	if err := l.run(ctx, fn, rollBack); err != nil {
		return err
	}
	err := l.exclusively(func() error { return store.DespiteCancel(ctx, 0, savepoint.Commit) })
	if err != nil {
		rollBack()
	}
	return Explain(err)
}

// run calls undo if fn fails, panics or spoils the transaction.
func (l *Loan) run(ctx context.Context, fn Func, undo func()) error {
	succeeded := false
	defer func() {
		if !succeeded {
			undo()
		}
	}()
	if err := fn(ctx, l.Guarded()); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch txStatus(l.Pgx) { // with database/sql, only the next statement tells
	case 'E':
		return ErrFailed
	case 'I': // after a ROLLBACK statement, the result would be saved without its writes
		return ErrEnded
	}
	succeeded = true
	return nil
}

// acquire admits one statement, until release.
func (l *Loan) acquire() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.takenBack {
		return ErrTakenBack
	}
	if l.busy == 0 && txStatus(l.Pgx) == 'I' { // the statement would commit by itself
		return ErrEnded
	}
	l.busy++
	return nil
}

func (l *Loan) release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.busy--
}

// exclusively runs call as one statement.
func (l *Loan) exclusively(call func() error) error {
	if err := l.acquire(); err != nil {
		return err
	}
	defer l.release()
	return call()
}

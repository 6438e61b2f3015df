package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgidem/pgidem/internal/store"
)

var (
	errTxFailed = fmt.Errorf("%w: one of its statements failed, and the function returned no error", ErrNotCommitted)
	errTxEnded  = errors.New("pgidem: the transaction was ended before the result was saved, and the function must neither commit nor roll it back")
)

// A workTx is a transaction while the user's work has it.
//
// The server ends one of the SDK's own that is idle for a whole lease, so that a paused process
// cannot keep its locks. A live process prevents that with a ping between the work's statements.
type workTx struct {
	*store.Tx

	mu        sync.Mutex // guards the fields below, and is held during a ping
	closed    bool
	busy      int // statements whose answers are not read yet
	heartbeat *time.Timer
}

func (e *Engine) newWorkTx(tx *store.Tx) *workTx {
	w := &workTx{Tx: tx}
	if !tx.Own || tx.Pgx == nil {
		return w
	}
	deadline := time.Now().Add(e.cfg.MaxRun)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.heartbeat = time.AfterFunc(e.renewEvery(), func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.closed || time.Now().After(deadline) {
			return
		}
		if w.busy == 0 {
			_ = detached(e.life, 0, w.Pgx.Conn().Ping) // a dead connection fails the next statement too
		}
		w.heartbeat.Reset(e.renewEvery())
	})
	return w
}

// acquire admits one statement, until release.
func (w *workTx) acquire() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return errAttemptEnded
	}
	w.busy++
	return nil
}

func (w *workTx) release() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.busy--
}

// exclusively runs call as one statement.
func (w *workTx) exclusively(call func() error) error {
	if err := w.acquire(); err != nil {
		return err
	}
	defer w.release()
	return call()
}

// close takes the transaction back from the work.
func (w *workTx) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	if w.heartbeat != nil {
		w.heartbeat.Stop()
	}
}

// use runs fn, and rolls back part (the transaction, or a savepoint in it) unless fn succeeds.
func (w *workTx) use(ctx context.Context, fn func(context.Context, pgx.Tx) error, part *store.Tx) error {
	succeeded := false
	defer func() {
		switch {
		case succeeded:
		case part == w.Tx:
			w.close()
			rollback(ctx, part)
		default:
			_ = w.exclusively(func() error { rollback(ctx, part); return nil })
		}
	}()
	if err := fn(ctx, &guardedTx{Tx: w.Pgx, work: w}); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	switch txStatus(w.Pgx) {
	case 'E':
		return errTxFailed
	case 'I': // after a ROLLBACK statement, the result would be saved without its writes
		return errTxEnded
	}
	succeeded = true
	return nil
}

// nest runs fn under a savepoint.
func (w *workTx) nest(ctx context.Context, fn func(context.Context, pgx.Tx) error) error {
	var savepoint *store.Tx
	err := w.exclusively(func() (err error) {
		savepoint, err = w.Savepoint(ctx)
		return err
	})
	if errors.Is(err, errAttemptEnded) {
		return err
	} else if err != nil {
		return unavailable(ctx, err)
	}
	if err := w.use(ctx, fn, savepoint); err != nil {
		return err
	}
	return w.exclusively(func() error { return detached(ctx, 0, savepoint.Commit) })
}

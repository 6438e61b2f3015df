package engine

import (
	"context"
	"sync"

	"github.com/pgidem/pgidem/internal/send"
	"github.com/pgidem/pgidem/internal/store"
	"github.com/pgidem/pgidem/internal/worktx"
)

// enclosingTxKey finds, in a context, a transaction that commits before the attempt does: a step's,
// or one outside any attempt. An attempt that starts inside it has another key, and does not join it.
type enclosingTxKey struct{ attempt *Attempt }

type enclosingTx struct {
	worktx.Handle
	on    store.DB // where it began, if it is outside any attempt
	after *callbacks
}

func withEnclosingTx(ctx context.Context, tx enclosingTx) context.Context {
	return context.WithValue(ctx, enclosingTxKey{Current(ctx)}, tx)
}

// callbacks run when a transaction has ended, whether or not it committed.
type callbacks struct {
	mu  sync.Mutex // guards all
	all []func()
}

func (c *callbacks) add(callback func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.all = append(c.all, callback)
}

func (c *callbacks) run() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, callback := range c.all {
		callback()
	}
}

// JoinTx runs fn in the transaction that ctx's work belongs in, or in a new one on db.
func JoinTx(ctx context.Context, db store.DB, fn worktx.Func) error {
	a := Current(ctx)
	enclosing, ok := ctx.Value(enclosingTxKey{a}).(enclosingTx)
	inside := func(ctx context.Context, tx worktx.Handle) error {
		enclosing.Handle = tx
		return fn(withEnclosingTx(ctx, enclosing), tx)
	}
	switch {
	case ok:
		if err := enclosing.admit(ctx, a, db); err != nil {
			return err
		}
		return enclosing.Nest(ctx, inside)
	case a != nil:
		return WithTx(ctx, db, fn)
	default:
		enclosing = enclosingTx{on: db, after: new(callbacks)}
		defer enclosing.after.run()
		return worktx.Run(ctx, db, inside)
	}
}

// admit fails unless writes that were meant for db can go into the transaction. a may be nil.
func (t enclosingTx) admit(ctx context.Context, a *Attempt, db store.DB) error {
	switch err := t.RequireDriver(db); {
	case err != nil:
		return err
	case a != nil:
		return a.engine.requireSameDatabase(ctx, db)
	case t.on.Is(db):
		return nil
	default:
		return unlessOtherDatabase(ctx, send.RequireSame(ctx, t.DB(), db))
	}
}

// CurrentTx returns the open transaction that JoinTx would join, or the zero Handle.
func CurrentTx(ctx context.Context) worktx.Handle { return carriedTx(ctx).Handle }

// carriedTx returns the open transaction that ctx carries. Without one, its after is nil.
func carriedTx(ctx context.Context) enclosingTx {
	a := Current(ctx)
	if enclosing, ok := ctx.Value(enclosingTxKey{a}).(enclosingTx); ok || a == nil {
		return enclosing
	}
	if tx := a.writes.current(); tx != nil {
		return enclosingTx{Handle: tx.Guarded(), after: &a.writes.after}
	}
	return enclosingTx{}
}

// join calls write, which sends so many bytes, under a savepoint of the transaction that ctx carries, and
// after once that transaction has ended. It reports false, and calls neither, if there is none.
func (e *Engine) join(ctx context.Context, bytes int, after func(), write func(context.Context, *store.Tx) error) (joined bool, err error) {
	tx := carriedTx(ctx)
	if tx.after == nil {
		return false, nil
	}
	if a := Current(ctx); a == nil || a.engine != e { // an attempt's own transaction has been checked
		if err := e.requireSameDatabase(ctx, tx.DB()); err != nil {
			return true, err
		}
	}
	// Each try waits briefly for a lock, and has a deadline of its own. One that passed
	// during a wait would close the connection, and so end the caller's transaction.
	patient, cancel := store.WithTimeout(ctx, 0)
	defer cancel()
	err = store.WhileBusy(patient, func(context.Context) error { return e.underSavepoint(ctx, tx.DB(), bytes, write) })
	if err != nil {
		return true, unavailable(ctx, err)
	}
	tx.after.add(after)
	return true, nil
}

func (e *Engine) underSavepoint(ctx context.Context, tx store.DB, bytes int, write func(context.Context, *store.Tx) error) error {
	savepoint, err := e.store.BeginOn(ctx, tx, 0)
	if err != nil {
		return err
	}
	limited, cancel := store.WithTimeout(ctx, bytes)
	defer cancel()
	if Current(ctx) == nil { // no attempt has bounded this transaction, which is about to lock a key
		err = savepoint.LimitIdling(limited, e.cfg.MaxRun)
	}
	if err == nil {
		err = write(limited, savepoint)
	}
	if err == nil {
		err = savepoint.Commit(limited)
	}
	if err != nil {
		savepoint.Abort(ctx)
	}
	return err
}

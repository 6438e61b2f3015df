package engine

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/pgidem/pgidem/internal/store"
	"github.com/pgidem/pgidem/internal/worktx"
)

// enclosingTxKey finds, in a context, a transaction that commits before the attempt does: a step's,
// or one outside any attempt. An attempt that starts inside it has another key, and does not join it.
type enclosingTxKey struct{ attempt *Attempt }

func withEnclosingTx(ctx context.Context, tx pgx.Tx) context.Context {
	return context.WithValue(ctx, enclosingTxKey{Current(ctx)}, tx)
}

// JoinTx runs fn in the transaction that ctx's work belongs in, or in a new one on db.
func JoinTx(ctx context.Context, db store.Beginner, fn worktx.Func) error {
	a := Current(ctx)
	if enclosing, ok := ctx.Value(enclosingTxKey{a}).(pgx.Tx); ok {
		db = enclosing
	} else if a != nil {
		return WithTx(ctx, fn)
	}
	return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error { return fn(withEnclosingTx(ctx, tx), tx) })
}

// CurrentTx returns the open transaction that JoinTx would join, or nil.
func CurrentTx(ctx context.Context) pgx.Tx {
	a := Current(ctx)
	if enclosing, ok := ctx.Value(enclosingTxKey{a}).(pgx.Tx); ok || a == nil {
		return enclosing
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed || a.tx == nil || a.tx.Pgx == nil {
		return nil
	}
	return a.tx.Guarded()
}

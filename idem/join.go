package idem

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/pgidem/pgidem/internal/engine"
)

// JoinTx is the transaction helper for a store layer that runs both inside attempts and outside them.
// If fn fails, its writes are undone at once. Otherwise they commit:
//
//   - inside a [StepTx] or another JoinTx, with that transaction;
//   - elsewhere in an attempt, with its result: JoinTx is then [WithTx], and has its rules;
//   - outside an attempt, when fn returns, in a transaction of their own on db.
//
// db must lead to the Client's database, since it is used only in the last case.
func JoinTx(ctx context.Context, db Beginner, fn func(context.Context, pgx.Tx) error) error {
	if db == nil {
		return errors.New("pgidem: db is nil: pass a pool, a connection or a transaction")
	}
	return engine.JoinTx(ctx, db, fn)
}

// CurrentTx returns the transaction that [JoinTx] would join, if it has begun. Read through it: the
// pool cannot see writes that wait for the result, and may have no second connection to give.
//
// Like any transaction it runs one statement at a time, and one that fails spoils it.
func CurrentTx(ctx context.Context) (tx pgx.Tx, ok bool) {
	tx = engine.CurrentTx(ctx)
	return tx, tx != nil
}

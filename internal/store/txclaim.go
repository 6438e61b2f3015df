package store

import (
	"context"

	"github.com/pgidem/pgidem/db"
	"github.com/pgidem/pgidem/internal/send"
)

// A claim that wins inside a transaction is followed by a savepoint, so that the work's writes
// can be rolled back without it.
var (
	startWork = send.Command("SAVEPOINT pgidem_work")
	endWork   = send.Command("RELEASE SAVEPOINT pgidem_work")
)

// Claim is Store.Claim inside the transaction.
func (t *Tx) Claim(ctx context.Context, c *Claim) (Row, error) {
	var inserted int64
	claim := send.Into(&inserted, (*db.Queries).ClaimKeyInTx, db.ClaimKeyInTxParams{
		Token: c.Token, Key: c.Key, Scope: c.Scope, Fingerprint: c.Fingerprint, Operation: c.Operation, OperationNamed: c.OperationNamed,
		Labels: c.Labels, AtMostOnce: c.AtMostOnce, RetentionMs: milliseconds(c.Retention),
		Owner: t.store.cfg.Owner, LeaseMs: milliseconds(t.store.cfg.Lease), LockTimeoutMs: send.Setting(send.BriefWait),
	})
	endClaim := send.Into(&t.id, (*db.Queries).EndClaim, send.Setting(t.IdleLimit))
	if err := t.Try(ctx, claim, endClaim, startWork); err != nil {
		return Row{}, err
	}
	if inserted == 1 {
		return c.freshRow(), nil
	}
	var row Row
	if err := t.Try(ctx, append([]send.Statement{endWork}, send.Pinned(send.BriefWait, readKey(c.ID, &row))...)...); err != nil {
		return Row{}, err
	}
	if row.State == StateNone {
		t.store.sender.MetLock()
		return Row{}, ErrBusy
	}
	return row, nil
}

// Resume is Store.Resume inside the transaction, for a key that has no steps.
func (t *Tx) Resume(ctx context.Context, c *Claim, seen Row) (*Progress, error) {
	var p Progress
	err := t.Try(ctx, append(send.Pinned(send.BriefWait, lockKeyForClaim(c.ID), t.store.resumeKey(c, seen, &p.ReadAt)), startWork)...)
	if err == nil && p.ReadAt.IsZero() {
		err = ErrBusy
	}
	return &p, err
}

// Replace is Store.Replace inside the transaction.
func (t *Tx) Replace(ctx context.Context, c *Claim, expired Row) (Row, error) {
	forget := forgetKey(Hold{ID: c.ID, Token: expired.Token})
	if err := t.Try(ctx, send.Pinned(send.BriefWait, lockKeyForClaim(c.ID), forget)...); err != nil {
		return Row{}, err
	}
	return t.Claim(ctx, c)
}

// StoreOperation turns the claim that this transaction won into an operation that is due, and has had no attempt.
func (t *Tx) StoreOperation(ctx context.Context, c *Claim) error {
	statements := append([]send.Statement{makeRecoverable(c, true), insertOperation(c)}, c.release(c.Hold, 0)...)
	return t.Try(ctx, send.Pinned(send.BriefWait, statements...)...)
}

// RollBackWork rolls back what was written since the claim.
func (t *Tx) RollBackWork(ctx context.Context) error {
	return t.Exec(ctx, "ROLLBACK TO SAVEPOINT pgidem_work")
}

// SaveOwn writes the result of the claim that this transaction won.
func (t *Tx) SaveOwn(ctx context.Context, save *Save) error {
	var rows int64
	err := t.sendLast(ctx, endWork, send.Into(&rows, (*db.Queries).SaveOwnKey, db.SaveOwnKeyParams{
		Token: save.Token, Key: save.Key, Scope: save.Scope, Result: save.Result, RetentionMs: milliseconds(save.Retention),
	}))
	if err == nil && rows == 0 {
		return ErrNotHeld
	}
	return err
}

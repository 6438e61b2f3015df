package send_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/pgidem/pgidem/db"
	"github.com/pgidem/pgidem/internal/conns"
	"github.com/pgidem/pgidem/internal/send"
)

const cancelSelf = "SELECT pg_cancel_backend(pg_backend_pid()), pg_sleep(60)"

// The cancel stands in for a lock timeout that Postgres reports as one, which no test can bring about at will.
func TestACancelEndsABriefWaitAsALockTimeoutDoes(t *testing.T) {
	r, ctx, cancelled := newRig(t, nil), t.Context(), statement(cancelSelf)
	pool := stdlib.OpenDBFromPool(r.Pool)
	defer pool.Close()
	inside := func(tx *send.Tx, err error) error {
		r.must(err)
		defer func() { r.must(tx.Rollback(ctx)) }()
		return tx.Try(ctx, cancelled)
	}
	for way, err := range map[string]error{
		"grouped":      r.sender.Grouped(ctx, send.Other, send.Row{}, 0, cancelled),
		"alone":        r.sender.Alone(ctx, send.BriefWait, cancelled),
		"a pool's":     inside(r.sender.BeginOn(ctx, r.Pool)),
		"database/sql": inside(r.sender.BeginSQL(ctx, pool, time.Minute)),
	} {
		if !errors.Is(err, send.ErrBusy) {
			t.Errorf("%s: %v", way, err)
		}
	}
}

func TestOtherCancelsKeepTheirCause(t *testing.T) {
	r := newRig(t, nil)
	pool := stdlib.OpenDBFromPool(r.Pool)
	defer pool.Close()
	tx, err := r.sender.BeginSQL(t.Context(), pool, time.Minute)
	r.must(err)
	defer func() { r.must(tx.Rollback(t.Context())) }()

	ended, end := context.WithCancel(t.Context())
	end()
	for what, err := range map[string]error{
		"an operator's statement": r.sender.Once(t.Context(), statement(cancelSelf)),
		"a long wait":             r.sender.Alone(t.Context(), conns.Timeout, statement(cancelSelf)),
		"a statement timeout":     r.sender.Alone(t.Context(), send.BriefWait, send.Command("SET LOCAL statement_timeout = 500"), statement("SELECT pg_sleep(60)")),
		// lib/pq cancels the statement when its context ends.
		"a caller who left": tx.Try(ended, func(_ context.Context, conn db.DBTX) error { return statement(cancelSelf)(t.Context(), conn) }),
	} {
		if errors.Is(err, send.ErrBusy) || conns.SQLState(err) != pgerrcode.QueryCanceled {
			t.Errorf("%s: %v", what, err)
		}
	}
}

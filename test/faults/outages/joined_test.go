package outages

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"golang.org/x/sync/errgroup"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/idem/idemsql"
)

type order = *idem.Operation[string, string]

// An orderCall joins the transaction that its context carries.
type orderCall func(context.Context, order) error

var orderRef = idem.Ref{Key: "order-1"}

func startOrder(ctx context.Context, o order) error  { return o.Start(ctx, orderRef, "input") }
func signalOrder(ctx context.Context, o order) error { return o.Signal(ctx, orderRef, "answer", "yes") }
func cancelOrder(ctx context.Context, o order) error {
	return o.Cancel(ctx, orderRef, idem.FinalError{Code: "withdrawn"})
}

func (r *rig) registerOrder() order {
	operation, err := idem.Register(r.Client, idem.Definition[string, string]{
		Name: "order", Run: func(ctx context.Context, _ string) (string, error) { return succeed(ctx) },
	})
	r.must(err)
	return operation
}

func (r *rig) wantLockedOut(err error) {
	if !errors.Is(err, idem.ErrUnavailable) || errors.Is(err, idem.ErrInProgress) || !strings.Contains(err.Error(), "locked") {
		r.Errorf("a call that met the key's lock returned %v", err)
	}
}

// A deadline that came first would close the connection, and so end the caller's transaction.
// Whoever is second in the queue for a row waits twice.
func TestCallsThatGiveUpOnALockedKeySpareTheirTransactions(t *testing.T) {
	r := newRig(t, idem.Config{})
	operation := r.registerOrder()
	_, err := operation.Do(r.ctx(), orderRef, "input")
	r.must(err)
	r.must(pgx.BeginFunc(r.ctx(), r.Pool, func(rival pgx.Tx) error {
		_, err := rival.Exec(r.ctx(), "SELECT FROM idem_keys FOR UPDATE")
		r.must(err)
		var queue errgroup.Group
		for _, call := range []orderCall{cancelOrder, signalOrder} {
			queue.Go(func() error {
				return idem.JoinTx(r.ctx(), r.app, func(ctx context.Context, tx pgx.Tx) error {
					r.wantLockedOut(call(ctx, operation))
					return post(ctx, tx)
				})
			})
			time.Sleep(500 * time.Millisecond)
		}
		return queue.Wait()
	}))
}

// ErrInProgress would read as "it is running already", although the other transaction may roll back.
func TestAStartBehindAnUncommittedOneDoesNotSayThatItIsInProgress(t *testing.T) {
	r := newRig(t, idem.Config{})
	operation := r.registerOrder()
	r.must(idem.JoinTx(r.ctx(), r.app, func(ctx context.Context, _ pgx.Tx) error {
		r.must(startOrder(ctx, operation))
		r.wantLockedOut(startOrder(r.ctx(), operation))
		r.wantLockedOut(idem.JoinTx(r.ctx(), r.app, func(ctx context.Context, _ pgx.Tx) error { return startOrder(ctx, operation) }))
		return nil
	}))
}

func TestAStalledJoinTxFreesTheKeyAfterMaxRun(t *testing.T) {
	t.Parallel()
	for driver, joinTx := range map[string]func(*rig, func(context.Context) error) error{
		"pgx": func(r *rig, fn func(context.Context) error) error {
			return idem.JoinTx(r.ctx(), r.app, func(ctx context.Context, _ pgx.Tx) error { return fn(ctx) })
		},
		"database/sql": func(r *rig, fn func(context.Context) error) error {
			db := stdlib.OpenDBFromPool(r.app)
			defer db.Close()
			return idemsql.JoinTx(r.ctx(), db, func(ctx context.Context, _ *sql.Tx) error { return fn(ctx) })
		},
	} {
		t.Run(driver, func(t *testing.T) {
			r := newRig(t, idem.Config{Lease: time.Second, MaxRun: time.Second})
			operation := r.registerOrder()
			err := joinTx(r, func(ctx context.Context) error {
				r.must(startOrder(ctx, operation))
				r.must(joinTx(r, func(ctx context.Context) error { return startOrder(ctx, operation) }))
				return nil
			})
			if err == nil {
				t.Error("the stalled transaction committed")
			}
		})
	}
}

func TestJoinTxKeepsTheApplicationsOwnIdleLimit(t *testing.T) {
	r := newRig(t, idem.Config{})
	operation := r.registerOrder()
	var limit string
	r.must(idem.JoinTx(r.ctx(), r.app, func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, "SET LOCAL idle_in_transaction_session_timeout = '7s'")
		r.must(err)
		r.must(startOrder(ctx, operation))
		return tx.QueryRow(ctx, "SHOW idle_in_transaction_session_timeout").Scan(&limit)
	}))
	if limit != "7s" {
		t.Errorf("the limit is %s", limit)
	}
}

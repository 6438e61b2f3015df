package idem_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/internal/testdb"
)

// takeoverOfOpenKey is on the wire when a takeover names the status that it saw.
const takeoverOfOpenKey = "\x00\x00\x00\x04open"

func TestATakeoverThatArrivesAfterItsSaveChangesNothing(t *testing.T) {
	r := newRig(t, idem.Config{Lease: time.Hour})
	testdb.Exec(t, r.pool, "CREATE TABLE orders (id serial)")
	order := func(ctx context.Context) (string, error) {
		return "placed", idem.WithTx(ctx, func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Exec(ctx, "INSERT INTO orders DEFAULT VALUES")
			return err
		})
	}
	_, _ = r.hold(r.client, twentyDollars).finish(errProvider)

	client, proxy := r.proxied(idem.Config{Lease: time.Hour})
	held := proxy.HoldRequest(takeoverOfOpenKey)
	if _, err := idem.Do(t.Context(), client, twentyDollars, order); err != nil {
		t.Fatal(err)
	}
	deliver := <-held
	deliver()

	r.age(2 * time.Hour)
	result, err := idem.Do(t.Context(), r.client, twentyDollars, order)
	if orders := testdb.Value[int](t, r.pool, "SELECT count(*) FROM orders"); err != nil || !result.Replayed || orders != 1 {
		t.Fatalf("%+v, %v, with %d orders", result, err, orders)
	}
}

func TestARetryThatFailsLeavesCrashedWorkHalfDone(t *testing.T) {
	r := newRig(t, idem.Config{Lease: time.Hour})
	r.hold(r.client, twentyDollars)
	r.age(2 * time.Hour)
	for range 2 {
		if _, err := r.hold(r.client, twentyDollars).finish(errProvider); !errors.Is(err, errProvider) {
			t.Fatal(err)
		}
	}
	r.age(1000 * time.Hour)
	if report, err := r.client.Prune(t.Context(), idem.PruneOptions{}); err != nil || report.Deleted != 0 {
		t.Fatalf("%+v, %v", report, err)
	}
	r.wantRefusal(twentyDollars, idem.ErrInDoubt)
}

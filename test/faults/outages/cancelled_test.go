package outages

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/internal/testkit"
)

// Now and then Postgres reports a lock timeout as a cancel. No test can bring that about at will,
// so a trigger cancels each call's first insert in its place.
func TestACallAsksAgainWhenItsStatementIsCancelled(t *testing.T) {
	r := newRig(t, idem.Config{})
	r.Exec(`
		CREATE SEQUENCE inserts;
		CREATE FUNCTION cancel_first() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF nextval('inserts') = 1 THEN PERFORM pg_cancel_backend(pg_backend_pid()), pg_sleep(60); END IF;
			RETURN NULL;
		END $$;
		CREATE TRIGGER cancel_first BEFORE INSERT ON idem_keys EXECUTE FUNCTION cancel_first();
		CREATE TRIGGER cancel_first BEFORE INSERT ON idem_steps EXECUTE FUNCTION cancel_first()`)
	wantSecondTry := func(name string, call func(context.Context) error) {
		r.Exec("SELECT setval('inserts', 1, false)")
		if err := call(r.ctx()); err != nil {
			t.Errorf("%s: %v", name, err)
		} else if testkit.Value[int](t, r.Pool, "SELECT last_value FROM inserts") < 2 {
			t.Errorf("%s was not sent again", name)
		}
	}
	wantSecondTry("Do", r.do)
	wantSecondTry("DoTx", r.doTx)

	operation := r.registerOrder()
	r.must(idem.JoinTx(r.ctx(), r.app, func(ctx context.Context, tx pgx.Tx) error {
		wantSecondTry("Start", func(context.Context) error { return startOrder(ctx, operation) })
		wantSecondTry("Signal", func(context.Context) error { return signalOrder(ctx, operation) })
		wantSecondTry("Cancel", func(context.Context) error { return cancelOrder(ctx, operation) })
		return post(ctx, tx)
	}))
	if entries := r.Count("ledger"); entries != 2 {
		t.Errorf("DoTx and JoinTx committed %d entries", entries)
	}
}

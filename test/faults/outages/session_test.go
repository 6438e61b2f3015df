package outages

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/internal/testkit"
)

// Behind a pooler the application gets the sessions that pgidem has used.
func TestEveryWriteHasItsSettingsAndTheApplicationKeepsItsOwn(t *testing.T) {
	t.Parallel()
	for name, configure := range map[string]func(*pgxpool.Config){
		"no hook": func(*pgxpool.Config) {},
		"a hook that resets the session": func(cfg *pgxpool.Config) {
			cfg.AfterRelease = func(conn *pgx.Conn) bool {
				_, err := conn.Exec(context.Background(), "RESET ALL")
				return err == nil
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, idem.Config{})
			r.Exec(`
				CREATE VIEW settings AS SELECT concat_ws(', ',
					current_setting('transaction_isolation'), current_setting('lock_timeout'), current_setting('enable_seqscan')) AS entry;
				CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO ledger TABLE settings; RETURN NULL; END';
				CREATE TRIGGER note AFTER INSERT OR UPDATE ON idem_keys FOR EACH ROW EXECUTE FUNCTION note();
				ALTER DATABASE ` + r.Pool.Config().ConnConfig.Database + ` SET default_transaction_isolation = serializable`)
			r.connect(idem.Config{}, configure)
			for range 5 {
				r.must(r.do(r.ctx()))
			}
			if pinned := r.Count("ledger WHERE entry = 'read committed, 50ms, off'"); pinned != 10 {
				t.Errorf("%d of five claims and five saves had their settings", pinned)
			}
			r.warmUp(func(ctx context.Context) error {
				var untouched bool
				if err := r.app.QueryRow(ctx, "SELECT entry LIKE '%, 0, on' FROM settings").Scan(&untouched); err != nil || !untouched {
					t.Errorf("the application's session has pgidem's settings, or failed: %v", err)
				}
				return nil
			})
		})
	}
}

// A migration locks the table for longer than the session's lock timeout.
func TestCallsWaitForALockedTable(t *testing.T) {
	t.Parallel()
	for name, call := range map[string]func(*rig) error{
		"Do":    func(r *rig) error { return r.do(r.ctx()) },
		"Check": func(r *rig) error { return r.Client.Check(r.ctx()) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, idem.Config{})
			migration, err := r.Pool.Begin(r.ctx())
			r.must(err)
			_, err = migration.Exec(r.ctx(), "LOCK TABLE idem_keys")
			r.must(err)
			ended := make(chan error)
			time.AfterFunc(1500*time.Millisecond, func() { ended <- migration.Commit(r.ctx()) })
			r.must(errors.Join(call(r), <-ended))
		})
	}
}

func TestAClientNeverHasMoreThanNineConnections(t *testing.T) {
	var open, most atomic.Int64
	r := newRig(t, idem.Config{})
	r.connect(idem.Config{Lease: 3 * time.Second}, func(cfg *pgxpool.Config) {
		cfg.AfterConnect = func(context.Context, *pgx.Conn) error {
			if now := open.Add(1); now > most.Load() {
				most.Store(now)
			}
			return nil
		}
		cfg.BeforeClose = func(*pgx.Conn) { open.Add(-1) }
	})
	finish := r.hold("live")
	large := incompressible(100 << 10)
	r.proxy.SetDelay(10 * time.Millisecond)
	testkit.Together(30, func(i int) {
		for range 10 {
			_ = r.run(t.Context(), func(context.Context) (string, error) { return large[:i%2*len(large)], nil })
			_ = r.Client.Check(t.Context())
		}
	})
	_ = finish()
	r.must(r.Client.Close(r.ctx()))
	if most.Load() < 2 || most.Load() > 9 || open.Load() != 0 {
		t.Errorf("%d connections were open at once, and %d are still", most.Load(), open.Load())
	}
}

// A pooler may announce the process ID of the session behind it, by chance. It has opened that
// session with a start-up message of its own.
func TestASessionThatAPoolerHasOpenedKeepsNoSettings(t *testing.T) {
	r := newRig(t, idem.Config{})
	var closed, changed atomic.Int64
	r.rewire(idem.Config{}, asPooler, func(cfg *pgxpool.Config) {
		cfg.BeforeClose = func(conn *pgx.Conn) {
			var seqScan string
			if closed.Add(1); conn.QueryRow(context.Background(), "SHOW enable_seqscan").Scan(&seqScan) == nil && seqScan != "on" {
				changed.Add(1)
			}
		}
	})
	r.must(r.do(r.ctx()))
	r.must(r.Client.Close(r.ctx()))
	if closed.Load() == 0 || changed.Load() > 0 {
		t.Errorf("%d of %d sessions kept pgidem's settings", changed.Load(), closed.Load())
	}
}

func TestTheConnectionsOfABurstCloseWhileRecoveryPolls(t *testing.T) {
	r := newRig(t, idem.Config{})
	r.connect(idem.Config{RecoverEvery: 1500 * time.Millisecond}, func(pool *pgxpool.Config) { pool.HealthCheckPeriod = 2 * time.Second })
	_, err := idem.Register(r.Client, idem.Definition[string, string]{
		Name: "idle", Run: func(ctx context.Context, _ string) (string, error) { return succeed(ctx) },
	})
	r.must(err)
	r.Await("several connections", func() bool {
		r.warmUp(r.do)
		return r.proxy.Connections() > 2
	})
	r.app.Reset()
	r.Await("one connection", func() bool { return r.proxy.Connections() == 1 })
}

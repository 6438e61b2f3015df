package outages

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/migrations"
)

type tenantKey struct{}

func (r *rig) as(tenant string) context.Context {
	return context.WithValue(r.ctx(), tenantKey{}, tenant)
}

func TestHooksThatNeedATenantDoNotStopDo(t *testing.T) {
	t.Parallel()
	hasTenant := func(ctx context.Context) bool { return ctx.Value(tenantKey{}) != nil }
	mustHaveTenant := func(ctx context.Context) { _ = ctx.Value(tenantKey{}).(string) }
	for name, configure := range map[string]func(*pgxpool.Config){
		"PrepareConn panics": func(cfg *pgxpool.Config) {
			cfg.PrepareConn = func(ctx context.Context, _ *pgx.Conn) (bool, error) { mustHaveTenant(ctx); return true, nil }
		},
		"PrepareConn fails": func(cfg *pgxpool.Config) {
			cfg.PrepareConn = func(ctx context.Context, _ *pgx.Conn) (bool, error) {
				if !hasTenant(ctx) {
					return true, errors.New("no tenant")
				}
				return true, nil
			}
		},
		"BeforeAcquire refuses": func(cfg *pgxpool.Config) {
			cfg.BeforeAcquire = func(ctx context.Context, _ *pgx.Conn) bool { return hasTenant(ctx) } //nolint:staticcheck // programs still set it
		},
		"AfterConnect panics": func(cfg *pgxpool.Config) {
			cfg.AfterConnect = func(ctx context.Context, _ *pgx.Conn) error { mustHaveTenant(ctx); return nil }
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, idem.Config{})
			r.connect(idem.Config{}, configure)
			for _, call := range calls {
				r.must(call(r, r.as("acme")))
			}
			r.must(r.Client.Check(r.ctx()))
		})
	}
}

func TestHooksThatNeedNoContextKeepTheirEffect(t *testing.T) {
	r := newRig(t, idem.Config{})
	var connecting, connected, prepared, released, closed atomic.Int64
	var refusal atomic.Pointer[error]
	r.connect(idem.Config{}, func(cfg *pgxpool.Config) {
		cfg.BeforeConnect = func(context.Context, *pgx.ConnConfig) error { connecting.Add(1); return nil }
		cfg.AfterConnect = func(context.Context, *pgx.Conn) error { connected.Add(1); return nil }
		cfg.PrepareConn = func(context.Context, *pgx.Conn) (bool, error) {
			if err := refusal.Load(); err != nil {
				return true, *err
			}
			return prepared.Add(1) > 1, nil
		}
		cfg.AfterRelease = func(*pgx.Conn) bool { released.Add(1); return true }
		cfg.BeforeClose = func(*pgx.Conn) { closed.Add(1) }
	})
	r.must(r.do(r.ctx()))
	r.Await("the hooks of a claim and a save", func() bool { return prepared.Load() >= 3 && released.Load() == prepared.Load()-1 && closed.Load() == 1 })

	refused := errors.New("the role could not be set")
	refusal.Store(&refused)
	if err := r.do(r.ctx()); !errors.Is(err, refused) {
		t.Errorf("Do = %v", err)
	}
	r.must(r.Client.Close(r.ctx()))
	if connecting.Load() < connected.Load() || connected.Load() < 2 || closed.Load() != connected.Load() {
		t.Errorf("%d connections were begun, %d opened and %d closed", connecting.Load(), connected.Load(), closed.Load())
	}
}

// withTenantSchema gives acme tables of its own, which its connections find through search_path.
func (r *rig) withTenantSchema(cfg idem.Config) {
	r.must(migrations.Up(r.Context(), r.URL, migrations.Options{Schema: "acme"}))
	r.connect(cfg, func(cfg *pgxpool.Config) {
		cfg.PrepareConn = func(ctx context.Context, conn *pgx.Conn) (bool, error) {
			path := "public"
			if tenant, ok := ctx.Value(tenantKey{}).(string); ok {
				path = tenant + ", public"
			}
			_, err := conn.Exec(ctx, "SELECT set_config('search_path', $1, false)", path)
			return true, err
		}
	})
}

func (r *rig) wantNamesTheSearchPath(err error) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error(), "search_path") || !strings.Contains(err.Error(), "Config.Schema") || errors.Is(err, idem.ErrLeaseLost) {
		r.Errorf("got %v", err)
	}
}

func TestLeasedCallsAreRefusedWhereTransactionsUseOtherTables(t *testing.T) {
	r := newRig(t, idem.Config{})
	r.withTenantSchema(idem.Config{})
	r.must(r.doTx(r.as("acme")))
	r.wantNamesTheSearchPath(r.do(r.as("acme")))
	r.wantNamesTheSearchPath(r.withTx(r.as("acme")))
	if own, shared := r.Count("acme.idem_keys"), r.Count("public.idem_keys"); own != 1 || shared != 0 {
		t.Errorf("%d keys in the tenant's table, and %d in the other", own, shared)
	}
	r.must(r.withTx(r.as("a_tenant_without_tables")))
}

func TestATenantCannotSignalOrCancelAKeyOfOtherTables(t *testing.T) {
	r := newRig(t, idem.Config{})
	r.withTenantSchema(idem.Config{})
	approval, err := idem.Register(r.Client, idem.Definition[string, string]{
		Name: "approval", Run: func(ctx context.Context, _ string) (string, error) {
			return idem.Await[string](ctx, "answer", idem.AwaitOptions{Timeout: time.Hour})
		},
	})
	r.must(err)
	ref := idem.Ref{Key: "order-1"}
	r.must(approval.Start(r.ctx(), ref, "input"))
	r.wantNamesTheSearchPath(approval.Signal(r.as("acme"), ref, "answer", "yes"))
	r.wantNamesTheSearchPath(approval.Cancel(r.as("acme"), ref, idem.FinalError{Code: "withdrawn"}))
	if news := r.Count("public.idem_steps WHERE kind IN ('signal', 'cancel')"); news != 0 {
		t.Errorf("the other tables' key has got %d of them", news)
	}
}

func TestANamedSchemaServesEveryTenant(t *testing.T) {
	r := newRig(t, idem.Config{})
	r.withTenantSchema(idem.Config{Schema: "public"})
	for _, call := range calls {
		r.must(call(r, r.as("acme")))
	}
	if keys := r.Count("public.idem_keys"); keys != len(calls) {
		t.Errorf("%d keys", keys)
	}
}

func TestALostCommitIsNotJudgedByAnotherTenantsTable(t *testing.T) {
	r := newRig(t, idem.Config{})
	r.withTenantSchema(idem.Config{})
	r.proxy.DropReplyTo(userCommit)
	if err := r.doTx(r.as("acme")); r.Count("ledger") != 1 || err != nil && strings.Contains(err.Error(), "did not commit") {
		t.Errorf("%d entries: %v", r.Count("ledger"), err)
	}
}

func TestWorkThatTurnsToOtherTablesIsToldSo(t *testing.T) {
	r := newRig(t, idem.Config{})
	r.must(migrations.Up(t.Context(), r.URL, migrations.Options{Schema: "acme"}))
	r.wantNamesTheSearchPath(r.run(r.ctx(), func(ctx context.Context) (string, error) {
		return "done", idem.WithTx(ctx, func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Exec(ctx, "SET LOCAL search_path = acme")
			return err
		})
	}))
}

package outages

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/idem/idemhttp"
	"github.com/pgidem/pgidem/internal/testkit"
)

var calls = map[string]func(*rig, context.Context) error{"Do": (*rig).do, "DoTx": (*rig).doTx, "WithTx": (*rig).withTx}

// beginReadOnlySpell ends every session. Those that open before end is called stay read-only.
func (r *rig) beginReadOnlySpell() (end func()) {
	conn, err := r.Pool.Acquire(r.Context())
	r.must(err)
	r.Cleanup(conn.Release)
	var database string
	var pid uint32
	r.must(conn.QueryRow(r.Context(), "SELECT current_database(), pg_backend_pid()").Scan(&database, &pid))
	behindPooler := pid != conn.Conn().PgConn().PID()
	set := func(readOnly string, endSessions bool) {
		_, err := conn.Exec(r.Context(), "BEGIN READ WRITE; ALTER DATABASE "+database+" SET default_transaction_read_only = "+readOnly+"; COMMIT")
		r.must(err)
		if endSessions {
			r.proxy.Cut()
			testkit.Exec(r, testkit.Connect(r, strings.Replace(r.URL, database, "postgres", 1)),
				"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = $1 AND $2", database, behindPooler)
		}
	}
	set("on", true)
	return func() { set("off", behindPooler) } // only a pooler can replace its own sessions
}

func TestCallsSucceedOnceAReadOnlySpellIsOver(t *testing.T) {
	t.Parallel()
	for name, call := range calls {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, idem.Config{})
			end := r.beginReadOnlySpell()
			r.warmUp(func(ctx context.Context) error { return errors.Join(r.app.Ping(ctx), call(r, ctx)) })
			if err := call(r, r.ctx()); !errors.Is(err, idem.ErrUnavailable) || !strings.Contains(err.Error(), "read-only") {
				t.Fatalf("during the spell: %v", err)
			}
			end()
			if failures := r.awaitRecovery(func(ctx context.Context) error { return call(r, ctx) }); failures > 1 {
				t.Errorf("%d calls failed after the spell", failures)
			}
		})
	}
}

func TestPruneSucceedsOnceAReadOnlySpellIsOver(t *testing.T) {
	r := newRig(t, idem.Config{Retention: time.Millisecond})
	r.must(r.do(r.ctx()))
	end := r.beginReadOnlySpell()
	r.warmUp(r.app.Ping)
	end()
	r.Await("a prune to succeed", func() bool {
		_, err := r.Client.Prune(r.ctx(), idem.PruneOptions{})
		return err == nil
	})
	if left := r.Count("idem_keys"); left != 0 {
		t.Errorf("%d keys are left", left)
	}
}

func TestCheckFailsWhileDoWould(t *testing.T) {
	r := newRig(t, idem.Config{})
	end := r.beginReadOnlySpell()
	if doErr, checkErr := r.do(r.ctx()), r.Client.Check(r.ctx()); doErr == nil || checkErr == nil {
		t.Fatalf("during the spell: Do = %v, Check = %v", doErr, checkErr)
	}
	end()
	r.Await("Check to pass", func() bool { return r.Client.Check(r.ctx()) == nil })
	r.must(r.do(r.ctx()))
}

func TestTheFirstCallsPassOverAHostThatIsNoGood(t *testing.T) {
	t.Parallel()
	for name, firstHost := range map[string]func(*rig) string{
		"silent": func(r *rig) string {
			silent, _ := testkit.ProxyFor(r, r.URL)
			silent.SetSilent(true)
			return silent.Addr()
		},
		"full": func(r *rig) string {
			full, _ := testkit.ProxyFor(r, r.URL)
			full.SetFull(true)
			return full.Addr()
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, idem.Config{})
			address, err := url.Parse(r.through)
			r.must(err)
			address.Host = firstHost(r) + "," + address.Host
			r.through = address.String()
			for _, call := range []func(context.Context) error{r.do, func(ctx context.Context) error { return r.Client.Check(ctx) }} {
				r.connect(idem.Config{}, func(*pgxpool.Config) {})
				if failures := r.awaitRecovery(call); failures > 0 {
					t.Errorf("%d calls failed", failures)
				}
			}
		})
	}
}

func TestTheFirstCallPassesOverASilentAddressOfItsHost(t *testing.T) {
	r := newRig(t, idem.Config{})
	silent, _ := testkit.ProxyFor(t, r.URL)
	silent.SetSilent(true)
	r.connect(idem.Config{}, func(cfg *pgxpool.Config) {
		cfg.ConnConfig.LookupFunc = func(context.Context, string) ([]string, error) {
			return []string{silent.Addr(), r.proxy.Addr()}, nil
		}
	})
	r.must(r.do(r.ctx()))
}

// userCommit is how pgx spells the commit of a user's transaction.
const userCommit = "commit\x00"

func TestACommitThatAPoolerAnswersWithFatalIsLookedUp(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"DoTx", "WithTx"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, idem.Config{})
			answered := r.proxy.FatalReplyTo(userCommit)
			r.must(calls[name](r, r.ctx()))
			<-answered
			if entries := r.Count("ledger"); entries != 1 {
				t.Errorf("the ledger has %d entries", entries)
			}
		})
	}
}

func TestAClaimThatAPoolerAnswersWithFatalIsSentAgain(t *testing.T) {
	r := newRig(t, idem.Config{})
	answered := r.proxy.FatalReplyTo("the-key")
	result, err := idem.Do(r.ctx(), r.Client, idem.Request{Key: "the-key"}, succeed)
	if err != nil || result.Attempt != 1 {
		t.Fatalf("%+v, %v", result, err)
	}
	<-answered
}

func TestWithoutAKeyAFatalAnswerToACommitInvitesNoRetry(t *testing.T) {
	r := newRig(t, idem.Config{})
	middleware, err := idemhttp.New(r.Client, idemhttp.Config{Scope: idemhttp.Global})
	r.must(err)
	r.proxy.FatalReplyTo(userCommit)
	response := httptest.NewRecorder()
	middleware(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		r.must(idem.WithTx(request.Context(), post))
	})).ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/", nil))
	if response.Code != http.StatusConflict || response.Header().Get("X-Should-Retry") != "false" || r.Count("ledger") != 1 {
		t.Errorf("%d %s, with %d entries", response.Code, response.Body, r.Count("ledger"))
	}
}

func TestOneConnectionIsEnoughForClaimsSavesAndRenewals(t *testing.T) {
	const lease = 6 * time.Second
	r := newRig(t, idem.Config{Lease: lease})
	finish := r.hold("live")
	r.proxy.SetFull(true)
	if open := r.proxy.Connections(); open != 1 {
		t.Fatalf("%d connections are open", open)
	}

	load, stop := context.WithTimeout(t.Context(), lease*3/2)
	defer stop()
	testkit.Together(9, func(i int) {
		for load.Err() == nil {
			call := r.do
			if i == 0 {
				call = r.Client.Check
			}
			if err := call(t.Context()); err != nil {
				t.Error(err)
				return
			}
			time.Sleep(25 * time.Millisecond)
		}
	})
	r.wantLeaseKept("live", time.Second)
	r.must(finish())
}

func TestACallerWhoLeavesALockedTableSparesTheLastConnection(t *testing.T) {
	r := newRig(t, idem.Config{})
	r.must(r.do(r.ctx()))
	r.proxy.SetFull(true)
	r.must(pgx.BeginFunc(r.ctx(), r.Pool, func(migration pgx.Tx) error {
		_, err := migration.Exec(r.ctx(), "LOCK TABLE idem_keys")
		r.must(err)
		hurried, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := r.do(hurried); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the call that gave up returned %v", err)
		}
		return nil
	}))
	r.must(r.do(r.ctx()))
}

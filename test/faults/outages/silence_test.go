package outages

import (
	"context"
	"database/sql"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/idem/idemhttp"
	"github.com/pgidem/pgidem/idem/idemsql"
	"github.com/pgidem/pgidem/internal/testkit"
)

func TestSilentConnectionsCostOneTimeout(t *testing.T) {
	t.Parallel()
	for name, call := range calls {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, idem.Config{})
			r.warmUp(func(ctx context.Context) error { return call(r, ctx) })
			r.proxy.Silence()
			allowed := 1
			if name == "WithTx" {
				allowed = 2 // one on the client's connections, and one on the application's
			}
			if failures := r.awaitRecovery(func(ctx context.Context) error { return call(r, ctx) }); failures > allowed {
				t.Errorf("%d calls failed", failures)
			}
		})
	}
}

func TestConnectionsThatWentSilentWhileIdleCostNoCall(t *testing.T) {
	r := newRig(t, idem.Config{})
	r.warmUp(r.do)
	r.proxy.Silence()
	time.Sleep(1500 * time.Millisecond)
	if failures := r.awaitRecovery(r.do); failures > 0 {
		t.Errorf("%d calls failed", failures)
	}
}

func TestALeaseOutlivesSilentConnections(t *testing.T) {
	const lease = 6 * time.Second
	r := newRig(t, idem.Config{Lease: lease})
	r.warmUp(r.do)
	finish := r.hold("live")
	r.Await("a renewal", func() bool { return r.Count("idem_leases WHERE key = 'live'") > 0 })

	// Other calls keep the connections in use until shortly before the next renewal.
	for start := time.Now(); time.Since(start) < lease/4; {
		r.warmUp(r.do)
	}
	r.proxy.Silence()
	r.wantLeaseKept("live", lease*3/2)
	r.must(finish())
}

// wantGivenUp silences Postgres, and wants call to say so within one timeout.
func (r *rig) wantGivenUp(call func() error) {
	r.proxy.SetSilent(true)
	r.wantTimedOut(call)
}

// wantTimedOut is wantGivenUp for a call that brings the silence about.
func (r *rig) wantTimedOut(call func() error) {
	start := time.Now()
	err := call()
	took := time.Since(start)
	r.Logf("gave up after %v", took.Round(time.Millisecond))
	if !errors.Is(err, idem.ErrUnavailable) || took > oneTimeout {
		r.Errorf("got %v after %v", err, took)
	}
	r.proxy.SetSilent(false)
	r.proxy.Cut()
}

// silentAfterSavepoint is a tracer that lets a call begin in its caller's transaction, and get no further.
type silentAfterSavepoint struct{ proxy *testkit.Proxy }

func (silentAfterSavepoint) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return ctx
}

func (s silentAfterSavepoint) TraceQueryEnd(_ context.Context, _ *pgx.Conn, end pgx.TraceQueryEndData) {
	if end.CommandTag.String() == "SAVEPOINT" {
		s.proxy.SetSilent(true)
	}
}

func TestEachWaitForASilentPostgresIsBounded(t *testing.T) {
	t.Parallel()
	// inWork tests a call that the work makes, after those in before.
	inWork := func(call func(context.Context) error, before ...func(context.Context) error) func(*rig) {
		return func(r *rig) {
			_ = r.run(r.ctx(), func(ctx context.Context) (string, error) {
				for _, call := range before {
					r.must(call(ctx))
				}
				r.wantGivenUp(func() error { return call(ctx) })
				return "", errors.New("given up")
			})
		}
	}
	withTx := func(ctx context.Context) error { return idem.WithTx(ctx, post) }
	// inTx tests a call about an operation that joins the transaction of the work.
	inTx := func(call orderCall) func(*rig) {
		return func(r *rig) {
			r.connect(idem.Config{}, func(cfg *pgxpool.Config) { cfg.ConnConfig.Tracer = silentAfterSavepoint{r.proxy} })
			operation := r.registerOrder()
			_, _ = idem.DoTx(r.ctx(), r.Client, r.app, idem.Request{Key: "k"}, func(ctx context.Context, _ pgx.Tx) (string, error) {
				r.wantTimedOut(func() error { return call(ctx, operation) })
				return "", errors.New("given up")
			})
		}
	}
	for name, test := range map[string]func(*rig){
		"Start in a transaction":  inTx(startOrder),
		"Signal in a transaction": inTx(signalOrder),
		"Cancel in a transaction": inTx(cancelOrder),
		"Do":                      func(r *rig) { r.wantGivenUp(func() error { return r.do(r.ctx()) }) },
		"Check":                   func(r *rig) { r.wantGivenUp(func() error { return r.Client.Check(r.ctx()) }) },
		"DoTx":                    func(r *rig) { r.wantGivenUp(func() error { return r.doTx(r.ctx()) }) },
		"DoTx on a pool without connections": func(r *rig) {
			r.app.Reset()
			r.wantGivenUp(func() error { return r.doTx(r.ctx()) })
		},
		"DoTx in the caller's transaction": func(r *rig) {
			tx, err := r.app.Begin(r.ctx())
			r.must(err)
			defer func() { _ = tx.Rollback(r.ctx()) }()
			r.wantGivenUp(func() error {
				_, err := idem.DoTx(r.ctx(), r.Client, tx, idem.Request{Key: "k"}, postAndSucceed)
				return err
			})
		},
		"idemsql.DoTx": func(r *rig) {
			db := stdlib.OpenDB(*r.app.Config().ConnConfig)
			defer db.Close()
			r.must(db.PingContext(r.ctx()))
			r.wantGivenUp(func() error {
				_, err := idemsql.DoTx(r.ctx(), r.Client, db, idem.Request{Key: "k"}, func(context.Context, *sql.Tx) (int, error) { return 0, nil })
				return err
			})
		},
		"WithTx":          inWork(withTx),
		"a second WithTx": inWork(withTx, withTx),
		"Step": inWork(func(ctx context.Context) error {
			_, err := idem.Step(ctx, "charge", succeed)
			return err
		}),
		"StepTx": inWork(func(ctx context.Context) error {
			_, err := idem.StepTx(ctx, "post", postAndSucceed)
			return err
		}),
		"WithTx without a key": func(r *rig) {
			middleware, err := idemhttp.New(r.Client, idemhttp.Config{Scope: idemhttp.Global})
			r.must(err)
			middleware(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
				r.wantGivenUp(func() error { return withTx(request.Context()) })
			})).ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(r.ctx(), http.MethodPost, "/", nil))
		},
		"Close with an unsaved result": func(r *rig) {
			finish := r.hold("live")
			r.proxy.SetSilent(true)
			r.must(finish())
			r.wantGivenUp(func() error { return r.Client.Close(r.ctx()) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, idem.Config{})
			r.must(r.withTx(r.ctx()))
			test(r)
		})
	}
}

func TestAWaitForABusyPoolLastsUntilPostgresGoesSilent(t *testing.T) {
	r := newRig(t, idem.Config{})
	r.connect(idem.Config{}, func(cfg *pgxpool.Config) { cfg.MaxConns = 1 })
	held, err := r.app.BeginTx(r.ctx(), pgx.TxOptions{})
	r.must(err)

	ended := make(chan error, 1)
	go func() { ended <- r.doTx(r.ctx()) }()
	select {
	case err := <-ended:
		t.Fatalf("DoTx did not wait: %v", err)
	case <-time.After(7 * time.Second):
	}
	r.wantGivenUp(func() error { return <-ended })
	_ = held.Rollback(r.ctx())
}

// Left to itself, pgx keeps the place of a silent connection for fifteen seconds.
func TestATransactionThatMetSilenceFreesItsPlaceInThePool(t *testing.T) {
	t.Parallel()
	request := idem.Request{Key: "k"}
	doNothing := func(context.Context, *sql.Tx) (int, error) { return 0, nil }
	// Each test calls silence once, after which its caller soon leaves.
	for name, test := range map[string]func(ctx context.Context, r *rig, db *sql.DB, silence func()) error{
		"pgx, as it begins": func(ctx context.Context, r *rig, _ *sql.DB, silence func()) error {
			silence()
			return r.doTx(ctx)
		},
		"pgx, in the work": func(ctx context.Context, r *rig, _ *sql.DB, silence func()) error {
			_, err := idem.DoTx(ctx, r.Client, r.app, request, func(ctx context.Context, tx pgx.Tx) (string, error) {
				silence()
				return postAndSucceed(ctx, tx)
			})
			return err
		},
		"database/sql, as it begins": func(ctx context.Context, r *rig, db *sql.DB, silence func()) error {
			silence()
			_, err := idemsql.DoTx(ctx, r.Client, db, request, doNothing)
			return err
		},
		"database/sql, in the work": func(ctx context.Context, r *rig, db *sql.DB, silence func()) error {
			_, err := idemsql.DoTx(ctx, r.Client, db, request, func(ctx context.Context, tx *sql.Tx) (int, error) {
				silence()
				_, err := tx.ExecContext(ctx, "SELECT")
				return 0, err
			})
			return err
		},
		"database/sql, under a savepoint": func(ctx context.Context, r *rig, db *sql.DB, silence func()) error {
			_, err := idemsql.DoTx(ctx, r.Client, db, request, func(ctx context.Context, _ *sql.Tx) (int, error) {
				return 0, idemsql.JoinTx(ctx, db, func(ctx context.Context, tx *sql.Tx) error {
					silence()
					_, err := tx.ExecContext(ctx, "SELECT")
					return err
				})
			})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, idem.Config{})
			r.connect(idem.Config{}, func(cfg *pgxpool.Config) {
				cfg.MaxConns = 1
				cfg.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
			})
			db := stdlib.OpenDBFromPool(r.app)
			defer db.Close()
			_, err := idemsql.DoTx(r.ctx(), r.Client, db, idem.Request{Key: "earlier"}, doNothing)
			r.must(err)

			ctx, leave := context.WithCancel(r.ctx())
			defer leave()
			silence := func() {
				r.proxy.Silence()
				time.AfterFunc(500*time.Millisecond, leave)
			}
			if test(ctx, r, db, silence) == nil {
				t.Fatal("the call got through")
			}
			next, cancel := context.WithTimeout(t.Context(), oneTimeout)
			defer cancel()
			r.must(r.app.Ping(next))
		})
	}
}

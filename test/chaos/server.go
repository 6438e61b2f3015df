//go:build unix

package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/idem/idemhttp"
	"github.com/pgidem/pgidem/test/chaos/checker"
	"github.com/pgidem/pgidem/test/internal/bank"
	"github.com/pgidem/pgidem/test/internal/process"
)

const (
	// serverVariable holds a shop as JSON, and makes this program serve it.
	serverVariable = "PGIDEM_CHAOS_SERVER"

	lease          = time.Second
	briefRetention = time.Second

	replayedHeader = "Idempotent-Replayed"
	unsavedHeader  = "Unsaved"

	// The ledger has no unique constraint: nothing but pgidem keeps a retry out of it.
	createLedger = "CREATE TABLE ledger (key text, entry text, run text, cents integer, at timestamptz DEFAULT clock_timestamp())"
)

// A shop is the application under test.
type shop struct {
	Number               int
	DatabaseURL, BankURL string
}

// pgidemsName is the application_name of the connections that pgidem opens for itself.
func (s shop) pgidemsName() string { return fmt.Sprint("pgidem-", s.Number) }

func (s shop) connect() (*pgxpool.Pool, error) {
	cfg, err := pgxpool.ParseConfig(s.DatabaseURL + "&pool_max_conns=16&application_name=" + s.pgidemsName())
	if err != nil {
		return nil, err
	}
	cfg.BeforeConnect = func(_ context.Context, conn *pgx.ConnConfig) error {
		conn.RuntimeParams["application_name"] = "shop"
		return nil
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), cfg)
	cfg.BeforeConnect = nil // the pool has taken it, and pgidem's copy of cfg goes without
	return pool, err
}

func serve(settings string) error {
	var s shop
	if err := json.Unmarshal([]byte(settings), &s); err != nil {
		return err
	}
	go s.pulse()
	pool, err := s.connect()
	if err != nil {
		return err
	}
	client, err := idem.New(pool, idem.Config{
		Lease: lease, PruneEvery: lease / 2, Logger: slog.New(slog.DiscardHandler), Hooks: idem.Hooks{OnEnd: s.onEnd},
	})
	if err != nil {
		return err
	}
	idempotent, err := idemhttp.New(client, idemhttp.Config{Scope: idemhttp.Global})
	if err != nil {
		return err
	}

	mux := http.NewServeMux()
	mux.Handle(inSteps.path(), idempotent(s.handle(func(ctx context.Context, j job) (result, error) {
		answer, err := j.payInSteps(ctx)
		return result{Value: answer}, err
	})))
	mux.Handle(inOneTx.path(), s.handle(func(ctx context.Context, j job) (result, error) {
		return idem.DoTx(ctx, client, pool, j.request(), func(ctx context.Context, tx pgx.Tx) (checker.Answer, error) {
			return checker.Answer{Run: j.run}, errors.Join(j.write(j.heed(ctx), tx, "paid"), j.misbehave())
		})
	}))
	mux.Handle(withKey.path(), s.handle(func(ctx context.Context, j job) (result, error) {
		return idem.Do(ctx, client, j.request(), func(ctx context.Context) (checker.Answer, error) {
			return j.charge(j.heed(ctx), idem.DownstreamKey(ctx, "charge"))
		})
	}))
	mux.Handle(atMostOnce.path(), s.handle(func(ctx context.Context, j job) (result, error) {
		request := j.request()
		request.AtMostOnce = true
		return idem.Do(ctx, client, request, func(ctx context.Context) (checker.Answer, error) {
			return j.charge(j.heed(ctx), "")
		})
	}))
	mux.Handle(expiring.path(), s.handle(func(ctx context.Context, j job) (result, error) {
		request := j.request()
		request.Retention = briefRetention
		return idem.Do(ctx, client, request, func(ctx context.Context) (checker.Answer, error) {
			if err := j.misbehave(); err != nil {
				return checker.Answer{}, err
			}
			return checker.Answer{Run: j.run}, j.writePaid(j.heed(ctx))
		})
	}))
	return process.Serve(mux)
}

type result = idem.Result[checker.Answer]

// A job is one request, as the shop reads it.
type job struct {
	bank.Payment
	quirks
	shop shop
	run  string
}

func (s shop) handle(do func(context.Context, job) (result, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		j := job{shop: s, run: rand.Text()}
		j.Order, j.Began = r.Header.Get("Idempotency-Key"), time.Now()
		j.Cents, _ = strconv.Atoi(r.PostFormValue("cents"))
		if err := json.Unmarshal([]byte(r.Header.Get(quirksHeader)), &j.quirks); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		switch got, err := do(r.Context(), j); {
		case err == nil:
			if got.Replayed {
				w.Header().Set(replayedHeader, "true")
			}
			if got.Unsaved {
				w.Header().Set(unsavedHeader, "true")
			}
			_ = json.NewEncoder(w).Encode(got.Value)
		case errors.Is(err, idem.ErrMismatch):
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
		case errors.Is(err, idem.ErrInProgress), errors.Is(err, idem.ErrInDoubt):
			http.Error(w, err.Error(), http.StatusConflict)
		case errors.Is(err, idem.ErrUnreadable):
			http.Error(w, err.Error(), http.StatusInternalServerError)
		default: // a lost lease too: inside the middleware a 409 would be saved as the answer
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	}
}

func (j job) request() idem.Request { return idem.Request{Key: j.Order, Input: j.Cents} }

// heed returns the context that the work goes by. Nothing but the fence stops work that is deaf.
func (j job) heed(ctx context.Context) context.Context {
	// The lease counts from the claim, which the middleware sends before the handler begins.
	context.AfterFunc(ctx, func() { j.shop.noteIfLost(j.Order, j.Began.Add(-lease), context.Cause(ctx)) })
	if j.Deaf {
		return context.WithoutCancel(ctx)
	}
	return ctx
}

// misbehave is called in the middle of the work.
func (j job) misbehave() error {
	time.Sleep(j.Dawdle)
	if j.Fail {
		return errors.New("the client asked this run to fail")
	}
	return nil
}

func (j job) payInSteps(ctx context.Context) (checker.Answer, error) {
	ctx = j.heed(ctx)
	_, err := idem.StepTx(ctx, "reserve", func(ctx context.Context, tx pgx.Tx) (bool, error) {
		return true, j.write(ctx, tx, "reserved")
	})
	if err != nil {
		return checker.Answer{}, err
	}
	charge, err := idem.Step(ctx, chargeStep, func(ctx context.Context) (string, error) {
		answer, err := j.charge(ctx, idem.DownstreamKey(ctx, chargeStep))
		return answer.Charge, err
	})
	if err != nil {
		return checker.Answer{}, err
	}
	return checker.Answer{Run: j.run, Charge: charge}, j.writePaid(ctx)
}

const chargeStep = "charge"

func (j job) charge(ctx context.Context, downstreamKey string) (checker.Answer, error) {
	j.Key = downstreamKey
	switch id, err := j.Send(ctx, j.shop.BankURL); {
	case errors.Is(err, bank.ErrVoided):
		return checker.Answer{}, idem.NotRun(err)
	case err != nil:
		return checker.Answer{}, fmt.Errorf("charge: %w", err)
	default:
		return checker.Answer{Run: j.run, Charge: id}, j.misbehave()
	}
}

func (j job) writePaid(ctx context.Context) error {
	return idem.WithTx(ctx, func(ctx context.Context, tx pgx.Tx) error { return j.write(ctx, tx, "paid") })
}

func (j job) write(ctx context.Context, tx pgx.Tx, entry string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*lease) // pgidem bounds only its own waits
	defer cancel()
	_, err := tx.Exec(ctx, "INSERT INTO ledger VALUES ($1, $2, $3, $4)", j.Order, entry, j.run, j.Cents)
	return err
}

package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"

	"github.com/pgidem/pgidem/internal/store"
)

// Work returns the result to save, or an error that releases the key.
type Work func(context.Context) ([]byte, error)

// Run claims the request's key under a lease and runs work, or returns the saved result.
func (e *Engine) Run(ctx context.Context, r Request, work Work) (Result, error) {
	if r.Unrecorded {
		return e.runUnrecorded(ctx, r, work)
	}
	return e.observe(ctx, &r, func(ctx context.Context, report *Report) (Result, error) {
		c, err := e.newClaim(&r)
		if err != nil {
			return Result{}, err
		}
		g, err := e.claimLease(ctx, &r, c)
		if err != nil {
			return Result{}, err
		}
		if !g.won {
			return e.replay(c.ID, g)
		}

		ctx, a := e.newAttempt(ctx, leased, c, g)
		a.lease = e.keepLease(c, a.cancel)
		*report = Report{Outcome: OutcomePanicked, Attempt: g.attempt, TookOver: g.tookOver}
		result, err := a.run(ctx, work)
		report.Outcome = outcomeOfWork(result, err)
		return result, err
	})
}

func (e *Engine) runUnrecorded(ctx context.Context, r Request, work Work) (Result, error) {
	if err := e.enter(ctx); err != nil {
		return Result{}, err
	}
	defer e.leave()
	id := store.ID{Key: rand.Text(), Scope: r.Namespace.StoredScope(r.Scope)}
	ctx, a := e.newAttempt(ctx, unrecorded, &store.Claim{Hold: store.Hold{ID: id}}, grant{attempt: 1, atMostOnce: r.AtMostOnce})
	return a.run(ctx, work)
}

// run does the work and settles the key, however the work stops.
func (a *Attempt) run(ctx context.Context, work Work) (Result, error) {
	returned := false
	defer func() {
		if returned {
			return
		}
		panicked := recover()
		cause := errors.New("the work called runtime.Goexit")
		if panicked != nil {
			cause = fmt.Errorf("panic: %v", panicked)
		}
		tx, _ := a.end()
		rollback(ctx, tx)
		_ = a.release(ctx, crashed, cause)
		if panicked != nil {
			panic(panicked)
		}
	}()
	value, err := work(ctx)
	returned = true

	err = withCause(ctx, err)
	tx, unfinished := a.end()
	if err == nil {
		err = unfinished
	}
	if err != nil {
		rollback(ctx, tx)
		return Result{Attempt: a.number}, a.release(ctx, endingOf(err), err)
	}
	return a.save(ctx, tx, value)
}

func (e *Engine) log(id store.ID) *slog.Logger {
	namespace, scope := SplitScope(id.Scope)
	return e.cfg.Logger.With("namespace", string(namespace), "scope", scope, "key", id.Key)
}

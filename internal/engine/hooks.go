package engine

import (
	"context"
	"errors"
	"time"

	"github.com/pgidem/pgidem/internal/store"
)

// Hooks are idem.Hooks in the engine's terms. Each may be nil.
type Hooks struct {
	Start func(context.Context, Call) context.Context
	End   func(context.Context, Call, Report)
	Batch func(store.Batch)
}

// Call is what hooks are told of a Request.
type Call struct {
	Namespace, Scope, Key, Operation string
}

// Report is how a call ended.
type Report struct {
	Outcome  Outcome
	Attempt  int
	TookOver bool
	Duration time.Duration
	Err      error
}

// Outcome is documented in package idem.
type Outcome string

// The outcomes.
const (
	OutcomeSaved       Outcome = "saved"
	OutcomeUnsaved     Outcome = "unsaved"
	OutcomeReplayed    Outcome = "replayed"
	OutcomeFailed      Outcome = "failed"
	OutcomePanicked    Outcome = "panicked"
	OutcomeLeaseLost   Outcome = "lease_lost"
	OutcomeInProgress  Outcome = "in_progress"
	OutcomeMismatch    Outcome = "mismatch"
	OutcomeInDoubt     Outcome = "in_doubt"
	OutcomeUnavailable Outcome = "unavailable"
	OutcomeCanceled    Outcome = "canceled"
	OutcomeRefused     Outcome = "refused"
)

// observe admits a call and runs it between the hooks. Once the work has begun, run keeps the
// report's outcome up to date, so that it is right even if the work panics.
func (e *Engine) observe(ctx context.Context, r *Request, run func(context.Context, *Report) (Result, error)) (result Result, err error) {
	var report Report
	call := Call{Namespace: string(r.Namespace), Scope: r.Scope, Key: r.Key, Operation: r.Operation}
	if e.cfg.Hooks.Start != nil {
		if derived := e.cfg.Hooks.Start(ctx, call); derived != nil {
			ctx = derived
		}
	}
	if e.cfg.Hooks.End != nil {
		start := time.Now()
		defer func() {
			if report.Outcome == "" {
				report.Outcome, report.Attempt = outcomeWithoutWork(err), result.Attempt
			}
			report.Duration, report.Err = time.Since(start), err
			e.cfg.Hooks.End(ctx, call, report)
		}()
	}
	if err := e.enter(ctx); err != nil {
		return Result{}, err
	}
	defer e.leave()
	return run(ctx, &report)
}

func outcomeWithoutWork(err error) Outcome {
	switch {
	case err == nil:
		return OutcomeReplayed
	case errors.Is(err, ErrInProgress):
		return OutcomeInProgress
	case errors.Is(err, ErrMismatch):
		return OutcomeMismatch
	case errors.Is(err, ErrInDoubt):
		return OutcomeInDoubt
	case errors.Is(err, ErrUnavailable):
		return OutcomeUnavailable
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return OutcomeCanceled
	default:
		return OutcomeRefused
	}
}

func outcomeOfWork(result Result, err error) Outcome {
	switch {
	case errors.Is(err, ErrLeaseLost):
		return OutcomeLeaseLost
	case err != nil:
		return OutcomeFailed
	case result.Unsaved:
		return OutcomeUnsaved
	default:
		return OutcomeSaved
	}
}

package idem

import (
	"context"
	"time"

	"github.com/pgidem/pgidem/internal/engine"
)

// Hooks observe a [Client]. Each is optional, is called from many goroutines at once, and must
// return quickly. Requests without a key are not observed.
type Hooks struct {
	// OnStart is called before a key is claimed. The context that it returns is the one that
	// the work and OnEnd get.
	OnStart func(ctx context.Context, call Call) context.Context

	// OnEnd is called once for each call, also if the work panics.
	OnEnd func(ctx context.Context, call Call, report Report)

	// OnBatch is called after each group of statements that travelled together.
	OnBatch func(batch Batch)
}

// A Call is one use of a key. Its scope and key come from users, so they make poor metric labels.
type Call struct {
	Namespace string // the entry point: "do", "http", "webhook", "agent", or "operation/" and a name
	Scope     string
	Key       string
	Operation string
	Recovered bool // no caller asked: the Client is finishing an [Operation] by itself
}

// A Report says how a [Call] ended.
type Report struct {
	Outcome  Outcome
	Attempt  int           // as in [Result]; zero if the call was refused
	TookOver bool          // the key was stuck, and this call took it over
	Duration time.Duration // of the claim, any wait, the work and the save
	Err      error         // nil if the call saved or replayed a result, a [FinalError] included, unless that is [ErrUnreadable]
	Parked   bool          // this call left an [Operation] in doubt, for an operator
	Undos    int           // how many undos it finished
	Status   int           // of the response, if a handler ran and its caller got that; for gRPC, the HTTP equivalent
}

// An Outcome is the way in which a [Call] ended. Later versions may add more.
type Outcome string

// The outcomes of a call whose work ran.
const (
	OutcomeSaved     Outcome = "saved"      // its result was saved
	OutcomeUnsaved   Outcome = "unsaved"    // its result is being saved in the background
	OutcomeFailed    Outcome = "failed"     // it returned an error, or its transaction did not commit
	OutcomePanicked  Outcome = "panicked"   // it panicked
	OutcomeLeaseLost Outcome = "lease_lost" // see [ErrLeaseLost]
)

// The outcomes of a call whose work did not run.
const (
	OutcomeReplayed    Outcome = "replayed"    // it got the saved result
	OutcomeInProgress  Outcome = "in_progress" // see [ErrInProgress]
	OutcomeMismatch    Outcome = "mismatch"    // see [ErrMismatch]
	OutcomeInDoubt     Outcome = "in_doubt"    // see [ErrInDoubt]
	OutcomeUnavailable Outcome = "unavailable" // see [ErrUnavailable]
	OutcomeCanceled    Outcome = "canceled"    // its context ended
	OutcomeRefused     Outcome = "refused"     // for any other reason, such as an invalid key
)

// A Batch is one round trip and one commit, shared by the statements that it counts.
type Batch struct {
	Claims, Saves, Steps, Renewals int
	Duration                       time.Duration
	Err                            error
}

func (h Hooks) forEngine() engine.Hooks {
	var hooks engine.Hooks
	if h.OnStart != nil {
		hooks.Start = func(ctx context.Context, call engine.Call) context.Context { return h.OnStart(ctx, Call(call)) }
	}
	if h.OnEnd != nil {
		hooks.End = func(ctx context.Context, call engine.Call, r engine.Report) {
			h.OnEnd(ctx, Call(call), Report{
				Outcome: Outcome(r.Outcome), Attempt: r.Attempt, TookOver: r.TookOver, Duration: r.Duration, Err: r.Err,
				Parked: r.Parked, Undos: r.Undos, Status: r.Status,
			})
		}
	}
	if h.OnBatch != nil {
		hooks.Batch = func(batch engine.Batch) { h.OnBatch(Batch(batch)) }
	}
	return hooks
}

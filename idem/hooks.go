package idem

import (
	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/store"
)

// Hooks observe a [Client]:
//
//	struct {
//		// Before a key is claimed. The work and OnEnd get the context that it returns.
//		OnStart func(ctx context.Context, call Call) context.Context
//		// Once for each call, also if the work panics.
//		OnEnd func(ctx context.Context, call Call, report Report)
//		// After each group of statements that travelled together.
//		OnBatch func(batch Batch)
//	}
//
// Each is optional, is called from many goroutines at once, and must return quickly. Requests without
// a key are not observed.
type Hooks = engine.Hooks

// A Call is one use of a key. Its scope and key come from users, so they make poor metric labels.
//
//	struct {
//		Namespace string // the entry point: "do", "http", "webhook", "agent", or "operation/" and a name
//		Scope     string
//		Key       string
//		Operation string
//		Recovered bool // no caller asked: the Client is finishing an operation by itself
//	}
type Call = engine.Call

// A Report says how a [Call] ended.
//
//	struct {
//		Outcome  Outcome
//		Attempt  int           // as in Result; zero if the call was refused
//		TookOver bool          // the key was stuck, and this call took it over
//		Duration time.Duration // of the claim, any wait, the work and the save
//		Err      error         // nil if the call ended in an Await or with a readable result, even a FinalError
//		Parked   bool          // this call left an operation in doubt, for an operator
//		Undos    int           // how many undos it finished
//		Status   int           // of a handler's response, if its caller got that; for gRPC, the HTTP equivalent
//		Timeouts int           // how many Awaits it ended with ErrTimedOut
//		Canceled bool          // it closed an operation that was cancelled
//	}
type Report = engine.Report

// An Outcome is a string that names the way in which a [Call] ended. Later versions may add more.
type Outcome = engine.Outcome

// The outcomes of a call whose work ran.
const (
	OutcomeSaved     = engine.OutcomeSaved     // "saved": its result was saved
	OutcomeUnsaved   = engine.OutcomeUnsaved   // "unsaved": its result is being saved in the background
	OutcomeFailed    = engine.OutcomeFailed    // "failed": it returned an error, or its transaction did not commit
	OutcomeDiverged  = engine.OutcomeDiverged  // "diverged": see [ErrDiverged]
	OutcomeAwaiting  = engine.OutcomeAwaiting  // "awaiting": it ended in an [Await]
	OutcomePanicked  = engine.OutcomePanicked  // "panicked"
	OutcomeLeaseLost = engine.OutcomeLeaseLost // "lease_lost": see [ErrLeaseLost]
)

// The outcomes of a call whose work did not run.
const (
	OutcomeReplayed    = engine.OutcomeReplayed    // "replayed": it got the saved result
	OutcomeInProgress  = engine.OutcomeInProgress  // "in_progress": see [ErrInProgress]
	OutcomeMismatch    = engine.OutcomeMismatch    // "mismatch": see [ErrMismatch]
	OutcomeInDoubt     = engine.OutcomeInDoubt     // "in_doubt": see [ErrInDoubt]
	OutcomeUnavailable = engine.OutcomeUnavailable // "unavailable": see [ErrUnavailable]
	OutcomeCanceled    = engine.OutcomeCanceled    // "canceled": its context ended
	OutcomeRefused     = engine.OutcomeRefused     // "refused": for any other reason, such as an invalid key
)

// A Batch is one round trip and one commit, shared by the statements that it counts.
//
//	struct {
//		Claims, Saves, Steps, Renewals int
//		Duration                       time.Duration
//		Err                            error
//	}
type Batch = store.Group

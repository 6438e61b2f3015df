package idem

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/journal"
	"github.com/pgidem/pgidem/internal/jsonvalue"
	"github.com/pgidem/pgidem/internal/typed"
)

// ErrTimedOut is the outcome of an [Await] whose signal did not come in time. The work may handle
// it, or return it to be undone. Its Code is "timed_out".
var ErrTimedOut *FinalError = journal.ErrTimedOut

// ErrTooLate means that a signal or a cancel has changed nothing, and that the work will never see it.
var ErrTooLate = engine.ErrTooLate

// AwaitOptions configure [Await].
type AwaitOptions struct {
	// Timeout is required. It counts from when the work first reached the Await.
	Timeout time.Duration
	// Notice is shown as JSON to the operation's caller during the wait. It might be the address of a
	// 3-D Secure challenge.
	Notice any
}

// Awaiting says what an operation waits for.
type Awaiting struct {
	Name   string          `json:"name"`
	Until  time.Time       `json:"until"`
	Notice json.RawMessage `json:"notice,omitempty"`
}

// Await is a step whose value comes from outside, by [Operation.Signal]. It returns that value, or
// [ErrTimedOut]. It works only in an [Operation].
//
// Until the signal or the timeout has come, Await returns another error, which the work must return.
// The attempt then ends, and [Operation.Do] returns an [ErrInProgress]. The key holds no goroutine,
// lease or connection while it waits, and its retention is extended. Afterwards the work runs again
// from its start, with its steps replayed.
//
// Await is refused inside a step and after [WithTx]. It is also refused once the work has taken a
// [DownstreamKey] or called [Operation.Start] outside a step, since the next run would repeat that.
func Await[T any](ctx context.Context, name string, options AwaitOptions) (T, error) {
	step := typed.NewStep[T](name, journal.ModeAwait)
	step.Await = &engine.Await{Timeout: options.Timeout}
	step.Refuse(requireDuration("AwaitOptions.Timeout", options.Timeout))
	if options.Notice != nil {
		var err error
		if step.Await.Notice, err = jsonvalue.Marshal(options.Notice); err != nil {
			step.Refuse(fmt.Errorf("pgidem: the notice of Await %q cannot be stored: %w", name, err))
		}
	}
	return typed.RunStep[T, StepOption[T]](ctx, step, nil)
}

// CurrentRef returns the scope and the key that the work of ctx runs under. Give them to a provider
// as metadata, so that its webhook knows which operation to signal. In a tool they are the intent's.
// CurrentRef panics outside an attempt, as [DownstreamKey] does.
func CurrentRef(ctx context.Context) Ref {
	scope, key := engine.Required(ctx, "CurrentRef").Name()
	return Ref{Scope: scope, Key: key}
}

// Signal gives value to the operation's [Await] of that name, even if the work has not reached it yet.
// The first signal of a name wins. The same value again is no error, and another is [ErrMismatch].
//
// Signal returns [ErrNotFound] for an unknown key. It returns [ErrTooLate] if the Await has timed out,
// or if the key is done or being undone. A value that the Await cannot decode parks the key.
// No resend mends ErrTooLate or ErrMismatch, so a webhook should acknowledge its event after either.
//
// If ctx carries a transaction, such as a webhook's, the signal is part of it and takes effect when
// that commits. At REPEATABLE READ it can then fail with SQLSTATE 40001, for the caller to retry.
func (o *Operation[In, Out]) Signal(ctx context.Context, ref Ref, name string, value any) error {
	encoded, err := typed.EncodeSignal(name, value)
	if err != nil {
		return err
	}
	return o.engine.Signal(ctx, o.request(ref), name, encoded)
}

// Cancel decides that the operation is undone, as if its work had returned reason. If it returns nil
// the key never succeeds, and starts no further step. The context of a running attempt ends within a
// third of the lease. If the key is being undone already, its first reason stands. Repeating a
// Cancel is no error, also once the key has been undone.
//
// The key is parked if the work has had an effect outside its steps, and a parked key stays so.
// Cancel returns [ErrNotFound] for an unknown key. It returns [ErrTooLate] if the key is done, or if
// an [Irreversible] step has begun and was not declined. It joins a transaction as [Operation.Signal]
// does, and then holds only if that commits.
func (o *Operation[In, Out]) Cancel(ctx context.Context, ref Ref, reason FinalError) error {
	return o.engine.Cancel(ctx, o.request(ref), &reason)
}

// Package idemagent makes an AI agent's tools run once for each thing that the user confirmed.
//
// When a tool times out, a model calls it again under a new tool-call ID, so that ID is no
// idempotency key. Here the key is an [Intent]: the application makes one when the user confirms,
// records it with [Tool.Confirm], and passes it to [Tool.Call] beside the model's arguments.
// [Explain] words any error for the model.
package idemagent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/fingerprint"
	"github.com/pgidem/pgidem/internal/typed"
)

const defaultValidFor = 15 * time.Minute

// Test for these with [errors.Is].
var (
	// ErrNotConfirmed means that the intent is unknown in its scope, has expired or was revoked.
	ErrNotConfirmed = errors.New("pgidem: this intent is unknown, expired or revoked: have the user confirm a new one")

	// ErrAlreadyDone means that it is too late to revoke an intent, because it has a result.
	ErrAlreadyDone = engine.ErrAlreadyDone
)

// An Intent is one confirmation by one user, of one tool with one set of arguments. The application
// makes it and keeps it with the conversation. The model must never supply either field.
type Intent struct {
	// Scope is the authenticated user or account. An ID means nothing in another scope.
	Scope string

	// ID is new for each confirmation, such as the ID of the approval or a random one.
	// Both fields follow the rules of [idem.Request].
	ID string
}

// Config configures a [Tool]. Only Name is required.
type Config[In any] struct {
	// Name identifies the tool, to operators too. An intent that was confirmed for one name is a
	// mismatch for every other.
	Name string

	// Confirmed picks the arguments that the user confirms, so that the model may reword the rest,
	// such as a note. Whatever it leaves out, the model is free to choose. Default: all of them.
	//
	// An empty list or map is the same as one that is null or left out, unless it is behind a pointer.
	Confirmed func(In) any

	// ValidFor is how long after Confirm the first attempt may start. It must not exceed the
	// retention. Default: 15 minutes, or the retention if that is shorter.
	ValidFor time.Duration

	// Retention is how long a result is replayed, a failed attempt may be retried, and a revoked
	// intent is remembered. Default: the [idem.Definition.Retention] of the tool's operation, or
	// else [idem.Config.Retention].
	Retention time.Duration

	// Wait is how long a call waits for a running one's result before it returns
	// [idem.ErrInProgress]. Default: not at all.
	Wait time.Duration

	// AtMostOnce is as in [idem.Request].
	AtMostOnce bool
}

// A Tool runs a function once for each confirmed [Intent]. It is safe for concurrent use. Tools of
// one name on one database share their intents, whichever process they are in.
type Tool[In, Out any] struct {
	engine *engine.Engine
	cfg    Config[In]
	fn     func(context.Context, In) (Out, error) // nil if it runs an operation

	operation *engine.Operation // or nil
	addInput  func(r *engine.Request, i Intent, in In) error
}

// NewTool returns a Tool that runs fn as [idem.Do] would: after an error or a crash fn runs again,
// so give its outside calls an [idem.DownstreamKey] and make its writes in [idem.WithTx].
func NewTool[In, Out any](c *idem.Client, cfg Config[In], fn func(context.Context, In) (Out, error)) (*Tool[In, Out], error) {
	if c == nil {
		return nil, errors.New("pgidem: the client is nil: make one with idem.New")
	}
	if fn == nil {
		return nil, errors.New("pgidem: the tool's function is nil")
	}
	t, err := newTool[In, Out](engine.Of(c), cfg)
	if err == nil {
		t.fn = fn
	}
	return t, err
}

func newTool[In, Out any](e *engine.Engine, cfg Config[In]) (*Tool[In, Out], error) {
	cfg.Retention = cmp.Or(cfg.Retention, e.Config().Retention)
	cfg.ValidFor = cmp.Or(cfg.ValidFor, min(defaultValidFor, cfg.Retention))
	if err := cmp.Or(cfg.check(), typed.CheckResult[Out]()); err != nil {
		return nil, err
	}
	if cfg.Confirmed == nil {
		cfg.Confirmed = func(in In) any { return in }
	}
	return &Tool[In, Out]{engine: e, cfg: cfg}, nil
}

// Config returns the tool's configuration, with its defaults filled in.
func (t *Tool[In, Out]) Config() Config[In] { return t.cfg }

// check has lower bounds to catch a count of seconds that lacks its unit.
func (cfg Config[In]) check() error {
	switch {
	case cfg.Retention < time.Millisecond || cfg.Retention > engine.MaxRetention:
		return fmt.Errorf("pgidem: Config.Retention is %v: it must be between 1ms and 100 years, or zero for the client's", cfg.Retention)
	case cfg.ValidFor < time.Millisecond:
		return fmt.Errorf("pgidem: Config.ValidFor is %v: it must be at least 1ms, or zero for the default", cfg.ValidFor)
	case cfg.ValidFor > cfg.Retention:
		return fmt.Errorf("pgidem: Config.ValidFor is %v, so a confirmation would outlive its result, which is kept for %v: shorten it, or raise Config.Retention", cfg.ValidFor, cfg.Retention)
	case cfg.Wait < 0:
		return fmt.Errorf("pgidem: Config.Wait is %v, and must not be negative", cfg.Wait)
	default:
		return engine.CheckName("pgidem: Config.Name", cfg.Name)
	}
}

// Confirm records that the user agreed to a call of this tool with in. Call it when the user
// agrees, never because the model asks.
//
// Repeating it changes nothing: it neither extends the intent nor lets it run again. It returns
// [idem.ErrMismatch] if the intent stands for other arguments or another tool, and
// [ErrNotConfirmed] if it was revoked. An intent that has expired is forgotten, so confirming its
// ID again is a new confirmation.
func (t *Tool[In, Out]) Confirm(ctx context.Context, i Intent, in In) error {
	r, asSpelt, err := t.requestFor(i, in)
	if err != nil {
		return err
	}
	err = t.engine.Reserve(ctx, r, t.cfg.ValidFor)
	if asSpelt != nil && errors.Is(err, engine.ErrMismatch) {
		r.Fingerprint = asSpelt
		err = t.engine.Reserve(ctx, r, t.cfg.ValidFor)
	}
	if errors.Is(err, engine.ErrNotReserved) {
		return ErrNotConfirmed
	}
	return err
}

// Call runs the tool under a confirmed intent, or returns the result that the intent has already.
// It never creates an intent: without one it returns [ErrNotConfirmed], and for anything but what
// was confirmed [idem.ErrMismatch]. Its other errors are those of [idem.Do].
func (t *Tool[In, Out]) Call(ctx context.Context, i Intent, in In) (idem.Result[Out], error) {
	if i.ID == "" {
		return idem.Result[Out]{}, ErrNotConfirmed
	}
	r, asSpelt, err := t.requestFor(i, in)
	if err != nil {
		return idem.Result[Out]{}, &callError{err: err, advice: adviceUnusable}
	}
	r.Mode = engine.Reserved
	result, err := t.call(ctx, r, in)
	if _, ran := errors.AsType[*callError](err); !ran && asSpelt != nil && errors.Is(err, engine.ErrMismatch) {
		r.Fingerprint = asSpelt
		return t.call(ctx, r, in)
	}
	return result, err
}

func (t *Tool[In, Out]) call(ctx context.Context, r engine.Request, in In) (idem.Result[Out], error) {
	// An error alone cannot tell whether the work ran: fn may return any of pgidem's own.
	var call typed.Call[Out]
	r.Reader = &call
	var ran, harmless bool
	stored, err := t.engine.Run(ctx, r, func(ctx context.Context) engine.Ending {
		ran = true
		if t.operation != nil {
			return t.operation.Run(ctx, engine.Current(ctx).Input())
		}
		out, err := t.fn(ctx, in)
		harmless = engine.IsNotRun(err) && !engine.Current(ctx).StepStarted()
		return call.Encode(out, err)
	})
	if err != nil {
		err = t.advise(ctx, r, err, ran, harmless)
	}
	result, err := call.Finish(stored, err)
	return idem.Result[Out](result), err
}

// Revoke withdraws an intent: for the retention, Call and Confirm refuse it, even if the Confirm
// is still on its way. Repeating it changes nothing.
//
// Tell the user that nothing happened only if Revoke returns nil. After a failed attempt it stops
// further ones and returns [idem.ErrInDoubt], since a charge that timed out may have happened. If
// it is too late, it changes nothing and returns [idem.ErrInProgress], [ErrAlreadyDone], or
// [idem.ErrInDoubt] for half-done work. For a tool that runs an operation it is too late from the
// first call on, and the answer between two attempts is ErrInProgress: use [Tool.Cancel].
func (t *Tool[In, Out]) Revoke(ctx context.Context, i Intent) error {
	// An unknown intent needs a row to be revoked. No call has this fingerprint, so none can use it.
	r := t.request(i, fingerprint.Bytes(nil))
	err := t.engine.Reserve(ctx, r, t.cfg.ValidFor)
	if err != nil && !errors.Is(err, engine.ErrMismatch) && !errors.Is(err, engine.ErrNotReserved) {
		return err
	}
	return t.engine.Revoke(ctx, r)
}

// Revoked reports whether an intent was revoked within the retention. Confirm refuses such an
// intent, so there is no point in asking the user about it.
func (t *Tool[In, Out]) Revoked(ctx context.Context, i Intent) (bool, error) {
	return t.engine.Revoked(ctx, t.request(i, fingerprint.Bytes(nil)))
}

// requestFor returns the request for a call with in, and the asSpelt of [fingerprints].
func (t *Tool[In, Out]) requestFor(i Intent, in In) (r engine.Request, asSpelt []byte, err error) {
	sum, asSpelt, err := fingerprints(t.cfg.Name, t.cfg.Confirmed(in))
	r = t.request(i, sum)
	if err == nil && t.operation != nil {
		err = t.addInput(&r, i, in)
	}
	return r, asSpelt, err
}

func (t *Tool[In, Out]) request(i Intent, sum []byte) engine.Request {
	r := engine.Request{
		Namespace: engine.Agent, Scope: i.Scope, Key: i.ID, Operation: t.cfg.Name, Fingerprint: sum,
		Wait: t.cfg.Wait, Retention: t.cfg.Retention, AtMostOnce: t.cfg.AtMostOnce,
	}
	if t.operation != nil {
		r.Of, r.Operation = t.operation, t.operation.Name
	}
	return r
}

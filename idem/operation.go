package idem

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/fingerprint"
	"github.com/pgidem/pgidem/internal/jsonvalue"
	"github.com/pgidem/pgidem/internal/recovery"
	"github.com/pgidem/pgidem/internal/result"
	"github.com/pgidem/pgidem/internal/typed"
)

const (
	defaultMaxAttempts = 25
	defaultRetryDelay  = 5 * time.Second
)

type operationHandle = engine.OperationHandle

// A Definition describes an [Operation]. Name and Run are required.
type Definition[In, Out any] struct {
	// Name tells every instance which function goes with a stored key. It is part of the key and of its
	// downstream keys, so keep it across deploys. It follows the rules for [Request.Key], and has no
	// colon.
	Name string

	// Run is the work, as for [Do]. It always gets the input as decoded from JSON. A recovered Run has
	// none of a request's values in its context. So put who is acting in the input, and look
	// credentials up.
	Run func(context.Context, In) (Out, error)

	// Labels gives a key's [Request.Labels]. Default: none.
	Labels func(In) map[string]string

	// MaxAttempts is how many attempts in a row may fail. Then the key is parked: it is in doubt until
	// an operator acts. A step that finishes starts the count again, and a caller's retry before the
	// key is due does not count. Default: 25, which take about three hours.
	MaxAttempts int

	// RetryDelay is the wait after a failed attempt. It doubles with each failure in a row, up to ten
	// minutes, and up to a quarter is added at random. Default: 5 seconds.
	RetryDelay time.Duration

	// Retention overrides [Config.Retention].
	Retention time.Duration
}

// An Operation is work that is finished although nobody retries it. Its input is stored with its
// key, and any instance that has registered its name takes over after a crash or an error. It is
// safe for concurrent use.
type Operation[In, Out any] struct {
	operationHandle
	engine     *engine.Engine
	registered *engine.Operation
	definition Definition[In, Out]
}

// A Ref names one run of an [Operation]. Its fields are as in [Request]. Each operation has keys
// of its own, apart from those of other operations and of [Do].
type Ref struct{ Scope, Key string }

// Status is how far one run of an [Operation] has come.
type Status[T any] struct {
	// State is [StateDone], [StateRunning], [StateOpen] or [StateStuck] between attempts,
	// [StateAwaiting], or [StateInDoubt] while it is parked.
	State State
	// Value is the result, if it is done and Final is nil.
	Value T
	// Final is the error that the run ended with, after any undos.
	Final *FinalError
	// Attempt is the number of the last attempt.
	Attempt int
	// Awaiting is what the run waits for, if State is [StateAwaiting].
	Awaiting *Awaiting
}

// Register makes an operation known to c. From then on c finishes the operation's abandoned keys in
// the background: see [Config.RecoverEvery]. Call it once for each name, at start-up.
func Register[In, Out any](c *Client, d Definition[In, Out]) (*Operation[In, Out], error) {
	if c == nil {
		return nil, errNoClient
	}
	if err := d.check(); err != nil {
		return nil, err
	}
	o := &Operation[In, Out]{engine: engine.Of(c), definition: d}
	o.registered = &engine.Operation{
		Name: d.Name, MaxAttempts: cmp.Or(d.MaxAttempts, defaultMaxAttempts), RetryDelay: cmp.Or(d.RetryDelay, defaultRetryDelay),
		Run:    func(ctx context.Context, input []byte) engine.Ending { return o.run(ctx, input, new(typed.Call[Out])) },
		Labels: o.labels, Retention: d.Retention,
	}
	var err error
	if o.operationHandle, err = o.engine.Register(o.registered); err != nil {
		return nil, err
	}
	recovery.Watch(o.engine, o.registered, c.recovery)
	return o, nil
}

func (d Definition[In, Out]) check() error {
	if d.Run == nil {
		return errors.New("pgidem: Definition.Run is nil")
	}
	if err := jsonvalue.Check(reflect.TypeFor[In]()); err != nil {
		return fmt.Errorf("pgidem: the input could not be read back: %w", err)
	}
	return cmp.Or(
		checkCount("Definition.MaxAttempts", d.MaxAttempts),
		checkDuration("Definition.RetryDelay", d.RetryDelay, time.Millisecond),
		checkDuration("Definition.Retention", d.Retention, time.Millisecond),
		typed.CheckResult[Out](),
	)
}

// Do runs the operation and returns its result, by the rules of [Do]. After any error but a
// [FinalError] or a refusal the work may still be finished in the background: call Do again, or
// [Operation.Status], to learn how it ended.
func (o *Operation[In, Out]) Do(ctx context.Context, ref Ref, in In) (Result[Out], error) {
	request, err := o.requestFor(ref, in)
	if err != nil {
		return Result[Out]{}, err
	}
	var call typed.Call[Out]
	request.Reader = &call
	ran, err := call.Finish(o.engine.Run(ctx, request, func(ctx context.Context) engine.Ending {
		return o.run(ctx, engine.Current(ctx).Input(), &call)
	}))
	return Result[Out](ran), err
}

// Start returns as soon as the key and the input are stored, and runs the operation in the
// background. The work's context has the values of ctx, and does not end with it. Starting a key
// again is no error unless the input differs, and runs nothing before it is due. While another
// transaction that may yet roll back is storing the key, Start returns [ErrUnavailable].
//
// If ctx carries a transaction, such as a webhook's or a [StepTx]'s, Start only stores the key in
// that. The operation begins if and when it commits, under a context without the values of ctx.
// Start also only stores the key while the client runs 10,000 operations in the background (fewer if
// the lease is under five seconds), or 64 MiB of their inputs. The first instance with room begins it.
func (o *Operation[In, Out]) Start(ctx context.Context, ref Ref, in In) error {
	request, err := o.requestFor(ref, in)
	if err != nil {
		return err
	}
	return o.engine.Start(ctx, request)
}

// Status reads a key, and runs nothing. It returns [ErrNotFound] if the key was never started, or
// its result has expired.
func (o *Operation[In, Out]) Status(ctx context.Context, ref Ref) (Status[Out], error) {
	found, err := o.engine.Status(ctx, o.request(ref))
	if err != nil {
		return Status[Out]{}, err
	}
	status := Status[Out]{State: State(found.State), Attempt: found.Attempt}
	if status.State == StateAwaiting {
		status.Awaiting = &Awaiting{Name: found.Wait.Name, Until: found.Wait.Until.UTC(), Notice: found.Wait.Notice}
	}
	if status.State != StateDone {
		return status, nil
	}
	saved, err := new(typed.Call[Out]).Finish(found.Result, nil)
	status.Value = saved.Value
	if status.Final, _ = errors.AsType[*FinalError](err); status.Final != nil {
		return status, nil
	}
	return status, err
}

func (o *Operation[In, Out]) run(ctx context.Context, input []byte, call *typed.Call[Out]) engine.Ending {
	in, err := typed.DecodeInput[In](input)
	if err != nil {
		return engine.Ending{How: engine.InDoubt, Err: err}
	}
	return call.Encode(o.definition.Run(ctx, in))
}

func (o *Operation[In, Out]) request(ref Ref) engine.Request {
	return engine.Request{
		Namespace: o.registered.Namespace(), Scope: ref.Scope, Key: ref.Key,
		Operation: o.definition.Name, Of: o.registered, Retention: o.definition.Retention,
	}
}

func (o *Operation[In, Out]) requestFor(ref Ref, in In) (r engine.Request, err error) {
	r = o.request(ref)
	if r.Input, err = typed.EncodeInput(in); err != nil {
		return r, err
	}
	// The stored JSON serves for the fingerprint too, except in two cases. A []byte is hashed as it is.
	// The value in an interface is stored without its pointer's methods, and is fingerprinted with them.
	if _, raw := any(in).([]byte); raw || reflect.TypeFor[In]().Kind() == reflect.Interface {
		r.Fingerprint, err = fingerprint.Value(in)
	} else {
		encoded, _, _ := result.Parse(r.Input)
		r.Fingerprint, err = fingerprint.Marshaled(in, encoded)
	}
	if err != nil {
		return r, fmt.Errorf("pgidem: the input cannot be fingerprinted: %w", err)
	}
	r.Labels = o.labels(in)
	return r, nil
}

func (o *Operation[In, Out]) labels(input any) map[string]string {
	if o.definition.Labels == nil {
		return nil
	}
	in, _ := input.(In) // zero if In is an interface and holds nil
	return o.definition.Labels(in)
}

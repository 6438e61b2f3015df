package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"github.com/pgidem/pgidem/internal/journal"
	"github.com/pgidem/pgidem/internal/store"
)

// Operations is the start of each operation's namespace, which goes on with a slash and its name.
const Operations Namespace = "operation"

// An Operation is work that any instance can finish, since its input is stored with its key.
// idem.Definition documents its fields.
type Operation struct {
	Name        string
	MaxAttempts int
	RetryDelay  time.Duration
	Retention   time.Duration // zero for the Engine's
	Run         func(ctx context.Context, input []byte) Ending
	Labels      func(input any) map[string]string

	// Wake is told of a key that may have become due just now. It does not block, and is nil if
	// this instance recovers nothing.
	Wake  func(store.ID)
	Probe Probe // nil outside users' tests
}

func (o *Operation) wake(id store.ID) {
	if o != nil && o.Wake != nil {
		o.Wake(id)
	}
}

// OperationHandle is embedded in idem.Operation, as Handle is in idem.Client.
type OperationHandle struct {
	e *Engine
	o *Operation
}

func (h OperationHandle) operation() (*Engine, *Operation) { return h.e, h.o }

// OperationOf returns what stands behind an *idem.Operation, which must not be nil.
func OperationOf(op interface{ operation() (*Engine, *Operation) }) (*Engine, *Operation) {
	return op.operation()
}

// Namespace returns the namespace of the operation's keys.
func (o *Operation) Namespace() Namespace { return Operations + "/" + Namespace(o.Name) }

// Register takes an operation's name.
func (e *Engine) Register(o *Operation) (OperationHandle, error) {
	err := CheckName("pgidem: the operation's name", o.Name)
	switch {
	case err != nil:
	case strings.Contains(o.Name, ":"):
		err = fmt.Errorf("pgidem: the operation's name %q has a colon, which ends a namespace: use another character", o.Name)
	case e.Bind(Operations, o.Name, o) != o:
		err = fmt.Errorf("pgidem: the operation %q is registered with this client already", o.Name)
	}
	return OperationHandle{e, o}, err
}

// Start claims an operation's key and leaves its work running. It returns nil once a claim is
// stored, this call's or an earlier one's. In a transaction, or while Started is full, it only stores the key.
func (e *Engine) Start(ctx context.Context, r Request) error {
	r.Mode = Start
	if joined, err := e.startInTx(ctx, &r); joined {
		return err
	}
	if outer := Current(ctx); outer != nil && outer.request.Of != nil && outer.steps.placeOf(ctx).step == outer.steps.journal.Work() {
		outer.steps.read(func(j *journal.Journal) {
			j.NoteEffect(storable("Start of "+r.Of.Name, maxNameBytes), outer.steps.now())
		})
		outer.steps.beforeEffect()
	}
	err := e.startOrStore(ctx, &r)
	if !errors.Is(err, ErrInProgress) {
		return err
	}
	// That is also the answer while another claim has not committed, and it may never.
	return e.prepare(ctx, &r, func(ctx context.Context, c *store.Claim) error {
		row, err := e.store.Read(ctx, c.ID)
		if err != nil {
			return err
		}
		switch next, refusal := judge(&r, &row); {
		case next == replace: // ErrInProgress would read as stored
			return errors.New("another transaction keeps the key locked, and may not store it")
		case errors.Is(refusal, ErrInProgress):
			return nil
		default:
			return refusal
		}
	})
}

func (e *Engine) startOrStore(ctx context.Context, r *Request) error {
	bytes := len(r.Input)
	if admitted, _ := e.started.Enter(bytes); !admitted {
		return e.storeOnly(ctx, r)
	}
	a, _, err := e.claim(ctx, r, claimLeased)
	if a == nil {
		e.started.Leave(bytes)
		return err
	}
	go func() {
		defer e.started.Leave(bytes)
		a.RunUnattended()
	}()
	return nil
}

// storeOnly leaves an operation's key due, for whichever instance has room first.
func (e *Engine) storeOnly(ctx context.Context, r *Request) error {
	return e.prepare(ctx, r, func(ctx context.Context, c *store.Claim) error {
		c.OnlyStores = true
		g, err := e.claimOnce(ctx, e.store, r, c)
		if g.won {
			r.Of.wake(c.ID)
		}
		return err
	})
}

// callerKey finds, in a context that Detach has made, the caller's own. Work inside has another key.
type callerKey struct{ outer *Attempt }

// Detach returns a context under which an operation's Do outlives its caller, with a place in
// Started until leave is called. If there is no room it returns ctx itself, and false.
func (e *Engine) Detach(ctx context.Context, bytes int) (_ context.Context, leave func(), detached bool) {
	if admitted, _ := e.started.Enter(bytes); !admitted {
		return ctx, func() {}, false
	}
	return context.WithValue(context.WithoutCancel(ctx), callerKey{Current(ctx)}, ctx), func() { e.started.Leave(bytes) }, true
}

// unattended reports an operation for which no caller waits.
func (a *Attempt) unattended() bool {
	return a.request.Mode == Start || a.request.Mode == Due || a.caller != nil && a.caller.Err() != nil
}

// startInTx stores an operation in the transaction that ctx carries, if there is one.
func (e *Engine) startInTx(ctx context.Context, r *Request) (joined bool, err error) {
	wake := func() { r.Of.wake(r.id()) }
	return e.join(ctx, len(r.Input), wake, func(ctx context.Context, tx *store.Tx) error {
		c, err := e.newClaim(r)
		if err != nil {
			return err
		}
		switch g, err := e.claimOnce(ctx, tx, r, c); {
		case g.won:
			return tx.StoreOperation(ctx, c)
		case errors.Is(err, ErrInProgress): // its row is there, so it is stored
			return nil
		default:
			return err
		}
	})
}

// RunUnattended runs an operation for which nobody waits. Its key's row keeps the outcome.
func (a *Attempt) RunUnattended() {
	defer func() {
		if panicked := recover(); panicked != nil {
			a.engine.Log(a.claim.ID).Error("pgidem: an operation panicked", "attempt", a.number, "panic", panicked, "stack", string(debug.Stack()))
		}
	}()
	_, err := a.Run(func(ctx context.Context) Ending { return a.request.Of.Run(ctx, a.input) })
	if err != nil && !a.parked && !a.handedOver && !errors.Is(err, journal.ErrAwaiting) && !errors.Is(err, errCancelled) {
		a.engine.Log(a.claim.ID).Warn("pgidem: an operation's attempt failed", "attempt", a.number, "error", err)
	}
}

// A Status is how far a key has come.
type Status struct {
	State store.State
	Wait  journal.Wait // if it is awaiting
	Result
}

// Status returns the state of the request's key, with its result if it is done, or ErrNotFound.
func (e *Engine) Status(ctx context.Context, r Request) (status Status, err error) {
	var row store.Row
	err = e.prepare(ctx, &r, func(ctx context.Context, c *store.Claim) (err error) {
		if row, err = e.store.Read(ctx, c.ID); err == nil && row.State == store.StateAwaiting {
			status.Wait, err = e.store.ReadWait(ctx, c.ID)
		}
		return err
	})
	status.State, status.Attempt = row.State, row.Attempts
	switch {
	case err != nil:
		return status, err
	case row.State == store.StateNone, row.State == store.StateExpired:
		return status, ErrNotFound
	case row.State == store.StateAwaiting && status.Wait.Name == "": // its signal has come, or its time is up
		status.State = store.StateOpen
		return status, nil
	case row.State != store.StateDone:
		status.Wait.Notice, err = e.OpenNotice(r.id(), status.Wait.Notice)
		return status, err
	}
	stored, err := e.store.LoadResult(ctx, r.id(), row)
	switch {
	case errors.Is(err, store.ErrBusy): // the key has changed since
		return e.Status(ctx, r)
	case err != nil:
		return status, unavailable(ctx, err)
	}
	status.Value, err = e.Open(r.id(), "", stored)
	return status, err
}

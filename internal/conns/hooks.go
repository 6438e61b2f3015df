package conns

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
)

var (
	errRejected = errors.New("the pool's PrepareConn or BeforeAcquire rejected the connection")
	errPanicked = errors.New("a hook of the pool panicked")
)

// noValues is a context that notes whether it was asked for a value.
type noValues struct {
	context.Context
	asked atomic.Bool
}

func (c *noValues) Value(any) any {
	c.asked.Store(true)
	return nil
}

// runHook runs a hook of the application's pool, and reports whether it asked for a value of its
// context. It gets none, since the connection serves many callers at once.
func runHook(ctx context.Context, hook func(context.Context) error) (asked bool, err error) {
	empty := &noValues{Context: context.Background()}
	hookCtx, cancel := context.WithCancel(empty)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	err = recovering(func() error { return hook(hookCtx) })
	return empty.asked.Load(), err
}

func recovering(hook func() error) (err error) {
	defer func() {
		if panicked := recover(); panicked != nil {
			err = fmt.Errorf("%w: %v", errPanicked, panicked)
		}
	}()
	return hook()
}

// runConnectHook ignores the panic of a hook that has asked its context for a value. It does not ignore
// such a hook's error, since a call that fetches a password also asks for values, and may really fail.
func runConnectHook(ctx context.Context, hook func(context.Context) error) error {
	asked, err := runHook(ctx, hook)
	if asked && errors.Is(err, errPanicked) {
		return nil
	}
	return err
}

// Prepares reports whether the application's pool has a prepare hook: PrepareConn or BeforeAcquire.
func (p *Pool) Prepares() bool {
	return p.cfg.PrepareConn != nil || p.cfg.BeforeAcquire != nil //nolint:staticcheck // programs still set it
}

// HooksEachUse reports whether a hook may change a session's settings between its uses.
func (p *Pool) HooksEachUse() bool { return p.Prepares() || p.cfg.AfterRelease != nil }

// PreparesByCaller reports whether the prepare hook has asked its context for a value. If so, it may
// set up a connection differently for each caller.
func (p *Pool) PreparesByCaller() bool { return p.preparesByCaller.Load() }

// PrepareFor runs the prepare hook with the caller's own context, as the application's pool would.
func (p *Pool) PrepareFor(caller context.Context, c *pgx.Conn) error {
	return recovering(func() (err error) {
		var good bool
		if p.cfg.PrepareConn != nil {
			good, err = p.cfg.PrepareConn(caller, c)
		} else {
			good = p.cfg.BeforeAcquire(caller, c) //nolint:staticcheck // programs still set it
		}
		if !good && err == nil {
			return errRejected
		}
		return err
	})
}

// prepare runs the prepare hook without a caller's values. A hook that asks for one and then fails is
// meant for the application's own queries, so its error is ignored.
func (p *Pool) prepare(ctx context.Context, c *conn) error {
	if !p.Prepares() {
		return nil
	}
	ctx, cancel := Outlast(ctx, moment)
	defer cancel()
	asked, err := runHook(ctx, func(ctx context.Context) error { return p.PrepareFor(ctx, c.Conn) })
	if !asked {
		return err
	}
	p.preparesByCaller.Store(true)
	if !c.usable() || p.cfg.ConnConfig.Tracer != nil && SQLState(err) != "" { // a tracer asks for values in every query, so the server's error counts
		return err
	}
	return nil
}

// finishUse releases a connection that is good, after the hook that follows each use.
func (p *Pool) finishUse(c *conn) {
	if p.cfg.AfterRelease == nil {
		p.release(c)
		return
	}
	go func() {
		if p.cfg.AfterRelease(c.Conn) {
			p.release(c)
		} else {
			p.discard(c)
		}
	}()
}

package engine

import (
	"context"
	"errors"
	"fmt"
	"time"
)

var (
	errLeaseLapsing = fmt.Errorf("%w: it could not be renewed in time", ErrLeaseLost)
	errMaxRun       = errors.New("pgidem: the work has run for longer than Config.MaxRun")
)

// A lease keeps a key held. Work that ends within a third of the lease costs it one stopped timer.
//
// The local clock times a lease from when its statement was sent, and the database from when that
// ran. So the work is cancelled before any rival can see the lease as lapsed.
type lease struct {
	engine     *Engine
	extend     func(context.Context) error
	cancelWork context.CancelCauseFunc

	first   *time.Timer
	stopped chan struct{}
}

func (e *Engine) keepLease(since time.Time, extend func(context.Context) error, cancelWork context.CancelCauseFunc) *lease {
	l := &lease{engine: e, extend: extend, cancelWork: cancelWork, stopped: make(chan struct{})}
	deadline := time.Now().Add(e.cfg.MaxRun)
	l.first = time.AfterFunc(min(time.Until(since.Add(e.renewEvery())), e.cfg.MaxRun), func() { l.renew(since, deadline) })
	return l
}

func (e *Engine) renewEvery() time.Duration { return e.cfg.Lease / 3 }

// stop ends the renewals. It is called once.
func (l *lease) stop() {
	l.first.Stop()
	close(l.stopped)
}

// renew runs until the attempt is settled, the key is taken over, or MaxRun has passed. It goes on
// after a lapse: work that has not stopped yet is still better off without a rival.
func (l *lease) renew(since, deadline time.Time) {
	e := l.engine
	safeFor := e.cfg.Lease - e.cfg.Lease/10 // the rest is for a late timer
	lapse := time.AfterFunc(time.Until(since.Add(safeFor)), func() { l.cancelWork(errLeaseLapsing) })
	defer lapse.Stop()
	ctx, cancel := context.WithDeadline(e.life, deadline)
	defer cancel()

	for {
		sent, pause := time.Now(), e.renewEvery()
		err := callDatabase(ctx, l.extend)
		switch {
		case err == nil:
			lapse.Reset(time.Until(sent.Add(safeFor)))
		case errors.Is(err, ErrLeaseLost):
			l.cancelWork(err)
			return
		default:
			pause /= 10
		}

		select {
		case <-time.After(time.Until(sent.Add(pause))):
		case <-l.stopped:
			return
		case <-ctx.Done():
			if e.life.Err() != nil {
				l.cancelWork(ErrClosed)
			} else {
				l.cancelWork(errMaxRun)
			}
			return
		}
	}
}

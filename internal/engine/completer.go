package engine

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"

	"github.com/pgidem/pgidem/internal/store"
)

// duePage bounds the completer's memory. It is large so that instances, which each take their page
// in an order of their own, seldom reach for the same key at once.
const duePage = 1000

// A completer finishes the keys of one operation that nobody retries. Each operation has its own,
// so that one with a backlog starves no other.
type completer struct {
	engine    *Engine
	operation *Operation
	begun     sync.Map // the IDs that it is working on
}

// finishDue goes once through the keys that are due. It passes those that it cannot help, and
// returns when the last of the others has begun.
func (c *completer) finishDue(ctx context.Context) {
	for after := (store.Cursor{}); ; {
		page, err := c.listDue(ctx, after)
		if err != nil && !errors.Is(err, ErrClosed) {
			c.engine.cfg.Logger.Warn("pgidem: could not look for unfinished operations, and will try again", "operation", c.operation.Name, "error", err)
		}
		if err != nil {
			return
		}
		for _, i := range rand.Perm(len(page)) {
			if c.engine.cfg.Keyring.CanOpen(page[i].InputStart) && !c.begin(ctx, page[i]) {
				return
			}
		}
		if len(page) < duePage {
			return
		}
		after = page[len(page)-1].Cursor
	}
}

func (c *completer) listDue(ctx context.Context, after store.Cursor) (page []store.Due, err error) {
	err = c.engine.admit(ctx, func(ctx context.Context) error {
		page, err = c.engine.store.ListDue(ctx, c.operation.Name, after, duePage)
		return err
	})
	return page, err
}

// begin waits for a free slot, and recovers a key in it. It returns false if the Engine closes first.
func (c *completer) begin(ctx context.Context, due store.Due) bool {
	e := c.engine
	if _, begun := c.begun.LoadOrStore(due.ID, true); begun {
		return true
	}
	select {
	case e.recovering <- struct{}{}:
	case <-e.closing:
		return false
	}
	go func() {
		defer func() { <-e.recovering }()
		defer c.begun.Delete(due.ID)
		if err := c.finish(ctx, due); err != nil && !errors.Is(err, ErrInProgress) && !errors.Is(err, ErrInDoubt) && !errors.Is(err, ErrClosed) {
			e.log(due.ID).Warn("pgidem: could not recover an operation, and will try again", "error", err)
		}
	}()
	return true
}

// finish takes a key over as a retry would, but only as it was read, so it never inserts one.
func (c *completer) finish(ctx context.Context, due store.Due) error {
	e := c.engine
	var row store.Row
	err := e.admit(ctx, func(ctx context.Context) (err error) {
		row, err = e.store.ReadDue(ctx, due.ID)
		return err
	})
	if err != nil {
		return err
	}
	namespace, scope := SplitScope(due.Scope) // the operation's own, or that of a tool which runs it
	r := Request{
		Namespace: namespace, Scope: scope, Key: due.Key, Operation: c.operation.Name,
		Fingerprint: row.Fingerprint, Retention: row.Retention, Of: c.operation, MustExist: true, recovers: &row,
	}
	switch next, refusal := judge(&r, row); {
	case errors.Is(refusal, ErrInDoubt):
		return c.park(ctx, &r, due)
	case next != resume:
		return nil
	}
	a, _, err := e.Claim(ctx, r)
	if a != nil {
		a.runUnattended()
	}
	return err
}

// park stops looking at a key that turned in doubt by itself, and has one instance report it.
func (c *completer) park(ctx context.Context, r *Request, due store.Due) error {
	e := c.engine
	var parked bool
	err := e.admit(ctx, func(ctx context.Context) (err error) {
		parked, err = e.store.Park(ctx, due)
		return err
	})
	if parked {
		e.logParked(due.ID, errors.New("the retention has passed"))
		_, call, _ := e.startCall(ctx, r)
		call.end(Report{Outcome: OutcomeInDoubt, Parked: true, Err: ErrInDoubt})
	}
	return err
}

func (e *Engine) logParked(id store.ID, cause error) {
	e.log(id).Error("pgidem: an operation is parked until an operator retries or aborts it", "error", cause)
}

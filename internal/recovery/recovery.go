// Package recovery goes on with the operations for which no caller asks. It finds their due keys,
// and claims each as any caller would.
package recovery

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/store"
)

const (
	// maxClaiming bounds an operation's keys that wait for room or for their claim. So a backlog
	// never fills the queue in which callers' claims travel.
	maxClaiming = 128
	// maxStale is how old the reading of a key may be when its claim leaves.
	maxStale = 100 * time.Millisecond
)

// Config says how a client recovers each of its operations.
type Config struct {
	Every  time.Duration // how often, at least, it looks for due keys; negative for never
	AtOnce int           // how many keys it retries at once
}

// Watch finishes the operation's keys from now on, until the engine closes.
func Watch(e *engine.Engine, o *engine.Operation, cfg Config) {
	if cfg.Every > 0 {
		c := &completer{
			engine: e, every: cfg.Every, operation: o, room: engine.NewRoom(cfg.AtOnce),
			tickets: make(chan struct{}, maxClaiming), missed: make(chan struct{}, 1),
		}
		o.Wake = c.wake
		go c.watch()
	}
}

// A completer finishes the keys of one operation. Each operation has its own, with a room of its
// own, so that one whose provider hangs starves no other.
type completer struct {
	engine    *engine.Engine
	every     time.Duration
	operation *engine.Operation
	room      *engine.Room

	tickets  chan struct{} // has an element for each key in claiming
	claiming sync.Map      // the IDs that it is about to claim, each with whether it has been woken since
	turn     sync.Mutex    // is held by the one key that waits for room
	missed   chan struct{} // has an element if a woken key has been left to the next poll
}

// wake goes on with a key at once, or else has the next poll come at once.
func (c *completer) wake(id store.ID) {
	select {
	case c.tickets <- struct{}{}:
		if c.begin(id, true) || c.claiming.CompareAndSwap(id, false, true) {
			return
		}
	default:
	}
	c.pollAtOnce()
}

func (c *completer) pollAtOnce() {
	select {
	case c.missed <- struct{}{}:
	default:
	}
}

// begin starts to claim a key, for a caller who has taken a ticket. If the key is being claimed
// already, it gives the ticket back and reports false.
func (c *completer) begin(id store.ID, woken bool) bool {
	if _, twice := c.claiming.LoadOrStore(id, false); twice {
		<-c.tickets
		return false
	}
	go c.finish(id, woken)
	return true
}

// finish takes a key over if it is still due, and runs its work.
func (c *completer) finish(id store.ID, woken bool) {
	var attempt *engine.Attempt
	seen, err := c.read(id)
	if seen != nil {
		readAt := time.Now()
		if room := c.enter(seen); room != nil {
			defer room.Leave(seen.Bytes)
			attempt, err = c.claim(id, seen, readAt)
		}
	}
	wokenSince, _ := c.claiming.LoadAndDelete(id)
	<-c.tickets
	if attempt != nil {
		attempt.RunUnattended()
	} else if wokenSince.(bool) || woken && errors.Is(err, engine.ErrInProgress) { // what it read is out of date
		c.pollAtOnce()
	}
	if err != nil && !errors.Is(err, engine.ErrInProgress) && !errors.Is(err, engine.ErrInDoubt) && !errors.Is(err, engine.ErrClosed) {
		c.engine.Log(id).Warn("pgidem: could not recover an operation, and will try again", "error", err)
	}
}

// read returns a key, or nil if it is not due.
func (c *completer) read(id store.ID) (seen *store.DueRow, err error) {
	err = c.engine.Ask(context.Background(), func(ctx context.Context, db *store.Store) (err error) {
		seen, err = db.ReadDue(ctx, id)
		return err
	})
	if err != nil || seen.State == store.StateNone || seen.State == store.StateRunning {
		return nil, err
	}
	return seen, nil
}

// enter waits for room for a key, and returns nil if the engine closes first. A key that has never
// failed is no retry, and may also run where Start would have run it.
func (c *completer) enter(key *store.DueRow) *engine.Room {
	started := c.engine.Started()
	if !key.HasFailed {
		if admitted, _ := started.Enter(key.Bytes); admitted {
			return started
		}
	}
	c.turn.Lock()
	defer c.turn.Unlock()
	for {
		admitted, freed := c.room.Enter(key.Bytes)
		if admitted {
			return c.room
		}
		var startedFreed <-chan struct{}
		if !key.HasFailed {
			if admitted, startedFreed = started.Enter(key.Bytes); admitted {
				return started
			}
		}
		select {
		case <-freed:
		case <-startedFreed:
		case <-c.engine.Closing():
			return nil
		}
	}
}

func (c *completer) claim(id store.ID, seen *store.DueRow, readAt time.Time) (attempt *engine.Attempt, err error) {
	if time.Since(readAt) > maxStale { // its holder may have renewed its lease since, or its retention has passed
		if seen, err = c.read(id); seen == nil {
			return nil, err
		}
	}
	namespace, scope := engine.SplitScope(id.Scope) // the operation's own, or that of a tool which runs it
	attempt, _, err = c.engine.Claim(context.Background(), engine.Request{
		Mode: engine.Due, Seen: seen, Namespace: namespace, Scope: scope, Key: id.Key,
		Operation: c.operation.Name, Of: c.operation, Fingerprint: seen.Fingerprint, Retention: seen.Retention,
	})
	return attempt, err
}

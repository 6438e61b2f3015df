package recovery

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/store"
)

const (
	// duePage bounds a completer's memory. It is large so that instances, which each take their page
	// in an order of their own, seldom reach for the same key at once.
	duePage = 1000

	// A poll reads only the keys that have come due since the poll before. So it skips the operations
	// that are running, and the dead rows that a long transaction keeps. A full poll reads from the start.
	// One is made when the lease of a running operation could end, and after so many intervals at the latest.
	intervalsPerFullPoll = 8
	// overlap is how far a poll looks back, for a transaction that commits after it has made a key due.
	overlap = 2 * time.Second
)

// A position is how far a completer's polls have come. The zero position asks for a full poll.
type position struct {
	from   time.Time // by the database's clock
	fullAt time.Time
}

// watch polls until the engine closes. Each wait is between half the interval and all of it, which
// spreads out instances that started together.
func (c *completer) watch() {
	for at := (position{}); ; {
		select {
		case <-time.After(c.every - rand.N(c.every/2+1)):
		case <-c.missed:
		case <-c.engine.Closing():
			return
		}
		var err error
		if at, err = c.poll(at); err != nil && !errors.Is(err, engine.ErrClosed) {
			c.engine.Config().Logger.Warn("pgidem: could not look for unfinished operations, and will try again", "operation", c.operation.Name, "error", err)
		}
	}
}

// poll goes once through the keys that are due. It skips those that are running or that it cannot
// decrypt, and returns when the last of the others has begun.
func (c *completer) poll(last position) (next position, _ error) {
	after, keyring := store.Cursor{Time: last.from}, c.engine.Config().Keyring
	if next.fullAt = last.fullAt; !time.Now().Before(last.fullAt) {
		after, next.fullAt = store.Cursor{}, time.Now().Add(intervalsPerFullPoll*c.every)
	}
	for {
		asked := time.Now()
		page, now, err := c.list(after)
		if err != nil {
			return position{}, err
		}
		if next.from.IsZero() {
			next.from = now.Add(-overlap)
		}
		for _, i := range rand.Perm(len(page)) {
			switch key := &page[i]; {
			case key.LeasedFor > 0:
				if lapse := asked.Add(key.LeasedFor); lapse.Before(next.fullAt) {
					next.fullAt = lapse
				}
			case keyring.CanOpen(key.InputStart):
				select {
				case c.tickets <- struct{}{}:
					c.begin(key.ID, false)
				case <-c.engine.Closing():
					return position{}, engine.ErrClosed
				}
			}
		}
		if len(page) < duePage {
			return next, nil
		}
		after = page[len(page)-1].Cursor
	}
}

func (c *completer) list(after store.Cursor) (page []store.Due, now time.Time, err error) {
	err = c.engine.Ask(context.Background(), func(ctx context.Context, db *store.Store) (err error) {
		page, now, err = db.ListDue(ctx, c.operation.Name, after, duePage)
		return err
	})
	return page, now, err
}

package conns

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/singleflight"
)

var errClosed = errors.New("the client's connections are closed")

// A Pool opens connections as they are needed. It is no pgxpool.Pool, because that makes a caller
// wait for one particular connection to open or to answer its ping, and serves nobody first.
type Pool struct {
	app     *pgxpool.Pool
	cfg     *pgxpool.Config // app's
	inspect func(context.Context, *pgx.Conn) error
	turns   [len(shares)]chan struct{} // a semaphore for each class

	preparesByCaller atomic.Bool
	pings            singleflight.Group
	pingTook         atomic.Int64                       // by the latest ping; on a slow link openFor waits longer for one
	straggler        atomic.Pointer[context.CancelFunc] // see replaceStraggler

	life   context.Context // ends on Close
	stop   context.CancelFunc
	places sync.WaitGroup // the same count as taken, for Close to wait on

	mu       sync.Mutex // guards the fields below
	closed   bool
	taken    int                 // places, by connections in any state and by those being opened
	kept     map[*conn]bool      // the connections that are open, and not being closed
	opening  int                 // connections that are being opened
	working  int                 // connections that classes other than Renewal hold
	doubted  int                 // connections that are being pinged
	idle     []*conn             // the latest last
	waiters  []*waiter           // renewals first, then by arrival; the shares keep them few
	answered time.Time           // when any connection last did
	needed   [maxConns]time.Time // needed[n] is until when more than n connections are kept
	// No connection is opened within a moment of either, nor of doubtedAt unless the pings are over.
	failedAt, doubtedAt time.Time
	wake                *time.Timer
}

type waiter struct {
	class   Class
	since   time.Time
	ready   chan *conn // gets nil if no connection is to be had
	opening bool       // one is being opened for it
	err     error      // why one could not be
}

// New returns a Pool that connects as app does. It opens nothing yet. Each new connection must
// pass inspect.
func New(app *pgxpool.Pool, inspect func(context.Context, *pgx.Conn) error) *Pool {
	p := &Pool{app: app, cfg: app.Config(), inspect: inspect, kept: map[*conn]bool{}}
	for class, share := range shares {
		p.turns[class] = make(chan struct{}, share)
	}
	p.life, p.stop = context.WithCancel(context.Background())
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wake = time.AfterFunc(p.cfg.HealthCheckPeriod, p.tend)
	return p
}

// Close aborts what is in flight, and waits for no answer from Postgres.
func (p *Pool) Close() {
	p.mu.Lock()
	idle := p.idle
	p.closed, p.idle = true, nil
	p.wake.Stop()
	p.dispatch()
	p.mu.Unlock()
	for _, c := range idle {
		p.discard(c)
	}
	p.stop()
	p.places.Wait()
}

// acquire returns a connection for one who has the class's turn.
func (p *Pool) acquire(ctx context.Context, class Class) (*conn, error) {
	p.mu.Lock()
	p.noteDemand()
	if len(p.waiters) == 0 {
		if c := p.takeIdle(class); c != nil {
			p.mu.Unlock()
			return c, nil
		}
	}
	w := &waiter{class: class, since: time.Now(), ready: make(chan *conn, 1)}
	if class == Renewal {
		p.waiters = slices.Insert(p.waiters, 0, w)
	} else {
		p.waiters = append(p.waiters, w)
	}
	p.dispatch()
	p.mu.Unlock()

	select {
	case c := <-w.ready:
		if c == nil {
			return nil, w.err
		}
		return c, nil
	case <-ctx.Done():
	}

	p.mu.Lock()
	p.waiters = slices.DeleteFunc(p.waiters, func(other *waiter) bool { return other == w })
	p.mu.Unlock()
	if len(w.ready) > 0 {
		if c := <-w.ready; c != nil {
			p.release(c)
		}
	}
	if w.err != nil {
		return nil, fmt.Errorf("%w: %w", context.Cause(ctx), w.err)
	}
	return nil, context.Cause(ctx)
}

// takeIdle returns a connection that has answered lately, or nil. The caller holds mu.
func (p *Pool) takeIdle(class Class) *conn {
	last := len(p.idle) - 1
	if last < 0 || class != Renewal && p.working >= maxConns-keptForRenewals {
		return nil
	}
	c := p.idle[last]
	if time.Since(c.answered) > quietSpell {
		p.doubtIdle()
		return nil
	}
	p.idle = p.idle[:last]
	if c.working = class != Renewal; c.working {
		p.working++
	}
	return c
}

// dispatch serves the waiters that it can, and opens connections for the rest. The caller holds mu.
func (p *Pool) dispatch() {
	p.waiters = slices.DeleteFunc(p.waiters, func(w *waiter) bool {
		c := p.takeIdle(w.class)
		switch {
		case p.closed:
			w.err = errClosed
		case c == nil && (w.err == nil || p.taken > 0):
			p.openFor(w)
			return false
		}
		w.ready <- c
		return true
	})
}

// openFor starts to open a connection, if w needs that and there is room. The caller holds mu.
func (p *Pool) openFor(w *waiter) {
	if w.opening || p.taken >= maxConns || w.class != Renewal && p.taken >= maxConns-keptForRenewals {
		return
	}
	rest := moment
	if w.class == Renewal {
		rest = renewalRest
	}
	pause := rest - time.Since(p.failedAt)
	if p.doubted > 0 {
		pause = max(pause, rest+min(time.Duration(p.pingTook.Load()), 3*moment)-time.Since(p.doubtedAt))
	}
	if pause > 0 {
		p.wake.Reset(min(pause, renewalRest)) // one timer serves all who wait
		return
	}
	w.opening = true
	p.taken++
	p.opening++
	p.places.Add(1)
	go func() {
		began := time.Now()
		c, err := p.open()

		p.mu.Lock()
		w.opening = false
		p.opening--
		if err == nil {
			p.kept[c] = true
		} else {
			p.failedAt = time.Now()
			for _, other := range p.waiters {
				if !other.since.After(began) { // the server may have come back before a later waiter arrived
					other.err = err
				}
			}
		}
		p.mu.Unlock()
		if err != nil {
			p.vacate(nil)
		} else {
			p.release(c)
		}
	}()
}

// release makes a connection available again.
func (p *Pool) release(c *conn) {
	p.mu.Lock()
	if p.closed || c.isOld(p.cfg) {
		p.mu.Unlock()
		p.discard(c)
		return
	}
	defer p.mu.Unlock()
	p.endUse(c)
	if c.answered.After(p.answered) {
		p.answered = c.answered
	}
	p.idle = append(p.idle, c)
	p.dispatch()
	if p.filled() == maxConns && len(p.idle) > 0 { // a renewal must find room even if all that are open go silent
		quietest := p.idle[0]
		p.retire(func(idle *conn) bool { return idle == quietest })
	}
	p.retireSpares()
}

// filled counts the places that are a reason to give a connection up. Tries to connect count for few,
// since a full server may refuse them all. The caller holds mu.
func (p *Pool) filled() int { return len(p.kept) + min(p.opening, keptForRenewals) }

func (p *Pool) discard(c *conn) {
	p.mu.Lock()
	delete(p.kept, c)
	p.mu.Unlock()
	p.close(c)
	p.vacate(c)
}

// vacate frees the place of a connection that is closed or, if c is nil, never opened.
func (p *Pool) vacate(c *conn) {
	defer p.places.Done()
	p.mu.Lock()
	defer p.mu.Unlock()
	if c != nil {
		p.endUse(c)
	}
	p.taken--
	p.dispatch()
}

// endUse takes c out of the counts. The caller holds mu.
func (p *Pool) endUse(c *conn) {
	if c.working {
		p.working--
	}
	if c.doubted {
		p.doubted--
	}
	c.working, c.doubted = false, false
}

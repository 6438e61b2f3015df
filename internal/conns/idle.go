package conns

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"
)

// doubt pings the idle connections after one has failed, since the cause may have reached them too.
func (p *Pool) doubt() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.doubtIdle()
}

// doubtIdle is doubt for a caller who holds mu.
func (p *Pool) doubtIdle() {
	limit := pingTimeout
	if p.filled() <= Grouped.Share() { // the places are not needed, and a full server may allow no new connection
		limit = Timeout
	}
	for _, c := range p.idle {
		c.doubted, p.doubtedAt = true, time.Now()
		p.doubted++
		go func() {
			ctx, cancel := context.WithTimeout(p.life, limit)
			defer cancel()
			sent := time.Now()
			if err := c.Ping(ctx); err != nil {
				p.discard(c)
				return
			}
			c.answered = time.Now()
			p.pingTook.Store(int64(c.answered.Sub(sent)))
			p.release(c)
		}()
	}
	p.idle = nil
}

// retire closes the idle connections for which unwanted is true. The caller holds mu.
func (p *Pool) retire(unwanted func(*conn) bool) {
	p.idle = slices.DeleteFunc(p.idle, func(c *conn) bool {
		if !unwanted(c) {
			return false
		}
		delete(p.kept, c)
		go p.discard(c)
		return true
	})
}

// tend closes old and spare connections, and serves the waiters. It runs when a pause of openFor is over,
// and otherwise once in each HealthCheckPeriod.
func (p *Pool) tend() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return
	}
	p.wake.Reset(p.cfg.HealthCheckPeriod)
	p.retire(func(c *conn) bool { return c.isOld(p.cfg) })
	p.retireSpares()
	p.dispatch()
}

// noteDemand counts those who hold a turn, and so a connection or a place in the queue. The caller holds mu.
//
// One stall of Postgres is a burst on every instance. If they all closed its connections at one
// moment, that would be the next stall. So each connection is kept for a random time.
func (p *Pool) noteDemand() {
	demand, now := 0, time.Now()
	for _, turns := range p.turns {
		demand += len(turns)
	}
	for n := range min(demand, maxConns) {
		p.needed[n] = now.Add(p.cfg.HealthCheckPeriod + rand.N(p.cfg.HealthCheckPeriod))
	}
}

// retireSpares closes the idle connections, but one, that no recent demand has called for. A
// connection's last use would not show that, since a light load takes them in turns. The caller holds mu.
func (p *Pool) retireSpares() {
	for len(p.idle) > 1 && time.Now().After(p.needed[len(p.idle)-1]) {
		spare := slices.MinFunc(p.idle, func(a, b *conn) int { return a.opened.Compare(b.opened) })
		if time.Since(spare.opened) < p.cfg.HealthCheckPeriod {
			return
		}
		p.retire(func(c *conn) bool { return c == spare })
	}
}

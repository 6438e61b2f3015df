package conns

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Borrowed is a connection of a pool of the application's.
type Borrowed struct {
	*pgxpool.Conn
	from     *pgxpool.Pool
	borrower context.Context // for the pool's hooks
}

// Borrow returns a connection that takes writes. After a failover a pool keeps its read-only
// connections until they age out, so Borrow closes those that it meets.
func (p *Pool) Borrow(ctx context.Context, from *pgxpool.Pool) (Borrowed, error) {
	exhausted := func() bool {
		stat := from.Stat()
		return stat.AcquiredConns() > 0 && stat.AcquiredConns()+stat.ConstructingConns() >= stat.MaxConns()
	}
	for closed := int32(0); ; closed++ {
		c, err := Await(ctx, p, exhausted, from.Acquire)
		if errors.Is(err, ErrNoAnswer) {
			go sweep(ctx, from)
		}
		if err != nil || !isReadOnly(ctx, c.Conn()) {
			return Borrowed{Conn: c, from: from, borrower: ctx}, err
		}
		// The connection is kept while there is no primary, since the application can still read through it.
		if _, err := p.hear(ctx, time.Now()); err != nil || closed > from.Stat().MaxConns() {
			c.Release()
			return Borrowed{}, ErrReadOnly
		}
		hangUp(c.Conn())
		c.Release()
	}
}

// isReadOnly sends a query only if the connection's parameters say that it is read-only. They alone are
// no proof, since a pooler may repeat those of an earlier server.
func isReadOnly(ctx context.Context, c *pgx.Conn) bool {
	if c.PgConn().ParameterStatus("in_hot_standby") != "on" && c.PgConn().ParameterStatus("default_transaction_read_only") != "on" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	var readOnly string
	return c.QueryRow(ctx, "SHOW transaction_read_only").Scan(&readOnly) != nil || readOnly == "on"
}

// Observe returns the error of a statement that ran under ctx. If that shows the connection dead
// or silent, it frees the connection's place, and pings the pool's idle connections.
func (b Borrowed) Observe(ctx context.Context, err error) error {
	if err == nil || Classify(err) != Lost || pgconn.SafeToRetry(err) || !b.Conn.Conn().IsClosed() {
		return err
	}
	if cause := context.Cause(ctx); cause == nil || errors.Is(cause, ErrNoAnswer) {
		hangUp(b.Conn.Conn())
		go sweep(b.borrower, b.from)
	}
	return err
}

// Release returns the connection to its pool.
func (b Borrowed) Release() {
	if c := b.Conn.Conn(); c.IsClosed() {
		hangUpSoon(c.PgConn().Conn())
	}
	b.Conn.Release()
}

// hangUpSoon is for the socket of a connection that pgx has given up. A server that answers has time to take the
// request to cancel. For a silent one pgx would wait fifteen seconds, in which its pool has one place fewer.
func hangUpSoon(socket net.Conn) {
	time.AfterFunc(quietSpell, func() { _ = socket.Close() })
}

// sweep closes the idle connections that answer no ping. Otherwise each would fail a call.
func sweep(ctx context.Context, pool *pgxpool.Pool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), pingTimeout)
	defer cancel()
	var pings sync.WaitGroup
	for _, c := range pool.AcquireAllIdle(ctx) {
		pings.Go(func() {
			defer c.Release()
			if c.Ping(ctx) != nil {
				hangUp(c.Conn())
			}
		})
	}
	pings.Wait()
}

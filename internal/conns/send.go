package conns

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// maxSends covers a connection that died while idle, and then a reply that is lost.
const maxSends = 3

// Send runs a transaction on one of the Pool's connections. If the connection proves no good it
// runs it again on another, so the transaction must recognise its own earlier effect.
func (p *Pool) Send(ctx context.Context, class Class, transaction func(context.Context, *pgx.Conn) error) error {
	select {
	case p.turns[class] <- struct{}{}:
		defer func() { <-p.turns[class] }()
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", errNoConnection, context.Cause(ctx))
	}
	var lost error
	for sends := 1; ; sends++ {
		err := p.sendOnce(ctx, class, transaction)
		if err == nil {
			return nil
		}
		fault := Classify(err)
		switch fault {
		case Refused:
			return err
		case Lost:
			lost = err
		}
		if fault == Unsent || sends == maxSends || ctx.Err() != nil {
			if lost != nil {
				return lost // which says that the transaction may have committed
			}
			return err
		}
	}
}

func (p *Pool) sendOnce(ctx context.Context, class Class, transaction func(context.Context, *pgx.Conn) error) error {
	c, err := p.acquirePrepared(ctx, class)
	if err != nil {
		return fmt.Errorf("%w: %w", errNoConnection, err)
	}
	fault := Refused
	if err = transaction(ctx, c.Conn); err != nil {
		fault = Classify(err)
	}
	sound := fault == Refused || pgconn.SafeToRetry(err) // SafeToRetry: the caller left before a statement was sent
	if err != nil && sound && c.PgConn().TxStatus() != 'I' {
		lasting, cancel := Outlast(ctx, moment)
		_, _ = c.Exec(lasting, "ROLLBACK") // if this fails the connection is not usable
		cancel()
	}
	switch {
	case fault == Misdirected: // the others lead to the same place, and would answer a ping
		p.mu.Lock()
		p.retire(func(*conn) bool { return true })
		p.mu.Unlock()
		p.discard(c)
	case sound && c.usable():
		c.used = time.Now()
		if fault == Refused {
			c.answered = c.used
		}
		p.finishUse(c)
	default:
		p.doubt()
		p.discard(c)
		// The application's connections take the same route, so ping those too. That would run its prepare
		// hook, which may need a caller's values.
		if errors.Is(context.Cause(ctx), ErrNoAnswer) && !p.Prepares() {
			go sweep(context.Background(), p.app)
		}
	}
	return err
}

// Outlast returns a context that ends so long after ctx. pgx sends nothing for a caller who has left,
// which may cost an answer, or a connection when a full server allows no other.
func Outlast(ctx context.Context, by time.Duration) (context.Context, context.CancelFunc) {
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(by, cancel) })
	return lasting, func() {
		stop()
		cancel()
	}
}

func (c *conn) usable() bool {
	return !c.IsClosed() && !c.PgConn().IsBusy() && c.PgConn().TxStatus() == 'I'
}

func (p *Pool) acquirePrepared(ctx context.Context, class Class) (*conn, error) {
	for tries := 1; ; tries++ {
		c, err := p.acquire(ctx, class)
		if err != nil {
			return nil, err
		}
		if err = p.prepare(ctx, c); err == nil {
			return c, nil
		}
		dead := c.IsClosed()
		if dead {
			p.doubt()
		}
		p.discard(c)
		if tries > maxConns || ctx.Err() != nil || !dead && !errors.Is(err, errRejected) {
			return nil, err
		}
	}
}

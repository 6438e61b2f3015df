package conns

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgxpool"
)

// A conn belongs to whoever took it from the Pool.
type conn struct {
	*pgx.Conn
	opened, used, answered time.Time
	jitter                 time.Duration
	working, doubted       bool        // whether the Pool counts it as such
	detach                 func() bool // from the Pool's life, whose end cuts the socket
}

func (c *conn) isOld(cfg *pgxpool.Config) bool {
	return cfg.MaxConnLifetime > 0 && time.Since(c.opened) > cfg.MaxConnLifetime+c.jitter ||
		cfg.MaxConnIdleTime > 0 && time.Since(c.used) > max(cfg.MaxConnIdleTime, quietSpell)
}

// open connects to the first address that has a writable server.
func (p *Pool) open() (*conn, error) {
	cfg := p.cfg.ConnConfig.Copy()
	ctx, cancel := context.WithTimeout(p.life, max(openTimeout, cfg.ConnectTimeout))
	defer cancel()
	cfg.BuildContextWatcherHandler = func(c *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.DeadlineContextWatcherHandler{Conn: c.Conn(), DeadlineDelay: moment}
	}
	// This setting changes nothing, and every pooler accepts it. The server sees it as a start-up
	// parameter only if no pooler is in between, which is how such a session is recognised.
	cfg.RuntimeParams = map[string]string{"standard_conforming_strings": "on"}
	maps.Copy(cfg.RuntimeParams, p.cfg.ConnConfig.RuntimeParams)
	if hook := p.cfg.BeforeConnect; hook != nil {
		if err := runConnectHook(ctx, func(ctx context.Context) error { return hook(ctx, cfg) }); err != nil {
			return nil, err
		}
	}
	addresses, err := byAddress(ctx, cfg)
	if len(addresses) == 0 {
		return nil, cmp.Or(err, errors.New("the database's host has no address"))
	}
	return p.race(ctx, addresses)
}

// race tries addresses in order, and starts the next if one has not connected within headStart.
// pgx would wait for a silent address until the caller's time was up.
func (p *Pool) race(ctx context.Context, addresses []*pgx.ConnConfig) (*conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type outcome struct {
		conn *conn
		err  error
	}
	outcomes := make(chan outcome)
	var winner *conn
	var errs []error
	for running := 0; running > 0 || len(addresses) > 0; {
		var next <-chan time.Time
		if len(addresses) > 0 {
			go func(cfg *pgx.ConnConfig) {
				c, err := p.connect(ctx, cfg)
				outcomes <- outcome{c, err}
			}(addresses[0])
			running, addresses, next = running+1, addresses[1:], time.After(headStart)
		}
		select {
		case <-next:
		case o := <-outcomes:
			switch running--; {
			case o.err != nil:
				errs = append(errs, o.err)
			case winner != nil:
				p.close(o.conn)
			default:
				winner, addresses = o.conn, nil
				cancel()
			}
		}
	}
	if winner == nil {
		return nil, errors.Join(errs...)
	}
	return winner, nil
}

// byAddress splits a configuration into one for each address of each of its hosts.
func byAddress(ctx context.Context, cfg *pgx.ConnConfig) ([]*pgx.ConnConfig, error) {
	var split []*pgx.ConnConfig
	var errs []error
	for i, host := range hosts(cfg) {
		// sslmode=prefer lists a host twice, with TLS and without.
		isOther := func(other *pgconn.FallbackConfig) bool { return other.Host != host.Host || other.Port != host.Port }
		if i > 0 && !isOther(hosts(cfg)[i-1]) {
			continue
		}
		addresses := []string{host.Host}
		if network, _ := pgconn.NetworkAddress(host.Host, host.Port); network != "unix" {
			var err error
			addresses, err = cfg.LookupFunc(ctx, host.Host)
			errs = append(errs, err)
		}
		for _, address := range addresses {
			one := cfg.Copy()
			own := slices.DeleteFunc(hosts(one), isOther)
			one.Host, one.Port, one.TLSConfig, one.Fallbacks = own[0].Host, own[0].Port, own[0].TLSConfig, own[1:]
			one.LookupFunc = func(context.Context, string) ([]string, error) { return []string{address}, nil }
			split = append(split, one)
		}
	}
	return split, errors.Join(errs...)
}

func hosts(cfg *pgx.ConnConfig) []*pgconn.FallbackConfig {
	return append([]*pgconn.FallbackConfig{{Host: cfg.Host, Port: cfg.Port, TLSConfig: cfg.TLSConfig}}, cfg.Fallbacks...)
}

func (p *Pool) connect(ctx context.Context, cfg *pgx.ConnConfig) (*conn, error) {
	opened, err := pgx.ConnectConfig(ctx, cfg)
	if err != nil {
		return nil, err
	}
	socket := opened.PgConn().Conn()
	c := &conn{Conn: opened, detach: context.AfterFunc(p.life, func() { _ = socket.Close() })}
	if hook := p.cfg.AfterConnect; hook != nil {
		err = runConnectHook(ctx, func(ctx context.Context) error { return hook(ctx, opened) })
	}
	if err == nil {
		err = p.inspect(ctx, opened)
	}
	if err != nil {
		p.close(c)
		return nil, err
	}
	now := time.Now()
	c.opened, c.used, c.answered = now, now, now
	c.jitter = time.Duration(rand.Float64() * float64(p.cfg.MaxConnLifetimeJitter))
	return c, nil
}

func (p *Pool) close(c *conn) {
	if hook := p.cfg.BeforeClose; hook != nil {
		hook(c.Conn)
	}
	c.detach()
	hangUp(c.Conn)
}

// hangUp closes a connection without waiting for its server. Left to itself, pgx waits for fifteen
// seconds after a timeout, and a pgxpool.Pool keeps the connection's place meanwhile.
func hangUp(c *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), moment)
	defer cancel()
	_ = c.Close(ctx)
	_ = c.PgConn().Conn().Close()
}

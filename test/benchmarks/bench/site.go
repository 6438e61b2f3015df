package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/internal/testkit"
	"github.com/pgidem/pgidem/migrations"
)

// A bench is one scenario's run, and what it has to clean up.
type bench struct {
	options
	serverURL string
	out       io.Writer
	tables    []*table // that it has shown
	cleanups  []func() error
}

func (b *bench) onClose(cleanup func() error) { b.cleanups = append(b.cleanups, cleanup) }

func (b *bench) close() (err error) {
	for _, cleanup := range slices.Backward(b.cleanups) {
		err = errors.Join(err, cleanup())
	}
	return err
}

// A site is a new schema with the tables of both designs, which share one pool.
type site struct {
	schema string
	pool   *pgxpool.Pool
	client *idem.Client
	usual  usual
}

type siteConfig struct {
	roundTrip time.Duration // added between the application and Postgres
	hooks     idem.Hooks
}

const distribute = `
	SELECT create_distributed_table('idem_keys', 'key', colocate_with => 'none', shard_count => 48);
	SELECT create_distributed_table('idem_leases', 'key', colocate_with => 'idem_keys');
	SELECT create_distributed_table('idem_audit', 'key', colocate_with => 'idem_keys');
	SELECT create_distributed_table('idem_steps', 'key', colocate_with => 'idem_keys');
	SELECT create_distributed_table('idem_operations', 'key', colocate_with => 'idem_keys');
	SELECT create_distributed_table('usual_keys', 'key')`

func (b *bench) newSite(ctx context.Context, cfg siteConfig) (*site, error) {
	schema := "pgidem_bench_" + strings.ToLower(rand.Text())
	if err := migrations.Up(ctx, b.serverURL, migrations.Options{Schema: schema}); err != nil {
		return nil, err
	}
	pool, err := b.connect(ctx, schema, cfg.roundTrip)
	if err != nil {
		return nil, err
	}
	b.onClose(func() error {
		_, err := pool.Exec(context.Background(), "DROP SCHEMA "+schema+" CASCADE")
		return err
	})
	if _, err := pool.Exec(ctx, usualSchema); err != nil {
		return nil, err
	}
	if b.citus {
		if _, err := pool.Exec(ctx, distribute); err != nil {
			return nil, err
		}
	}
	if cfg.roundTrip > 0 {
		if err := b.printRoundTrip(ctx, pool); err != nil {
			return nil, err
		}
	}
	client, err := idem.New(pool, idem.Config{Hooks: cfg.hooks, PruneEvery: -1})
	if err != nil {
		return nil, err
	}
	b.onClose(func() error { return client.Close(context.Background()) })
	return &site{schema: schema, pool: pool, client: client, usual: usual{pool}}, nil
}

func (b *bench) connect(ctx context.Context, schema string, roundTrip time.Duration) (*pgxpool.Pool, error) {
	server, err := url.Parse(b.serverURL)
	if err != nil {
		return nil, errors.New("the server's URL must have the form postgres://user@host:port/database")
	}
	if roundTrip > 0 {
		proxy, err := testkit.StartProxy(server.Host)
		if err != nil {
			return nil, err
		}
		b.onClose(func() error { proxy.Close(); return nil })
		proxy.DelayRequests(roundTrip)
		server.Host = proxy.Addr()
	}
	cfg, err := pgxpool.ParseConfig(server.String())
	if err != nil {
		return nil, err
	}
	cfg.MaxConns = int32(b.poolSize)
	cfg.ConnConfig.RuntimeParams["search_path"] = schema
	pool, err := pgxpool.NewWithConfig(ctx, cfg)
	if err != nil {
		return nil, err
	}
	b.onClose(func() error { pool.Close(); return nil })
	return pool, nil
}

// printRoundTrip shows what the link's delay has come to, since timers fire late.
func (b *bench) printRoundTrip(ctx context.Context, pool *pgxpool.Pool) error {
	pings := make([]float64, 51)
	for i := range pings {
		sent := time.Now()
		if err := pool.Ping(ctx); err != nil {
			return err
		}
		pings[i] = time.Since(sent).Seconds() * 1000
	}
	fmt.Fprintf(b.out, "   a ping takes %.1f ms\n", median(pings))
	return nil
}

// walBytes returns how much the server has written to its log.
func (s *site) walBytes(ctx context.Context) (bytes float64, err error) {
	err = s.pool.QueryRow(ctx, "SELECT (pg_current_wal_insert_lsn() - '0/0')::float8").Scan(&bytes)
	return bytes, err
}

// What load makes of a key's number.
const (
	randomKeys  = "md5(n::text)::uuid::text"
	orderedKeys = "lpad(n::text, 36, '0')" // which load several times faster
)

// load adds finished keys, each with a result of 70 bytes.
func (s *site) load(ctx context.Context, keys int, spelling string) error {
	_, err := s.pool.Exec(ctx, `
		INSERT INTO idem_keys (
			token, key, scope, fingerprint, result, retention_ms, attempts, at_most_once, status, owner, operation,
			created_at, claimed_at, updated_at, lease_until, retry_until, expires_at
		)
		SELECT n, `+spelling+`, 'do:'||$2, '\x01'::bytea || sha256(n::text::bytea), repeat('r', 70)::bytea,
			86400000, 1, false, 'done', 'host:1', 'charge', at, at, at, at, at + '1 day', at + '1 day'
		FROM generate_series(1, $1::int) n, LATERAL (SELECT now() - ($1::int - n) * interval '1 ms') t (at)`, keys, scope)
	if err != nil {
		return fmt.Errorf("load %d keys: %w", keys, err)
	}
	_, err = s.pool.Exec(ctx, "VACUUM ANALYZE idem_keys")
	return err
}

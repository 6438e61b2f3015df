// Package testkit is what the tests share: a real Postgres with a database for each test, a [Rig]
// on it, a link that fails, and a check for leaked goroutines.
package testkit

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/goleak"

	"github.com/pgidem/pgidem/internal/dburl"
	"github.com/pgidem/pgidem/migrations"
)

// TB is what this package needs of a [testing.TB]. An Example function passes [Example].
type TB interface {
	Cleanup(func())
	Context() context.Context
	Fatal(args ...any)
	Fatalf(format string, args ...any)
	Helper()
}

// A cluster is the server that one test binary uses.
type cluster struct {
	url   url.URL
	admin *pgxpool.Pool
	stop  func() error

	migrated func() error // makes the template, once
	template string       // the database that [URL] copies, which is faster than to migrate
}

var (
	inMain  bool
	started *cluster

	// shared starts the server on first use, so that a test binary which runs no test, or acts as
	// another program, needs none.
	shared = sync.OnceValues(func() (*cluster, error) {
		if !inMain {
			return nil, errors.New("this package's TestMain must call Main")
		}
		raw, stop, err := Start(context.Background())
		if err != nil {
			return nil, err
		}
		started = &cluster{stop: stop, template: newDatabaseName()}
		started.migrated = sync.OnceValue(started.makeTemplate)
		return started, started.connect(raw)
	})
)

// Main runs a package's tests, stops the server that they used, and fails if a goroutine is left
// that is not ignored. Ignore only a third party's, by name.
func Main(m *testing.M, ignored ...goleak.Option) {
	inMain = true
	code := m.Run()
	for _, cleanup := range slices.Backward(exampleCleanups) {
		cleanup()
	}
	if started != nil {
		if err := started.close(); err != nil {
			fmt.Fprintln(os.Stderr, "stop Postgres:", err)
			code = 1
		}
	}
	exit(code, append(ignored, reaperConnection)...)
}

func (c *cluster) connect(raw string) error {
	parsed, err := url.Parse(raw)
	if err != nil || parsed.Scheme == "" {
		return errors.New(urlVariable + " must have the form postgres://user@host:port/database")
	}
	c.url = *parsed
	cfg, err := dburl.Parse(raw)
	if err != nil {
		return err
	}
	cfg.MaxConns = 16
	if c.admin, err = pgxpool.NewWithConfig(context.Background(), cfg); err != nil {
		return err
	}
	if err := c.admin.Ping(context.Background()); err != nil {
		return fmt.Errorf("start the server that %s names, or unset it: %w", urlVariable, err)
	}
	return nil
}

func (c *cluster) close() (err error) {
	if c.admin != nil {
		_, err = c.admin.Exec(context.Background(), "DROP DATABASE IF EXISTS "+c.template+" WITH (FORCE)")
		c.admin.Close()
	}
	return errors.Join(err, c.stop())
}

func (c *cluster) makeTemplate() error {
	ctx := context.Background()
	if _, err := c.admin.Exec(ctx, "CREATE DATABASE "+c.template); err != nil {
		return err
	}
	if err := migrations.Up(ctx, c.urlOf(c.template), migrations.Options{}); err != nil {
		return err
	}
	// Postgres copies no database that has a session, and a pooler keeps the migration's open.
	_, err := c.admin.Exec(ctx, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = $1", c.template)
	return err
}

// copy returns the URL of a copy of a database, which is dropped when the test ends.
func (c *cluster) copy(t TB, original string) string {
	t.Helper()
	name := newDatabaseName()
	Exec(t, c.admin, "CREATE DATABASE "+name+" TEMPLATE "+original)
	t.Cleanup(func() { Exec(t, c.admin, "DROP DATABASE "+name+" WITH (FORCE)") })
	return c.urlOf(name)
}

func (c *cluster) urlOf(database string) string {
	own := c.url
	own.Path = "/" + database
	return own.String()
}

func newDatabaseName() string { return "pgidem_test_" + strings.ToLower(rand.Text()) }

// EmptyURL returns the URL of a new database, which is dropped when the test ends.
func EmptyURL(t TB) string {
	t.Helper()
	c, err := shared()
	if err != nil {
		t.Fatal(err)
	}
	return c.copy(t, "template1")
}

// URL is EmptyURL with pgidem's tables.
func URL(t TB) string {
	t.Helper()
	c, err := shared()
	if err == nil {
		err = c.migrated()
	}
	if err != nil {
		t.Fatal(err)
	}
	return c.copy(t, c.template)
}

// Pool returns a pool on a new database with pgidem's tables.
func Pool(t TB) *pgxpool.Pool {
	t.Helper()
	return Connect(t, URL(t))
}

// Connect returns a pool that is closed when the test ends.
func Connect(t TB, url string) *pgxpool.Pool {
	t.Helper()
	pool, err := pgxpool.New(context.Background(), url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	return pool
}

// Exec runs a statement, or ends the test.
func Exec(t TB, pool *pgxpool.Pool, sql string, args ...any) {
	t.Helper()
	if _, err := pool.Exec(context.Background(), sql, args...); err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
}

// Value returns the one value that a query selects, or ends the test.
func Value[T any](t TB, pool *pgxpool.Pool, sql string, args ...any) T {
	t.Helper()
	rows, _ := pool.Query(context.Background(), sql, args...) // rows repeat the error
	value, err := pgx.CollectExactlyOneRow(rows, pgx.RowTo[T])
	if err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	return value
}

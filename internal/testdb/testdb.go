// Package testdb gives tests and examples a real Postgres, and each test a database of its own.
package testdb

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgidem/pgidem/internal/dburl"
	"github.com/pgidem/pgidem/migrations"
)

// A cluster is the server that one test binary uses.
type cluster struct {
	url   url.URL
	admin *pgxpool.Pool
	stop  func() error
}

var (
	inMain  bool
	started *cluster

	// shared starts the server on first use, so that a test binary which runs no test, or acts as
	// another program, needs none.
	shared = sync.OnceValues(func() (*cluster, error) {
		if !inMain {
			return nil, errors.New("this package's TestMain must call testdb.Main")
		}
		raw, stop, err := Start(context.Background())
		if err != nil {
			return nil, err
		}
		started = &cluster{stop: stop}
		return started, started.connect(raw)
	})
)

// Main runs a package's tests, and then stops the server that they used.
func Main(m *testing.M) {
	inMain = true
	code := m.Run()
	if started != nil {
		if started.admin != nil {
			started.admin.Close()
		}
		if err := started.stop(); err != nil {
			fmt.Fprintln(os.Stderr, "stop Postgres:", err)
			code = 1
		}
	}
	os.Exit(code)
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

// EmptyURL returns the URL of a new database, which is dropped when the test ends.
func EmptyURL(t testing.TB) string {
	t.Helper()
	c, err := shared()
	if err != nil {
		t.Fatal(err)
	}
	name := "pgidem_test_" + strings.ToLower(rand.Text())
	Exec(t, c.admin, "CREATE DATABASE "+name)
	t.Cleanup(func() { Exec(t, c.admin, "DROP DATABASE "+name+" WITH (FORCE)") })
	own := c.url
	own.Path = "/" + name
	return own.String()
}

// URL is EmptyURL with pgidem's tables.
func URL(t testing.TB) string {
	t.Helper()
	url := EmptyURL(t)
	if err := migrations.Up(t.Context(), url, migrations.Options{}); err != nil {
		t.Fatal(err)
	}
	return url
}

// Pool returns a pool on a new database with pgidem's tables.
func Pool(t testing.TB) *pgxpool.Pool {
	t.Helper()
	return Connect(t, URL(t))
}

// Connect returns a pool that is closed when the test ends.
func Connect(t testing.TB, url string) *pgxpool.Pool {
	t.Helper()
	pool, err := pgxpool.New(context.Background(), url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	return pool
}

// Exec runs a statement, or ends the test.
func Exec(t testing.TB, pool *pgxpool.Pool, sql string, args ...any) {
	t.Helper()
	if _, err := pool.Exec(context.Background(), sql, args...); err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
}

// Value returns the one value that a query selects, or ends the test.
func Value[T any](t testing.TB, pool *pgxpool.Pool, sql string, args ...any) T {
	t.Helper()
	rows, _ := pool.Query(context.Background(), sql, args...) // rows repeat the error
	value, err := pgx.CollectExactlyOneRow(rows, pgx.RowTo[T])
	if err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	return value
}

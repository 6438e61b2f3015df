// Package migrations creates and upgrades pgidem's tables, with golang-migrate.
//
// Its version table, idem_schema_migrations, is apart from the application's own. Each call is
// one transaction under a lock, so calls may race, work behind PgBouncer, and leave nothing half
// done when they are killed.
package migrations

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/golang-migrate/migrate/v4"
	"github.com/golang-migrate/migrate/v4/database"
)

// FS holds the migrations as golang-migrate's pairs of files, numbered from 1.
//
//go:embed *.sql
var FS embed.FS

// Options configure a call. The zero value is fine.
type Options struct {
	// Schema is the schema for the tables, spelt exactly and without quotes. [Up] creates it if
	// it is missing. By default the connection's search_path decides.
	Schema string

	// LockTimeout is how long to wait for another migrator, or for a table that is in use.
	// Default: one minute.
	LockTimeout time.Duration
}

// State is how far a database has been migrated.
type State struct {
	Version int  // the last migration applied, or zero
	Latest  int  // the last migration in [FS]
	Dirty   bool // the migrate CLI stopped in the middle of a migration: see [Force]
}

// Pending reports whether the database needs [Up], or [Force] first.
func (s State) Pending() bool { return s.Dirty || s.Version < s.Latest }

// Up applies the migrations that the database lacks. It does nothing if the database is up to
// date, or newer. An empty databaseURL means libpq's environment variables.
func Up(ctx context.Context, databaseURL string, opts Options) error {
	return change(ctx, databaseURL, opts, func(d *driver, state State) error {
		if state.Dirty {
			return errDirty(state)
		}
		if !state.Pending() {
			return nil
		}
		return d.migrate((*migrate.Migrate).Up)
	})
}

// Down drops pgidem's tables, with every key in them. A retry then runs its work again.
func Down(ctx context.Context, databaseURL string, opts Options) error {
	return change(ctx, databaseURL, opts, func(d *driver, state State) error {
		switch {
		case state.Dirty:
			return errDirty(state)
		case state.Version > state.Latest:
			return fmt.Errorf("the database is at version %d, and this release knows only %d: use the release that migrated it", state.Version, state.Latest)
		case state.Version == 0:
			return nil
		default:
			return d.migrate((*migrate.Migrate).Down)
		}
	})
}

// Force records that the database is at version, zero for none, and is not dirty. It changes no
// other table.
func Force(ctx context.Context, databaseURL string, version int, opts Options) error {
	if version < 0 || version > latest() {
		return fmt.Errorf("pgidem: there is no version %d: give one from 0 to %d", version, latest())
	}
	if version == 0 {
		version = database.NilVersion
	}
	return change(ctx, databaseURL, opts, func(d *driver, _ State) error {
		if version > 0 && !d.found.HasKeys {
			return fmt.Errorf("schema %q has none of pgidem's tables, so its version is 0: force that, and then migrate up", d.schema)
		}
		return d.migrate(func(m *migrate.Migrate) error { return m.Force(version) })
	})
}

// Status returns the database's state. It writes nothing and waits for no migrator.
func Status(ctx context.Context, databaseURL string, opts Options) (State, error) {
	var state State
	err := transact(ctx, databaseURL, opts, func(d *driver) (err error) {
		state, err = d.state()
		return err
	})
	return state, err
}

// change calls fn under the lock, with the state as it is once the lock is held.
func change(ctx context.Context, databaseURL string, opts Options, fn func(*driver, State) error) error {
	return transact(ctx, databaseURL, opts, func(d *driver) error {
		if err := d.lock(); err != nil {
			return err
		}
		state, err := d.state()
		if err != nil {
			return err
		}
		return fn(d, state)
	})
}

func errDirty(state State) error {
	if state.Version == 0 {
		return errors.New("the migrate CLI stopped while dropping the tables: run `idemctl migrate force 1` if idem_keys exists, and `idemctl migrate force 0` if not")
	}
	return fmt.Errorf("version %[1]d is dirty, because the migrate CLI stopped in it. A migration applies whole or not at all: "+
		"run `idemctl migrate force %[1]d` if its changes are there, and `idemctl migrate force %[2]d` if not, then migrate again",
		state.Version, state.Version-1)
}

// upFiles returns the names of the up migrations, in order.
func upFiles() []string {
	names, _ := fs.Glob(FS, "*.up.sql") // fails only for a bad pattern
	return names
}

func latest() int { return len(upFiles()) }

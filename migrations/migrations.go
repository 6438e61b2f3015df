// Package migrations creates and upgrades pgidem's tables, with golang-migrate.
//
// Its version table, idem_schema_migrations, is apart from the application's own. Each call is
// one transaction under a lock, so calls may race, work behind PgBouncer, and leave nothing half
// done when they are killed.
package migrations

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/golang-migrate/migrate/v4"
	"github.com/golang-migrate/migrate/v4/database"
	"github.com/jackc/pgerrcode"
)

// Options configure a call. The zero value is fine.
type Options struct {
	// Schema is the schema for the tables, spelt exactly and without quotes. [Up] creates it if
	// it is missing. By default the connection's search_path decides.
	Schema string

	// LockTimeout is how long to wait for another migrator, or for a table that is in use. A call
	// that loses a deadlock within that time begins again, and waits anew. Default: one minute.
	LockTimeout time.Duration
}

func (o Options) lockTimeout() time.Duration { return cmp.Or(o.LockTimeout, time.Minute) }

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
		switch {
		case state.Dirty:
			return errDirty(state, d.applied())
		case !state.Pending():
			return nil
		case d.applied() > state.Version:
			return fmt.Errorf("the tables are at version %[1]d, and the recorded version is %[2]d, as when another tool has applied the files: "+
				"run `idemctl migrate force %[1]d`, and then migrate again", d.applied(), state.Version)
		default:
			return d.migrate((*migrate.Migrate).Up)
		}
	})
}

// Down drops pgidem's tables, with every key in them. A retry then runs its work again.
func Down(ctx context.Context, databaseURL string, opts Options) error {
	return change(ctx, databaseURL, opts, func(d *driver, state State) error {
		switch {
		case state.Dirty:
			return errDirty(state, d.applied())
		case state.Version > state.Latest:
			return errNewer(state)
		case state.Version == 0:
			return nil
		default:
			return d.migrate((*migrate.Migrate).Down)
		}
	})
}

// Force records that the database is at version, zero for none, and is not dirty. It changes no
// other table, and refuses a version whose tables are missing.
func Force(ctx context.Context, databaseURL string, version int, opts Options) error {
	if version < 0 || version > latest() {
		return fmt.Errorf("pgidem: there is no version %d: give one from 0 to %d", version, latest())
	}
	if version == 0 {
		version = database.NilVersion
	}
	return change(ctx, databaseURL, opts, func(d *driver, _ State) error {
		if version > d.applied() {
			return fmt.Errorf("schema %q lacks the tables of version %d, so its version is %d: force that, and then migrate up", d.schema, version, d.applied())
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

// change calls fn under the lock, with the state as it is once the lock is held. It begins again
// after a deadlock: Citus cancels one that an upgrade would have ended by stepping aside.
func change(ctx context.Context, databaseURL string, opts Options, fn func(*driver, State) error) error {
	locked := func(d *driver) error {
		if err := d.lock(); err != nil {
			return err
		}
		state, err := d.state()
		if err != nil {
			return err
		}
		return fn(d, state)
	}
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := transact(ctx, databaseURL, opts, locked)
		if sqlState(err) != pgerrcode.DeadlockDetected {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithMaxElapsedTime(opts.lockTimeout()))
	return err
}

// errDirty can name the version to force, since a migration applies whole or not at all.
func errDirty(state State, applied int) error {
	if state.Version > state.Latest {
		return errNewer(state)
	}
	return fmt.Errorf("version %d is dirty, because the migrate CLI stopped in a migration. The tables are at version %[2]d: "+
		"run `idemctl migrate force %[2]d`, and then migrate again", state.Version, applied)
}

func errNewer(state State) error {
	return fmt.Errorf("the database is at version %d, and this release knows only %d: use the release that migrated it", state.Version, state.Latest)
}

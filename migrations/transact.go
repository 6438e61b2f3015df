package migrations

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgidem/pgidem/db"
	"github.com/pgidem/pgidem/internal/dburl"
	"github.com/pgidem/pgidem/internal/schema"
)

// transact calls fn in a transaction whose search_path leads to the schema.
func transact(ctx context.Context, databaseURL string, opts Options, fn func(*driver) error) error {
	if err := schema.Check(opts.Schema); err != nil {
		return fmt.Errorf("pgidem: %w", err)
	}
	if opts.LockTimeout < 0 {
		return fmt.Errorf("pgidem: the lock timeout is %v, and must not be negative", opts.LockTimeout)
	}
	lockTimeout := opts.lockTimeout()

	cfg, err := dburl.Parse(databaseURL)
	if err != nil {
		return fmt.Errorf("pgidem: %w", err)
	}
	cfg.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec // leaves nothing on a pooler's connection
	conn, err := pgx.ConnectConfig(ctx, cfg.ConnConfig)
	if err != nil {
		return fmt.Errorf("pgidem: check that Postgres is running, and the database URL: %w", err)
	}
	defer conn.Close(ctx)

	// At a stricter level, whoever waited for the lock would not see what its holder did.
	err = pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		place, err := db.New(tx).EnterSchema(ctx, db.EnterSchemaParams{
			Schema:        opts.Schema,
			LockTimeoutMs: strconv.FormatInt(min(max(lockTimeout.Milliseconds(), 1), math.MaxInt32), 10),
		})
		if err != nil {
			return err
		}
		if place.Schema == "" {
			return errors.New("no schema in the connection's search_path exists: name one with --schema or Options.Schema")
		}
		return fn(&driver{ctx: ctx, tx: tx, queries: db.New(tx), database: place.Database, schema: place.Schema})
	})
	if err != nil {
		return fmt.Errorf("pgidem: %s%w", advice(err, lockTimeout), err)
	}
	return nil
}

// advice returns the fix for an error that has one, to go in front of it.
func advice(err error, lockTimeout time.Duration) string {
	switch sqlState(err) {
	case pgerrcode.LockNotAvailable:
		return fmt.Sprintf("another migrator or an open transaction held a lock for %v, and nothing was changed: try again, or raise the lock timeout: ", lockTimeout)
	case pgerrcode.DeadlockDetected:
		return "the tables were in use, and nothing was changed: try again: "
	case pgerrcode.QueryCanceled: // now and then Postgres reports a lock timeout so too
		return "a timeout or somebody's cancel stopped a statement, and nothing was changed: try again: "
	case pgerrcode.DuplicateTable:
		return "the schema has something else under a name that pgidem needs: rename it, or name another schema with --schema or Options.Schema: "
	case pgerrcode.InsufficientPrivilege:
		return "migrate as a role that may create tables in the schema, and owns those that are there: "
	case pgerrcode.ReadOnlySQLTransaction:
		return "the connection is read-only: connect to the primary: "
	default:
		return ""
	}
}

func sqlState(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}

package histories

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/internal/conns"
	"github.com/pgidem/pgidem/internal/testkit"
)

// No history waits for these: time passes by making a key's rows older.
const (
	lease     = 10 * time.Minute
	retention = 24 * time.Hour
)

var quiet = slog.New(slog.DiscardHandler)

// A world is the database that histories share, each with a key of its own.
type world struct {
	*testkit.Rig         // whose pool and client have no faults
	db           *sql.DB // on that pool
	backends     *backends
	// ageing has a statement for each table with times, and erasing one for each table.
	ageing, erasing []string
	keys            atomic.Int64
}

func newWorld(t *testing.T) *world {
	url := testkit.URL(t)
	setup := testkit.Connect(t, url)
	// Postgres does not crash here, so nothing needs to wait for the disk.
	testkit.Exec(t, setup, fmt.Sprintf("ALTER DATABASE %s SET synchronous_commit = off", setup.Config().ConnConfig.Database))

	w := &world{Rig: testkit.RigOn(t, url, idem.Config{Lease: lease, Retention: retention},
		"CREATE TABLE ledger (key text NOT NULL, event int NOT NULL)", "CREATE INDEX ON ledger (key)")}
	w.db = stdlib.OpenDBFromPool(w.Pool)
	t.Cleanup(func() { _ = w.db.Close() })
	w.backends = &backends{config: &w.Pool.Config().ConnConfig.Config}
	t.Cleanup(w.backends.close)

	// updated_at stays as it is: it is part of a key's revision, which time alone does not change.
	w.ageing = testkit.Value[[]string](t, setup, `
		SELECT array_agg(statement) FROM (
			SELECT format('UPDATE %I SET %s WHERE key = $1', table_name, string_agg(format('%I = %1$I - $2::bigint * interval ''1s''', column_name), ', '))
			FROM information_schema.columns JOIN pg_tables ON tablename = table_name AND schemaname = table_schema
			WHERE table_schema = 'public' AND udt_name = 'timestamptz' AND column_name <> 'updated_at'
			GROUP BY table_name
		) AS tables (statement)`)
	w.erasing = testkit.Value[[]string](t, setup, `
		SELECT array_agg(format('DELETE FROM %I WHERE key = ANY($1)', table_name))
		FROM information_schema.columns JOIN pg_tables ON tablename = table_name AND schemaname = table_schema
		WHERE table_schema = 'public' AND column_name = 'key'`)
	return w
}

var errLocked = errors.New("a transaction holds the key's rows")

// age moves all of a key's times into the past.
func (w *world) age(key string, by time.Duration) error {
	var batch pgx.Batch
	batch.Queue("SELECT set_config('lock_timeout', '10ms', true)")
	for _, statement := range w.ageing {
		batch.Queue(statement, key, int64(by.Seconds()))
	}
	err := w.Pool.SendBatch(context.Background(), &batch).Close()
	if conns.MayBeLockTimeout(err) {
		return errLocked
	}
	return err
}

// erase keeps the tables small, since every prune walks them.
func (w *world) erase(key string) error {
	var batch pgx.Batch
	for _, statement := range w.erasing {
		batch.Queue(statement, []string{key, key + ofAnEvent})
	}
	return w.Pool.SendBatch(context.Background(), &batch).Close()
}

func (w *world) someoneWaitsForALock() bool {
	var waits bool
	err := w.Pool.QueryRow(context.Background(),
		"SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock')").Scan(&waits)
	return err == nil && waits
}

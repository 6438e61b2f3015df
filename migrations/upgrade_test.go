package migrations_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgidem/pgidem/db"
	"github.com/pgidem/pgidem/internal/testkit"
	"github.com/pgidem/pgidem/migrations"
)

// atVersion returns a database that an earlier release has migrated.
func atVersion(t *testing.T, version int) (string, *pgxpool.Pool) {
	url, pool := emptyDatabase(t)
	applyFiles(t, pool, version)
	must(t, migrations.Force(t.Context(), url, version, migrations.Options{}))
	return url, pool
}

// begin opens a transaction that has run the statement.
func begin(t *testing.T, pool *pgxpool.Pool, statement string) pgx.Tx {
	open, err := pool.Begin(t.Context())
	must(t, err)
	t.Cleanup(func() { _ = open.Rollback(context.Background()) })
	_, err = open.Exec(t.Context(), statement)
	must(t, err)
	return open
}

// upBehind starts an upgrade, and returns once it waits for a lock.
func upBehind(t *testing.T, url string, pool *pgxpool.Pool) <-chan error {
	upgraded := make(chan error, 1)
	go func() { upgraded <- migrations.Up(t.Context(), url, migrations.Options{LockTimeout: time.Hour}) }()
	awaitMigrator(t, pool, upgraded)
	return upgraded
}

func awaitMigrator(t *testing.T, pool *pgxpool.Pool, upgraded <-chan error) {
	testkit.Await(t, "the migrator to wait for a lock", func() bool {
		if len(upgraded) > 0 {
			t.Fatalf("Up returned %v behind the transaction", <-upgraded)
		}
		return lockWaiters(t, pool) > 0
	})
}

func lockWaiters(t *testing.T, pool *pgxpool.Pool) int {
	return testkit.Value[int](t, pool, "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'")
}

// eachUpgrade runs the test on each version but the latest.
func eachUpgrade(t *testing.T, test func(t *testing.T, from int)) {
	t.Parallel()
	for from := 1; from < len(upFiles()); from++ {
		t.Run(fmt.Sprint("from ", from), func(t *testing.T) { test(t, from) })
	}
}

func TestTheUpgradeStepsAsideBehindAnOpenTransaction(t *testing.T) {
	eachUpgrade(t, testTheUpgradeStepsAside)
}

func testTheUpgradeStepsAside(t *testing.T, from int) {
	url, pool := atVersion(t, from)
	open := begin(t, pool, "DELETE FROM idem_keys")
	const file = "SELECT pg_relation_filenode('idem_keys')::bigint"
	before := testkit.Value[int](t, pool, file)
	upgraded := upBehind(t, url, pool)

	// Statements that queue behind the migrator get through while the transaction stays open.
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	for range 3 {
		awaitMigrator(t, pool, upgraded)
		_, err := pool.Exec(ctx, "INSERT INTO idem_leases SELECT token, now(), key FROM idem_keys")
		must(t, err)
	}

	must(t, open.Commit(ctx))
	must(t, <-upgraded)
	if testkit.Value[int](t, pool, file) != before {
		t.Error("the upgrade rewrote the keys")
	}
	wantUsable(t, pool, "")
}

func TestTheUpgradeGivesUpAfterTheLockTimeout(t *testing.T) { eachUpgrade(t, testTheUpgradeGivesUp) }

func testTheUpgradeGivesUp(t *testing.T, from int) {
	url, pool := atVersion(t, from)
	begin(t, pool, "DELETE FROM idem_keys")
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()

	const timeout = time.Second // several of its brief tries
	began := time.Now()
	wantError(t, migrations.Up(ctx, url, migrations.Options{LockTimeout: timeout}), "raise the lock timeout")
	if waited := time.Since(began); waited < timeout {
		t.Errorf("Up gave up after %v", waited)
	}
	_, err := pool.Exec(ctx, "SET LOCAL lock_timeout = '1ms';"+script(t, from, ""))
	wantError(t, err, "lock timeout")

	if state, err := migrations.Status(ctx, url, migrations.Options{}); err != nil || state.Version != from || state.Dirty {
		t.Errorf("Status = %+v, %v", state, err)
	}
}

// The gate holds the migrator until the rival waits for it. So it is the migrator's wait that closes the cycle.
func TestAnUpgradeThatLosesADeadlockBeginsAgain(t *testing.T) {
	url, pool := atVersion(t, 2)
	gate := begin(t, pool, "LOCK idem_keys IN SHARE MODE")
	rival := begin(t, pool, "SET LOCAL deadlock_timeout = '1h'; LOCK idem_steps IN SHARE MODE")
	upgraded := upBehind(t, url, pool)

	won := make(chan error, 1)
	go func() {
		_, err := rival.Exec(t.Context(), "LOCK idem_schema_migrations")
		won <- err
	}()
	testkit.Await(t, "the rival to wait for the migrator", func() bool { return lockWaiters(t, pool) == 2 })
	must(t, gate.Commit(t.Context()))
	must(t, <-won)
	must(t, rival.Commit(t.Context()))

	must(t, <-upgraded)
	wantUsable(t, pool, "")
}

func TestEitherScriptUpgradesAndRunsAgain(t *testing.T) {
	eachUpgrade(t, func(t *testing.T, version int) {
		url, pool := emptyDatabase(t)
		for name, from := range map[string]int{"whole": 0, oddSchema: version} {
			quoted := pgx.Identifier{name}.Sanitize()
			testkit.Exec(t, pool, "CREATE SCHEMA "+quoted)
			for _, file := range upFiles()[:version] {
				testkit.Exec(t, pool, "BEGIN; SET LOCAL search_path = "+quoted+";"+readFile(t, file)+"COMMIT")
			}
			must(t, migrations.Force(t.Context(), url, version, migrations.Options{Schema: name}))
			for range 2 {
				testkit.Exec(t, pool, script(t, from, name))
				wantPending(t, url, migrations.Options{Schema: name}, false)
			}
			testkit.Exec(t, pool, "SELECT "+quoted+".idem_move_steps()")
			wantUsable(t, pool, name)
		}
	})
}

// The scan counters are read inside the migration's transaction, so they count only its own scans.
func TestNoTableIsScannedUnderTheLock(t *testing.T) {
	_, pool := atVersion(t, 2)
	insertKey(t, pool, "old", "done")
	const scans = "SELECT sum(seq_scan + coalesce(idx_scan, 0)) FROM pg_stat_xact_user_tables"
	before, locked, found := strings.Cut(readFile(t, upFiles()[2]), "-- A lock that waits")
	if !found || strings.Contains(before, "LOCK") || strings.Contains(before, "ALTER") {
		t.Fatal("cannot tell where the migration takes its lock")
	}
	var first, last int
	tx := begin(t, pool, before)
	must(t, tx.QueryRow(t.Context(), scans).Scan(&first))
	_, err := tx.Exec(t.Context(), "--"+locked)
	must(t, err)
	must(t, tx.QueryRow(t.Context(), scans).Scan(&last))
	if first == 0 || last != first {
		t.Errorf("%d scans before the lock, and %d under it", first, last-first)
	}
}

func TestASaveWritesNoIndexEntry(t *testing.T) {
	url, pool := atVersion(t, 2)
	must(t, migrations.Up(t.Context(), url, migrations.Options{}))
	insertKey(t, pool, "k", "running")
	tx := begin(t, pool, "SELECT")
	_, err := db.New(tx).SaveKey(t.Context(), db.SaveKeyParams{Key: "k", Scope: "do:", Token: 1, Status: "done", Result: []byte("7"), Error: "e", RetentionMs: 1})
	must(t, err)
	var hot int
	must(t, tx.QueryRow(t.Context(), "SELECT pg_stat_get_xact_tuples_hot_updated('idem_keys'::regclass)").Scan(&hot))
	if hot != 1 {
		t.Errorf("the save made %d HOT updates", hot)
	}
}

func TestGrantsAreCarriedUpAndDown(t *testing.T) {
	url, pool := atVersion(t, 1)
	app, reader := newRole(t, pool), newRole(t, pool)
	testkit.Exec(t, pool, fmt.Sprintf(`GRANT SELECT, INSERT, UPDATE, DELETE ON idem_keys TO %[1]s;
		GRANT SELECT, INSERT, UPDATE ON idem_leases TO %[1]s; GRANT SELECT ON idem_key_states TO %[1]s, %[2]s`, app, reader))
	wantGrant := func(role, privilege, relation string, want bool) {
		t.Helper()
		if testkit.Value[bool](t, pool, "SELECT has_table_privilege($1::text, $2::text, $3::text)", role, relation, privilege) != want {
			t.Errorf("%s on %s: want %v", privilege, relation, want)
		}
	}
	must(t, migrations.Up(t.Context(), url, migrations.Options{}))
	wantGrant(reader, "SELECT", "idem_states_v3", true)
	wantGrant(reader, "DELETE", "idem_leases", false)
	wantGrant(app, "DELETE", "idem_leases", true)

	cfg := pool.Config()
	cfg.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, "SET ROLE "+app)
		return err
	}
	asApp, err := pgxpool.NewWithConfig(t.Context(), cfg)
	must(t, err)
	t.Cleanup(asApp.Close)
	wantUsable(t, asApp, "")

	execAsOwner(t, pool, readFile(t, "000003_journal.down.sql"))
	wantGrant(reader, "SELECT", "idem_key_states", true)
}

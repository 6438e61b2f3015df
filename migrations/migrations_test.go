package migrations_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pgidem/pgidem/internal/testkit"
	"github.com/pgidem/pgidem/migrations"
)

func TestRacingMigratorsCreateTheSchemaOnce(t *testing.T) {
	url, pool := emptyDatabase(t)
	opts := migrations.Options{Schema: oddSchema}
	wantPending(t, url, opts, true)
	var pods errgroup.Group
	for range 8 {
		pods.Go(func() error { return migrations.Up(t.Context(), url, opts) })
	}
	must(t, pods.Wait())
	wantPending(t, url, opts, false)
	wantUsable(t, pool, oddSchema)
	if n := testkit.Value[int](t, pool, "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"); n != 0 {
		t.Errorf("%d tables landed in public", n)
	}
}

func TestTheApplicationsOwnVersionIsLeftAlone(t *testing.T) {
	url, pool := emptyDatabase(t)
	testkit.Exec(t, pool, "CREATE TABLE schema_migrations AS SELECT 42 AS version, false AS dirty")
	for _, step := range []func(context.Context, string, migrations.Options) error{migrations.Up, migrations.Down, migrations.Down} {
		must(t, step(t.Context(), url, migrations.Options{}))
		if version := testkit.Value[int](t, pool, "SELECT version FROM schema_migrations"); version != 42 {
			t.Fatalf("the application's version is %d", version)
		}
	}
	wantPending(t, url, migrations.Options{}, true)
	must(t, migrations.Up(t.Context(), url, migrations.Options{}))
	wantUsable(t, pool, "")
}

func TestAMigratorCutOffMidwayLeavesNothingBehind(t *testing.T) {
	url, pool := emptyDatabase(t)
	proxy, through := testkit.ProxyFor(t, url)
	cut := proxy.DropReplyTo("CREATE TABLE idem_keys")
	if err := migrations.Up(t.Context(), through, migrations.Options{}); err == nil {
		t.Fatal("Up succeeded without its connection")
	}
	<-cut
	must(t, migrations.Up(t.Context(), url, migrations.Options{}))
	wantUsable(t, pool, "")
}

func TestANewerSchemaIsLeftAsItIs(t *testing.T) {
	url, pool := emptyDatabase(t)
	must(t, migrations.Up(t.Context(), url, migrations.Options{}))
	testkit.Exec(t, pool, "UPDATE idem_schema_migrations SET version = 99")
	must(t, migrations.Up(t.Context(), url, migrations.Options{}))
	wantError(t, migrations.Down(t.Context(), url, migrations.Options{}), "version 99")
	wantUsable(t, pool, "")
}

func TestADirtyVersionNamesTheCommandThatMendsIt(t *testing.T) {
	url, pool := emptyDatabase(t)
	testkit.Exec(t, pool, "CREATE TABLE idem_schema_migrations AS SELECT 1::bigint AS version, true AS dirty")
	wantPending(t, url, migrations.Options{}, true)
	wantError(t, migrations.Up(t.Context(), url, migrations.Options{}), "idemctl migrate force 0")
	must(t, migrations.Force(t.Context(), url, 0, migrations.Options{}))
	must(t, migrations.Up(t.Context(), url, migrations.Options{}))
	wantUsable(t, pool, "")
}

func TestTablesFromAnotherToolAreAdoptedByForce(t *testing.T) {
	eachVersion(t, func(t *testing.T, version int) {
		url, pool := emptyDatabase(t)
		wantError(t, migrations.Force(t.Context(), url, version, migrations.Options{}), "its version is 0")
		applyFiles(t, pool, version)
		wantError(t, migrations.Up(t.Context(), url, migrations.Options{}), fmt.Sprint("idemctl migrate force ", version))
		must(t, migrations.Force(t.Context(), url, version, migrations.Options{}))
		wantPending(t, url, migrations.Options{}, version < len(upFiles()))
		must(t, migrations.Up(t.Context(), url, migrations.Options{}))
		wantUsable(t, pool, "")
	})
}

// The migrate CLI marks the version that it is heading for, up or down.
func TestTheAdviceOnADirtyVersionGoesByTheTables(t *testing.T) {
	eachVersion(t, func(t *testing.T, version int) {
		url, pool := emptyDatabase(t)
		applyFiles(t, pool, version)
		must(t, migrations.Force(t.Context(), url, version, migrations.Options{}))
		for marked := version - 1; marked <= min(version+1, len(upFiles())); marked++ {
			testkit.Exec(t, pool, "UPDATE idem_schema_migrations SET version = $1, dirty = true", marked)
			wantError(t, migrations.Up(t.Context(), url, migrations.Options{}), fmt.Sprint("idemctl migrate force ", version))
		}
		testkit.Exec(t, pool, "UPDATE idem_schema_migrations SET version = 99")
		wantError(t, migrations.Up(t.Context(), url, migrations.Options{}), "use the release that migrated it")
	})
}

func TestAHomeMadeTableIsNotTakenForPgidems(t *testing.T) {
	url, pool := emptyDatabase(t)
	testkit.Exec(t, pool, "CREATE TABLE idem_keys (key text)")
	wantError(t, migrations.Up(t.Context(), url, migrations.Options{}), "name another schema")
	wantError(t, migrations.Force(t.Context(), url, 1, migrations.Options{}), "its version is 0")
}

func TestDownLeavesOnlyTheVersionTable(t *testing.T) {
	eachVersion(t, func(t *testing.T, version int) {
		url, pool := emptyDatabase(t)
		applyFiles(t, pool, version)
		must(t, migrations.Force(t.Context(), url, version, migrations.Options{}))
		must(t, migrations.Down(t.Context(), url, migrations.Options{}))
		left := testkit.Value[string](t, pool, "SELECT string_agg(table_name, ' ') FROM information_schema.tables WHERE table_schema = 'public'")
		if left != "idem_schema_migrations" {
			t.Errorf("Down left %s", left)
		}
	})
}

func TestANewSchemaInFrontOfTheTablesHidesNoKey(t *testing.T) {
	url, pool := emptyDatabase(t)
	must(t, migrations.Up(t.Context(), url, migrations.Options{}))
	testkit.Exec(t, pool, "CREATE SCHEMA AUTHORIZATION CURRENT_USER")
	must(t, migrations.Up(t.Context(), url, migrations.Options{}))
	if tables := testkit.Value[int](t, pool, "SELECT count(*) FROM pg_tables WHERE tablename = 'idem_keys'"); tables != 1 {
		t.Errorf("there are %d tables of keys", tables)
	}
}

func TestALockedTableEndsInATimeoutAndNoChange(t *testing.T) {
	url, pool := emptyDatabase(t)
	must(t, migrations.Up(t.Context(), url, migrations.Options{}))
	tx, err := pool.Begin(t.Context())
	must(t, err)
	_, err = tx.Exec(t.Context(), "SELECT FROM idem_keys")
	must(t, err)
	err = migrations.Down(t.Context(), url, migrations.Options{LockTimeout: 50 * time.Millisecond})
	must(t, tx.Rollback(t.Context()))
	wantError(t, err, "raise the lock timeout")
	wantPending(t, url, migrations.Options{}, false)
	wantUsable(t, pool, "")
}

func TestACancelledMigrationChangesNothingAndSaysSo(t *testing.T) {
	url, pool := emptyDatabase(t)
	testkit.Exec(t, pool, `
		CREATE FUNCTION cancel() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN RAISE query_canceled; END';
		CREATE EVENT TRIGGER cancel ON ddl_command_start WHEN TAG IN ('CREATE VIEW') EXECUTE FUNCTION cancel()`)
	wantError(t, migrations.Up(t.Context(), url, migrations.Options{}), "nothing was changed: try again")
	if tables := testkit.Value[int](t, pool, "SELECT count(*) FROM pg_tables WHERE tablename LIKE 'idem%'"); tables != 0 {
		t.Errorf("%d tables are left", tables)
	}
}

func TestBadInputIsNamedWithoutThePassword(t *testing.T) {
	t.Parallel()
	closed, err := testkit.StartProxy("")
	must(t, err)
	closed.Close()
	reachless := "postgres://app:hunter2@" + closed.Addr() + "/shop"
	for _, c := range []struct {
		url  string
		opts migrations.Options
		want string
	}{
		{url: reachless, want: "check that Postgres is running"},
		{url: "postgres://app:hunter2%zz@127.0.0.1:port/shop", want: "malformed"},
		{url: "postgres://app:a/hunter2@" + closed.Addr() + "/shop", want: "/ as %2F"},
		{url: "jdbc:" + reachless + "?sslmode=disable", want: "must begin with postgres://"},
		{url: "password=hunter2 port=none", want: "malformed"},
		{url: reachless, opts: migrations.Options{Schema: strings.Repeat("s", 64)}, want: "allows 63"},
		{url: reachless, opts: migrations.Options{Schema: "a\x00b"}, want: "control characters"},
		{url: reachless, opts: migrations.Options{LockTimeout: -1}, want: "must not be negative"},
	} {
		err := migrations.Up(t.Context(), c.url, c.opts)
		wantError(t, err, c.want)
		if strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the password is in %q", err)
		}
	}
	wantError(t, migrations.Force(t.Context(), reachless, 99, migrations.Options{}), "no version 99")
}

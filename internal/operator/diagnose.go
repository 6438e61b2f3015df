package operator

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/store"
)

const (
	oldestPostgres = 14_00_00
	// largeBacklog is where expired keys are worth a warning, if they also outnumber the rest.
	largeBacklog = 10_000
	// overdueAfter is far longer than an instance that has registered an operation leaves it waiting.
	overdueAfter = 5 * time.Minute
)

// The values of idem.Severity.
const ok, warning, failure = "ok", "warning", "failure"

// A Finding is documented in package idem.
type Finding struct{ Check, Severity, Detail, Fix string }

// A grant is what a role needs on a table: to serve requests, and to show, prune and settle keys.
type grant struct {
	table                 string
	application, operator []string
}

var grants = []grant{
	{table: "idem_keys", application: []string{"SELECT", "INSERT", "UPDATE", "DELETE"}, operator: []string{"SELECT", "UPDATE", "DELETE"}},
	{table: "idem_leases", application: []string{"SELECT", "INSERT", "UPDATE"}, operator: []string{"SELECT", "DELETE"}},
	{table: "idem_steps", application: []string{"SELECT", "INSERT", "UPDATE"}, operator: []string{"SELECT", "INSERT", "UPDATE"}},
	{table: "idem_operations", application: []string{"SELECT", "INSERT", "UPDATE", "DELETE"}, operator: []string{"SELECT", "UPDATE", "DELETE"}},
	{table: "idem_states", application: []string{"SELECT"}, operator: []string{"SELECT"}},
	{table: "idem_audit", operator: []string{"SELECT", "INSERT"}},
}

// Diagnose leaves out the checks that an earlier failure makes impossible.
func Diagnose(ctx context.Context, e *engine.Engine) []Finding {
	var server store.Server
	var relations []store.Relation
	err := e.Operate(ctx, func(ctx context.Context, db *store.Store) (err error) {
		server, relations, err = db.Describe(ctx)
		return err
	})
	if err != nil {
		return []Finding{{"connection", failure, err.Error(), "check that Postgres is running, and the host, port, database, user and password"}}
	}

	tables, schema := diagnoseSchema(relations, e.Config().Schema)
	findings := []Finding{
		{"connection", ok, fmt.Sprintf("database %q as role %q", server.Database, server.Role), ""},
		diagnoseVersion(server), diagnoseReadOnly(server), diagnoseDurability(server, tables), schema,
	}
	if schema.Severity != ok {
		return findings
	}
	privileges := diagnosePrivileges(tables, server.Role)
	findings = append(findings, privileges)
	switch stats, err := Count(ctx, e); {
	case err == nil:
		return slices.Concat(findings, []Finding{diagnoseBacklog(stats.Keys), diagnoseStuck(stats)}, diagnoseOperations(ctx, e))
	case privileges.Severity == failure:
		return findings
	default:
		return append(findings, Finding{"stuck_keys", failure, err.Error(), "mend that, and run the checks again"})
	}
}

func diagnoseVersion(s store.Server) Finding {
	if s.VersionNumber < oldestPostgres {
		return Finding{"version", failure, "Postgres " + s.Version + " is too old", "upgrade to Postgres 14 or later"}
	}
	return Finding{"version", ok, "Postgres " + s.Version, ""}
}

func diagnoseReadOnly(s store.Server) Finding {
	switch {
	case s.Replica:
		return Finding{"writable", failure, "this server is a read-only replica", "connect to the primary"}
	case s.ReadOnly:
		return Finding{"writable", failure, "transactions are read-only", "turn off default_transaction_read_only for this role and database"}
	default:
		return Finding{"writable", ok, "a primary that accepts writes", ""}
	}
}

func diagnoseDurability(s store.Server, tables map[string]store.Relation) Finding {
	const check, risk = "durability", ", so a crash can lose keys and their work then runs again"
	var unlogged, fixes []string
	for _, name := range []string{"idem_keys", "idem_steps", "idem_operations"} { // a key's table before those that refer to it
		if tables[name].Unlogged {
			unlogged, fixes = append(unlogged, name), append(fixes, "ALTER TABLE "+sqlName(tables[name])+" SET LOGGED;")
		}
	}
	switch {
	case !s.Fsync:
		return Finding{check, failure, "fsync is off" + risk, "set fsync = on"}
	case s.SynchronousCommit == "off":
		return Finding{check, failure, "synchronous_commit is off" + risk, "set synchronous_commit = on, for the server, the database and the role"}
	case len(unlogged) > 0:
		return Finding{check, failure, unlogged[0] + " is unlogged" + risk, strings.Join(fixes, " ")}
	case !s.FullPageWrites:
		return Finding{check, warning, "full_page_writes is off", "set full_page_writes = on, unless the storage never tears a page"}
	case s.Replicas > 0 && (!s.SynchronousStandby || s.SynchronousCommit == "local"):
		return Finding{
			check, warning, "replication is asynchronous, so a failover can lose the latest keys",
			"if a replica may be promoted, name it in synchronous_standby_names and set synchronous_commit = on",
		}
	default:
		return Finding{check, ok, "commits reach the disk before they are acknowledged", ""}
	}
}

// diagnoseSchema picks the relations that the client's queries lead to.
func diagnoseSchema(relations []store.Relation, schema string) (map[string]store.Relation, Finding) {
	tables := map[string]store.Relation{}
	var elsewhere []string
	for _, r := range relations {
		needed := slices.ContainsFunc(grants, func(g grant) bool { return g.table == r.Name })
		if needed && (r.Schema == schema || (schema == "" && r.Visible)) {
			tables[r.Name] = r
		} else if r.Name == "idem_keys" {
			elsewhere = append(elsewhere, r.Schema)
		}
	}
	switch {
	case len(tables) == len(grants):
		return tables, Finding{"schema", ok, fmt.Sprintf("the tables are in schema %q", tables["idem_keys"].Schema), ""}
	case len(tables) > 0:
		return tables, Finding{"schema", failure, "some of the tables are missing", "run `idemctl migrate up`, or apply the missing statements of `idemctl migrate sql`"}
	case len(elsewhere) > 0:
		return tables, Finding{
			"schema", failure, fmt.Sprintf("the tables are not where this connection looks, but they are in %q", elsewhere),
			"name that schema with --schema and Config.Schema, or run `idemctl migrate up`",
		}
	default:
		return tables, Finding{"schema", failure, "the tables are missing", "run `idemctl migrate up`"}
	}
}

func diagnosePrivileges(tables map[string]store.Relation, role string) Finding {
	to := " TO " + pgx.Identifier{role}.Sanitize() + ";"
	missing := func(needed func(grant) []string) string {
		var statements []string
		if keys := tables["idem_keys"]; !keys.Usable {
			statements = append(statements, "GRANT USAGE ON SCHEMA "+pgx.Identifier{keys.Schema}.Sanitize()+to)
		}
		for _, g := range grants {
			held := tables[g.table].Privileges
			lacking := slices.DeleteFunc(slices.Clone(needed(g)), func(p string) bool { return slices.Contains(held, p) })
			if len(lacking) > 0 {
				statements = append(statements, "GRANT "+strings.Join(lacking, ", ")+" ON "+sqlName(tables[g.table])+to)
			}
		}
		return strings.Join(statements, " ")
	}
	toServe := missing(func(g grant) []string { return g.application })
	toOperate := missing(func(g grant) []string { return g.operator })
	switch {
	case toServe != "" && toOperate != "":
		return Finding{
			"privileges", failure, "the role has neither an application's privileges nor an operator's",
			"for an application: " + toServe + " For an operator: " + toOperate,
		}
	case toServe != "":
		return Finding{"privileges", warning, "the role has an operator's privileges, but not an application's", "if an application uses it: " + toServe}
	case toOperate != "":
		return Finding{"privileges", warning, "the role has an application's privileges, but not an operator's", "if an operator uses it: " + toOperate}
	default:
		return Finding{"privileges", ok, "the role can serve requests, prune and settle keys", ""}
	}
}

func sqlName(r store.Relation) string { return pgx.Identifier{r.Schema, r.Name}.Sanitize() }

func diagnoseBacklog(keys map[store.State]int64) Finding {
	detail := fmt.Sprintf("expired keys: %d", keys[store.StateExpired])
	if keys[store.StateExpired] > max(largeBacklog, keys[store.StateDone]) {
		return Finding{"prune_backlog", warning, detail, "run `idemctl prune` on a schedule, or set Config.PruneEvery"}
	}
	return Finding{"prune_backlog", ok, detail, ""}
}

func diagnoseStuck(stats Stats) Finding {
	if stats.HalfDone == 0 {
		return Finding{"stuck_keys", ok, "none", ""}
	}
	stuck, inDoubt := stats.Keys[store.StateStuck], stats.Keys[store.StateInDoubt]
	detail := fmt.Sprintf("%d stuck, %d in doubt", stuck, inDoubt)
	if open := stats.HalfDone - stuck - inDoubt; open > 0 {
		detail += fmt.Sprintf(", %d open and half done", open)
	}
	if stuck+inDoubt == 0 { // a retry may be on its way, and --strict must not fail a deploy for that
		return Finding{"stuck_keys", ok, detail, ""}
	}
	return Finding{"stuck_keys", warning, detail, "list them with `idemctl stuck --half-done`, and settle them with `idemctl resolve`"}
}

// diagnoseOperations has a finding for each operation that no instance picks up.
func diagnoseOperations(ctx context.Context, e *engine.Engine) (findings []Finding) {
	const fix = "run an instance that registers this name, has the encryption keys and does not turn RecoverEvery off; if some do, they are behind"
	err := e.Operate(ctx, func(ctx context.Context, db *store.Store) error {
		overdue, err := db.Overdue(ctx, overdueAfter)
		for _, o := range overdue {
			detail := fmt.Sprintf("no instance picks up %q; keys due for over %.0f minutes: %d", o.Name, overdueAfter.Minutes(), o.Keys)
			findings = append(findings, Finding{"operations", warning, detail, fix})
		}
		return err
	})
	if err != nil {
		return []Finding{{"operations", warning, err.Error(), "mend that, and run the checks again"}}
	}
	return findings
}

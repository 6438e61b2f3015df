package conns

import (
	"context"
	"database/sql/driver"
	"fmt"
	"io"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

func answer(severity, code string) error {
	return &pgconn.PgError{Severity: severity, SeverityUnlocalized: severity, Code: code}
}

// pqError has the methods of lib/pq's errors.
type pqError struct {
	code  string
	fatal bool
}

func (e pqError) Error() string    { return e.code }
func (e pqError) SQLState() string { return e.code }
func (e pqError) Fatal() bool      { return e.fatal }

func TestClassify(t *testing.T) {
	for want, errs := range map[Fault]map[string]error{
		Refused: {
			"a unique violation":             answer("ERROR", "23505"),
			"a serialization failure":        answer("ERROR", "40001"),
			"a deadlock":                     answer("ERROR", "40P01"),
			"a lock timeout":                 answer("ERROR", "55P03"),
			"a statement timeout":            answer("ERROR", "57014"),
			"a failed transaction":           answer("ERROR", "25P02"),
			"a missing table":                answer("ERROR", "42P01"),
			"a missing privilege":            answer("ERROR", "42501"),
			"a full disk":                    answer("ERROR", "53100"),
			"a full lock table":              answer("ERROR", "53200"),
			"a page that cannot be read":     answer("ERROR", "58030"),
			"a corrupt row":                  answer("ERROR", "XX001"),
			"what Citus cannot plan":         answer("ERROR", "0A000"),
			"a trigger's exception":          answer("ERROR", "P0001"),
			"a commit answered by ROLLBACK":  pgx.ErrTxCommitRollback,
			"a unique violation from lib/pq": pqError{code: "23505"},
		},
		Unsent: {
			"max_connections":     fmt.Errorf("%w: %w", errNoConnection, answer("FATAL", "53300")),
			"a server starting":   fmt.Errorf("%w: %w", errNoConnection, answer("FATAL", "57P03")),
			"no writable address": fmt.Errorf("%w: %w", errNoConnection, ErrReadOnly),
		},
		Misdirected: {
			"a write on a replica":               answer("ERROR", "25006"),
			"a check on a replica":               ErrReadOnly,
			"an idle transaction that was ended": answer("FATAL", "25P03"),
			"a statement that a pooler lost":     answer("ERROR", "26000"),
			"a statement of another client's":    answer("ERROR", "42P05"),
			"a plan from before a migration":     &pgconn.PgError{Severity: "ERROR", Code: "0A000", Routine: "RevalidateCachedQuery"},
		},
		Lost: {
			"a closed socket":                     io.ErrUnexpectedEOF,
			"a timeout":                           context.DeadlineExceeded,
			"a cancellation":                      context.Canceled,
			"database/sql's bad connection":       driver.ErrBadConn,
			"a shutdown or pg_terminate_backend":  answer("FATAL", "57P01"),
			"a shutdown that a proxy passes on":   answer("ERROR", "57P01"),
			"another backend's crash":             answer("FATAL", "57P02"),
			"a dropped database":                  answer("FATAL", "57P04"),
			"idle_session_timeout":                answer("FATAL", "57P05"),
			"transaction_timeout":                 answer("FATAL", "25P04"),
			"a conflict with recovery":            answer("FATAL", "40001"),
			"a full disk under the WAL":           answer("PANIC", "53100"),
			"an unknown completion":               answer("ERROR", "40003"),
			"an unknown resolution":               answer("ERROR", "08007"),
			"a worker that Citus lost":            answer("ERROR", "08006"),
			"PgBouncer's own errors":              answer("FATAL", "08P01"),
			"the same from an older PgBouncer":    answer("ERROR", "08P01"),
			"Supavisor's death":                   answer("FATAL", "XX000"),
			"Pgpool-II's own errors":              answer("ERROR", "XX000"),
			"PgCat's own errors":                  answer("FATAL", "58000"),
			"a pooler that names one severity":    &pgconn.PgError{Severity: "FATAL", Code: "53300"},
			"a server that speaks German":         &pgconn.PgError{Severity: "PANIK", SeverityUnlocalized: "PANIC", Code: "58030"},
			"the end of a session through lib/pq": pqError{code: "53300", fatal: true},
		},
	} {
		for name, err := range errs {
			if got := Classify(fmt.Errorf("wrapped: %w", err)); got != want {
				t.Errorf("%s: got fault %d, want %d", name, got, want)
			}
		}
	}
}

package store

import (
	"regexp"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
)

var relationName = regexp.MustCompile(`'idem_(keys|key_states|leases|audit)'|\bidem_(keys|key_states|leases|audit)\b`)

// A qualifier puts the configured schema in front of the table names in sqlc's queries. Setting
// search_path would not do: pgx prepares a pipeline before any of it runs, and PgBouncer refuses
// the setting at start-up.
type qualifier struct {
	prefix    string
	qualified sync.Map // query text to query text
}

func newQualifier(schema string) *qualifier {
	if schema == "" {
		return &qualifier{}
	}
	return &qualifier{prefix: pgx.Identifier{schema}.Sanitize() + "."}
}

func (q *qualifier) qualify(query string) string {
	if q.prefix == "" {
		return query
	}
	if known, ok := q.qualified.Load(query); ok {
		return known.(string)
	}
	qualified := relationName.ReplaceAllStringFunc(query, func(name string) string {
		if literal, ok := strings.CutPrefix(name, "'"); ok {
			return "'" + strings.ReplaceAll(q.prefix, "'", "''") + literal
		}
		return q.prefix + name
	})
	q.qualified.Store(query, qualified)
	return qualified
}

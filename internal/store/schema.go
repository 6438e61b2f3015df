package store

import (
	"sync"

	"github.com/pgidem/pgidem/internal/schema"
)

// A qualifier puts the configured schema in front of the table names in sqlc's queries. Setting
// search_path would not do: pgx prepares a pipeline before any of it runs, and PgBouncer refuses
// the setting at start-up.
type qualifier struct {
	schema    string
	qualified sync.Map // query text to query text
}

func newQualifier(schema string) *qualifier { return &qualifier{schema: schema} }

func (q *qualifier) qualify(query string) string {
	if q.schema == "" {
		return query
	}
	if known, ok := q.qualified.Load(query); ok {
		return known.(string)
	}
	qualified := schema.Qualify(q.schema, query)
	q.qualified.Store(query, qualified)
	return qualified
}

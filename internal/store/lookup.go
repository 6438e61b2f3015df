package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pgidem/pgidem/db"
)

// A Region is a set of stored scopes. The zero Region is all of them.
type Region struct {
	Prefix string
	Scopes []string // nil for any
}

// A Cursor is the last row that was read, in an order of time and then ID.
type Cursor struct {
	Time time.Time
	ID
}

// A Search selects keys. A zero field selects all.
type Search struct {
	Region
	Key                  string
	States               []string
	Operation            string
	Labels               map[string]string
	OlderThan, NewerThan time.Duration
	After                Cursor // by CreatedAt
	Limit                int

	WithFinishedSteps, WithResult bool
}

// A Record is all that is stored of a key, but its fingerprint.
type Record struct {
	Version
	Operation, Owner, LastError string
	Attempts                    int
	AtMostOnce                  bool
	Retention                   time.Duration
	Labels                      map[string]string
	StepsStarted                map[string]time.Time
	StepsFinished               map[string]FinishedStep
	Result                      []byte

	CreatedAt, ClaimedAt, LeaseUntil, RetryUntil, ExpiresAt time.Time
	ReadAt                                                  time.Time // by the database's clock
}

// Find returns the keys that match, oldest first.
func (s *Store) Find(ctx context.Context, search Search) ([]Record, error) {
	params := db.ListKeysParams{
		Key: search.Key, ScopePrefix: search.Prefix, Scopes: search.Scopes, Operation: search.Operation, Labels: "{}",
		WithDone: true, OlderThanMs: milliseconds(search.OlderThan), NewerThanMs: milliseconds(search.NewerThan),
		AfterTime: search.After.Time, AfterKey: search.After.Key, AfterScope: search.After.Scope,
		MaxKeys: int64(search.Limit), WithSteps: search.WithFinishedSteps, WithResult: search.WithResult,
	}
	if states := search.States; len(states) > 0 {
		params.States = states
		params.WithDone = slices.Contains(states, string(StateDone)) || slices.Contains(states, string(StateExpired))
	}
	if len(search.Labels) > 0 {
		labels, err := json.Marshal(search.Labels)
		if err != nil {
			return nil, err
		}
		params.Labels = string(labels)
	}
	rows, err := inspect(ctx, s, func(q *db.Queries, ctx context.Context) ([]db.ListKeysRow, error) { return q.ListKeys(ctx, params) })
	if err != nil {
		return nil, err
	}
	records := make([]Record, len(rows))
	for i, row := range rows {
		if records[i], err = parseRecord(row); err != nil {
			return nil, fmt.Errorf("key %q is in a format that this version does not know: %w", row.Key, err)
		}
	}
	return records, nil
}

func parseRecord(row db.ListKeysRow) (Record, error) {
	r := Record{
		Version: Version{
			Hold:  Hold{ID: ID{Key: row.Key, Scope: row.Scope}, Token: row.Token},
			State: State(row.State), Status: Status(row.Status), UpdatedAt: row.UpdatedAt,
		},
		Operation: row.Operation, Owner: row.Owner, LastError: row.LastError, Attempts: int(row.Attempts),
		AtMostOnce: row.AtMostOnce, Retention: time.Duration(row.RetentionMs) * time.Millisecond, Result: row.Result,
		CreatedAt: row.CreatedAt, ClaimedAt: row.ClaimedAt, LeaseUntil: row.LeaseUntil, RetryUntil: row.RetryUntil,
		ExpiresAt: row.ExpiresAt, ReadAt: row.ReadAt,
	}
	err := errors.Join(
		json.Unmarshal([]byte(row.Labels), &r.Labels),
		json.Unmarshal([]byte(row.StepsStarted), &r.StepsStarted),
		json.Unmarshal([]byte(row.StepsFinished), &r.StepsFinished),
	)
	return r, err
}

// An AuditRow is a stored Audit.
type AuditRow = db.ListAuditRow

// Audits returns what operators did to a key, oldest first.
func (s *Store) Audits(ctx context.Context, key string, in Region) ([]AuditRow, error) {
	return inspect(ctx, s, func(q *db.Queries, ctx context.Context) ([]AuditRow, error) {
		return q.ListAudit(ctx, db.ListAuditParams{Key: key, ScopePrefix: in.Prefix, Scopes: in.Scopes})
	})
}

// A Count is the size of one class of keys.
type Count = db.CountKeysRow

// Count counts the keys whose retry_until is after retryAfter. A class is Recent if its keys
// were changed after changedAfter.
func (s *Store) Count(ctx context.Context, in Region, retryAfter, changedAfter time.Time) ([]Count, error) {
	return inspect(ctx, s, func(q *db.Queries, ctx context.Context) ([]Count, error) {
		return q.CountKeys(ctx, db.CountKeysParams{
			ScopePrefix: in.Prefix, Scopes: in.Scopes, RetryAfter: retryAfter, ChangedAfter: changedAfter,
		})
	})
}

// Now reads the database's clock.
func (s *Store) Now(ctx context.Context) (time.Time, error) {
	return inspect(ctx, s, (*db.Queries).Now)
}

// TableBytes returns the size of the table of keys, with its indexes.
func (s *Store) TableBytes(ctx context.Context) (int64, error) {
	citus, err := inspect(ctx, s, (*db.Queries).HasCitus)
	switch {
	case err != nil:
		return 0, err
	case citus:
		// Citus refuses to measure a table that has not been distributed.
		if bytes, err := inspect(ctx, s, (*db.Queries).DistributedTableBytes); err == nil {
			return bytes, nil
		}
	}
	return inspect(ctx, s, (*db.Queries).TableBytes)
}

// Server is what the doctor reads of the server and the connection.
type Server = db.DescribeServerRow

// Relation is what the doctor reads of a table or a view.
type Relation = db.FindRelationsRow

// Server describes the server and the connection.
func (s *Store) Server(ctx context.Context) (Server, error) {
	return inspect(ctx, s, (*db.Queries).DescribeServer)
}

// Relations returns the tables and views with these names, in every schema.
func (s *Store) Relations(ctx context.Context, names []string) ([]Relation, error) {
	return inspect(ctx, s, func(q *db.Queries, ctx context.Context) ([]Relation, error) { return q.FindRelations(ctx, names) })
}

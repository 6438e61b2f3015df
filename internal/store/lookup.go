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

	WithSteps, WithResult bool
}

// A Record is all that is stored of a key, but its fingerprint.
type Record struct {
	Version
	Operation, Owner, LastError string
	Attempts                    int
	AtMostOnce                  bool
	Retention                   time.Duration
	Labels                      map[string]string
	Resumable                   bool         // as in Row
	Steps                       []StoredStep // in order, if the search asked for them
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
		MaxKeys: int64(search.Limit), WithSteps: search.WithSteps, WithResult: search.WithResult,
	}
	if states := search.States; len(states) > 0 {
		params.States = states
		params.WithDone = slices.Contains(states, string(StateDone)) || slices.Contains(states, string(StateExpired))
	}
	if len(search.Labels) > 0 {
		labels, _ := json.Marshal(search.Labels) // strings cannot fail
		params.Labels = string(labels)
	}
	rows, err := inspect(ctx, s, (*db.Queries).ListKeys, params)
	if err != nil {
		return nil, err
	}
	records := make([]Record, len(rows))
	for i, row := range rows {
		var steps []db.ReadStepsRow
		if search.WithSteps && row.Resumable {
			if err := s.operate(ctx, readAllSteps(ID{Key: row.Key, Scope: row.Scope}, &steps)); err != nil {
				return nil, err
			}
		}
		if records[i], err = parseRecord(row, steps); err != nil {
			return nil, fmt.Errorf("key %q is in a format that this version does not know: %w", row.Key, err)
		}
	}
	return records, nil
}

func parseRecord(row db.ListKeysRow, steps []db.ReadStepsRow) (_ Record, err error) {
	r := Record{
		Version: Version{
			Hold:  Hold{ID: ID{Key: row.Key, Scope: row.Scope}, Token: row.Token},
			State: State(row.State), Status: Status(row.Status), UpdatedAt: row.UpdatedAt,
		},
		Operation: row.Operation, Owner: row.Owner, LastError: row.LastError, Attempts: int(row.Attempts),
		AtMostOnce: row.AtMostOnce, Retention: time.Duration(row.RetentionMs) * time.Millisecond, Result: row.Result,
		CreatedAt: row.CreatedAt, ClaimedAt: row.ClaimedAt, LeaseUntil: row.LeaseUntil, RetryUntil: row.RetryUntil,
		ExpiresAt: row.ExpiresAt, ReadAt: row.ReadAt, Resumable: row.Resumable,
	}
	r.Steps, err = mergeSteps(row.StepsStarted, row.StepsFinished, steps)
	return r, errors.Join(err, json.Unmarshal([]byte(row.Labels), &r.Labels))
}

// Step returns the named step, or else the record that would start it as the key's last.
func (r Record) Step(name string) StoredStep {
	next := Step{Name: name, Kind: KindStep, Position: 1}
	for _, step := range r.Steps {
		if step.Name == name {
			return step
		}
		next.Position = step.Position + 1
	}
	return StoredStep{Step: next}
}

// An AuditRow is a stored Audit.
type AuditRow = db.ListAuditRow

// Audits returns what operators did to a key, oldest first.
func (s *Store) Audits(ctx context.Context, key string, in Region) ([]AuditRow, error) {
	return inspect(ctx, s, (*db.Queries).ListAudit, db.ListAuditParams{Key: key, ScopePrefix: in.Prefix, Scopes: in.Scopes})
}

// A Count is the size of one class of keys.
type Count = db.CountKeysRow

// Count counts the keys whose retry_until is after retryAfter. A class is Recent if its keys
// were changed after changedAfter.
func (s *Store) Count(ctx context.Context, in Region, retryAfter, changedAfter time.Time) ([]Count, error) {
	params := db.CountKeysParams{ScopePrefix: in.Prefix, Scopes: in.Scopes, RetryAfter: retryAfter, ChangedAfter: changedAfter}
	return inspect(ctx, s, (*db.Queries).CountKeys, params)
}

// Now reads the database's clock.
func (s *Store) Now(ctx context.Context) (time.Time, error) { return read(ctx, s, (*db.Queries).Now) }

// TableBytes returns the size of the table of keys, with its indexes.
func (s *Store) TableBytes(ctx context.Context) (int64, error) {
	if s.operate(ctx, s.detectCitus) == nil && s.citus.Load() {
		// Citus refuses to measure a table that has not been distributed.
		if bytes, err := read(ctx, s, (*db.Queries).DistributedTableBytes); err == nil {
			return bytes, nil
		}
	}
	return read(ctx, s, (*db.Queries).TableBytes)
}

// What the doctor reads.
type (
	Server   = db.DescribeServerRow
	Relation = db.FindRelationsRow
)

// Describe returns the server's settings, and pgidem's tables and views in every schema.
func (s *Store) Describe(ctx context.Context) (server Server, relations []Relation, err error) {
	if server, err = read(ctx, s, (*db.Queries).DescribeServer); err == nil {
		relations, err = read(ctx, s, (*db.Queries).FindRelations)
	}
	return server, relations, err
}

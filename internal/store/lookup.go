package store

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/pgidem/pgidem/db"
	"github.com/pgidem/pgidem/internal/journal"
	"github.com/pgidem/pgidem/internal/send"
)

// resultStartBytes is enough of a result to tell an error's code or a response's status, as a rule.
const resultStartBytes = 1024

// A Region is a set of scopes. The zero Region is all of them.
type Region struct {
	Prefix string   // of the stored scope: a namespace and its colon, or the start of many
	Scopes []string // without their namespace; nil for any
}

// exactScope returns the stored scope if the region has just one, so that an index can find it.
func (r Region) exactScope() string {
	if strings.HasSuffix(r.Prefix, ":") && len(r.Scopes) == 1 {
		return r.Prefix + r.Scopes[0]
	}
	return ""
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

	WithDetail      bool // the steps, and what is stored of a registered operation
	WithResult      bool
	WithResultStart bool // the first resultStartBytes of the result
	WithInput       bool // all of a registered operation's input, with WithDetail
}

// A Record is all that is stored of a key, but its fingerprint.
type Record struct {
	Version
	Operation, Owner, LastError string
	Attempts                    int
	AtMostOnce                  bool
	Retention                   time.Duration
	Labels                      map[string]string
	Resumable                   bool   // as in Row
	Held                        bool   // its last attempt has not ended, whether or not the lease has
	Steps                       []Step // in order, if the search asked for them
	Result                      []byte // or its start, or none, as the search asked
	ResultBytes                 int
	Registered                  *Registered  // nil unless it is an unfinished operation
	Wait                        journal.Wait // without its notice; zero unless the key is awaiting and not yet due

	CreatedAt, ClaimedAt, LeaseUntil, RetryUntil, ExpiresAt time.Time
	ReadAt                                                  time.Time // by the database's clock
}

// Registered is what is stored of a registered operation until it has a result.
type Registered struct {
	DueAt  time.Time // zero while it is parked
	Input  []byte    // or its start, unless the search asked for it
	Notice []byte    // of its last wait, sealed
}

// Find returns the keys that match, oldest first.
func (s *Store) Find(ctx context.Context, search Search) ([]Record, error) {
	params := db.ListKeysParams{
		Key: search.Key, ScopePrefix: search.Prefix, Scopes: search.Scopes, Operation: search.Operation, Labels: cmp.Or(labelsJSON(search.Labels), "{}"),
		WithDone: true, OlderThanMs: milliseconds(search.OlderThan), NewerThanMs: milliseconds(search.NewerThan),
		AfterTime: search.After.Time, AfterKey: search.After.Key, AfterScope: search.After.Scope,
		MaxKeys:    int64(search.Limit),
		ExactScope: search.exactScope(),
	}
	if search.WithResult || search.WithResultStart {
		params.MaxResultBytes = bytesToRead(search.WithResult)
	}
	if states := search.States; len(states) > 0 {
		params.States = states
		params.WithDone = slices.Contains(states, string(StateDone)) || slices.Contains(states, string(StateExpired))
	}
	rows, err := inspect(ctx, s, (*db.Queries).ListKeys, params)
	if err != nil {
		return nil, err
	}
	records := make([]Record, len(rows))
	for i, row := range rows {
		if records[i], err = parseRecord(row); err != nil {
			return nil, fmt.Errorf("key %q is in a format that this version does not know: %w", row.Key, err)
		}
		if search.WithDetail && row.Resumable {
			if err := s.readDetail(ctx, &records[i], search.WithInput); err != nil {
				return nil, err
			}
		}
	}
	return records, nil
}

func (s *Store) readDetail(ctx context.Context, r *Record, withInput bool) error {
	var found db.InspectOperationRow
	params := db.InspectOperationParams{Key: r.Key, Scope: r.Scope, MaxInputBytes: bytesToRead(withInput)}
	err := s.sender.Once(ctx, readAllSteps(r.ID, &r.Steps), send.IntoOptional(&found, (*db.Queries).InspectOperation, params))
	if found.Input != nil {
		r.Registered = &Registered{Input: found.Input, DueAt: orZero(found.DueAt), Notice: found.Notice}
	}
	return err
}

func bytesToRead(whole bool) int32 {
	if whole {
		return math.MaxInt32 - 1 // substr adds its start to this
	}
	return resultStartBytes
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
		ExpiresAt: row.ExpiresAt, ReadAt: row.ReadAt, Resumable: row.Resumable, ResultBytes: int(row.ResultBytes),
		Held: row.Held, Wait: journal.Wait{Name: row.Awaits, Until: orZero(row.AwaitsUntil)},
	}
	return r, json.Unmarshal([]byte(row.Labels), &r.Labels)
}

// Step returns the named step, or else a new record that would be the key's last. That is an undo if
// a step names it as one, since the undo of a step has no record until it starts.
func (r Record) Step(name string) journal.Record {
	next := journal.Record{Name: name, Mode: journal.ModeCall}
	for _, step := range r.Steps {
		if step.Name == name {
			return step.Record
		}
		if name != "" && step.Undo == name {
			next.Kind = journal.KindUndo
		}
		next.Position = max(next.Position, step.Position+1)
	}
	return next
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

// A WaitCount is the number of keys that wait in one Await of one operation.
type WaitCount = db.CountWaitsRow

// CountWaits returns the Awaits that have the most keys.
func (s *Store) CountWaits(ctx context.Context) ([]WaitCount, error) {
	return read(ctx, s, (*db.Queries).CountWaits)
}

// Now reads the database's clock.
func (s *Store) Now(ctx context.Context) (time.Time, error) { return read(ctx, s, (*db.Queries).Now) }

// TableBytes returns the size of the table of keys, with its indexes.
func (s *Store) TableBytes(ctx context.Context) (int64, error) {
	if isCitus, _ := s.sender.IsCitus(ctx); isCitus {
		// Citus refuses to measure a table that has not been distributed.
		if bytes, err := read(ctx, s, (*db.Queries).DistributedTableBytes); err == nil {
			return bytes, nil
		}
	}
	return read(ctx, s, (*db.Queries).TableBytes)
}

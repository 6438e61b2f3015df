package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pgidem/pgidem/db"
)

// A Candidate is a key that a Walk has reached.
type Candidate struct {
	Version
	RetryUntil  time.Time
	StepStarted bool
}

// A Walk goes through keys in the order of the one index besides the primary key, to delete some.
type Walk struct {
	store  *Store
	citus  bool
	region Region
	after  Cursor
	until  time.Time
}

// Walk starts a walk of the keys whose retry_until is no later than until.
func (s *Store) Walk(ctx context.Context, in Region, until time.Time) (*Walk, error) {
	citus, err := inspect(ctx, s, (*db.Queries).HasCitus)
	return &Walk{store: s, citus: citus, region: in, until: until}, err
}

// LastRetryUntil returns where a walk of all the keys that exist now would end.
func (s *Store) LastRetryUntil(ctx context.Context) (time.Time, error) {
	return inspect(ctx, s, (*db.Queries).LastRetryUntil)
}

func pinWalk(ctx context.Context, conn db.DBTX) error { return db.New(conn).PinWalk(ctx) }

func flushPromptly(ctx context.Context, conn db.DBTX) error { return db.New(conn).FlushPromptly(ctx) }

// Next returns up to limit keys, and fewer only at the end.
func (w *Walk) Next(ctx context.Context, limit int) ([]Candidate, error) {
	var rows []db.WalkKeysRow
	err := w.store.operate(ctx, pinSettings(Timeout), pinWalk, flushPromptly, func(ctx context.Context, conn db.DBTX) (err error) {
		rows, err = db.New(conn).WalkKeys(ctx, db.WalkKeysParams{
			AfterTime: w.after.Time, AfterKey: w.after.Key, AfterScope: w.after.Scope, Until: w.until,
			ScopePrefix: w.region.Prefix, Scopes: w.region.Scopes, MaxKeys: int64(limit),
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	keys := make([]Candidate, len(rows))
	for i, row := range rows {
		id := ID{Key: row.Key, Scope: row.Scope}
		keys[i] = Candidate{
			Version:    Version{Hold: Hold{ID: id, Token: row.Token}, State: State(row.State), Status: Status(row.Status), UpdatedAt: row.UpdatedAt},
			RetryUntil: row.RetryUntil, StepStarted: row.StepStarted,
		}
		w.after = Cursor{Time: row.RetryUntil, ID: id}
	}
	return keys, nil
}

// Prune deletes those of one batch's keys that nobody has taken or is writing, and counts them.
// None may be running or half done.
func (w *Walk) Prune(ctx context.Context, keys []Candidate) (int64, error) {
	if len(keys) == 0 {
		return 0, nil
	}
	if w.citus {
		return deleteEach(ctx, w.store, keys, pruneKey)
	}
	params := db.PruneKeysParams{
		First: keys[0].RetryUntil, Last: keys[len(keys)-1].RetryUntil,
		Keys: make([]string, len(keys)), Tokens: make([]int64, len(keys)),
	}
	for i, key := range keys {
		params.Keys[i], params.Tokens[i] = key.Key, key.Token
	}
	var deleted int64
	err := w.store.operate(ctx, pinSettings(Timeout), flushPromptly, func(ctx context.Context, conn db.DBTX) (err error) {
		deleted, err = db.New(conn).PruneKeys(ctx, params)
		return err
	})
	if err != nil {
		return 0, err
	}
	return deleted, nil
}

func pruneKey(key Candidate, deleted *bool) []statement {
	return []statement{func(ctx context.Context, conn db.DBTX) error {
		rows, err := db.New(conn).PruneKey(ctx, db.PruneKeyParams{Key: key.Key, Scope: key.Scope, Token: key.Token})
		*deleted = rows == 1
		return err
	}}
}

// Delete is Prune for keys in any state, and leaves an audit record for each. It seizes them
// with token.
func (w *Walk) Delete(ctx context.Context, keys []Candidate, token int64, audit Audit) (int64, error) {
	return deleteEach(ctx, w.store, keys, func(key Candidate, deleted *bool) []statement {
		return override(Override{Seen: key.Version, Token: token, Audit: audit}, deleted)
	})
}

// deleteEach sends single-key statements in groups, and passes over the keys that are locked.
func deleteEach(ctx context.Context, s *Store, keys []Candidate, remove func(Candidate, *bool) []statement) (int64, error) {
	var total int64
	send := func(group []Candidate) error {
		deleted := make([]bool, len(group))
		statements := []statement{pinSettings(briefWait)}
		for i, key := range group {
			statements = append(statements, remove(key, &deleted[i])...)
		}
		err := s.operate(ctx, statements...)
		for _, ok := range deleted {
			if ok && err == nil {
				total++
			}
		}
		return err
	}
	for group := range slices.Chunk(keys, maxBatchItems) {
		if err := send(group); err == nil {
			continue
		} else if !errors.Is(err, ErrBusy) {
			return total, err
		}
		for single := range slices.Chunk(group, 1) {
			if err := send(single); err != nil && !errors.Is(err, ErrBusy) {
				return total, err
			}
		}
	}
	return total, nil
}

// PruneLeases deletes about limit lapsed renewals, and counts them. It gives way to any lock.
func (s *Store) PruneLeases(ctx context.Context, limit int) (int64, error) {
	var deleted int64
	err := s.operate(ctx, planAfresh(briefWait), func(ctx context.Context, conn db.DBTX) (err error) {
		deleted, err = db.New(conn).PruneLeases(ctx, int64(limit))
		return err
	})
	switch {
	case errors.Is(err, ErrBusy):
		return 0, nil
	case err != nil:
		return 0, err
	}
	return deleted, nil
}

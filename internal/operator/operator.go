// Package operator reads, settles and sweeps keys for the people who run a service. What it may do
// to a key is for the engine's rules to say.
package operator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/store"
)

// What package idem fills in or converts.
type (
	State    = store.State
	Region   = store.Region
	Search   = store.Search
	Cursor   = store.Cursor
	Record   = store.Record
	Audit    = store.Audit
	AuditRow = store.AuditRow
	Finished = store.Finished
)

// Find returns the keys that match, oldest first. If the search names a key, it also returns what
// operators did to it.
func Find(ctx context.Context, e *engine.Engine, search Search) (keys []Record, history []AuditRow, err error) {
	err = e.Operate(ctx, func(ctx context.Context, db *store.Store) error {
		if keys, err = db.Find(ctx, search); err == nil && search.Key != "" {
			history, err = db.Audits(ctx, search.Key, search.Region)
		}
		return err
	})
	return keys, history, err
}

// Stats describe all keys.
type Stats struct {
	Keys                 map[store.State]int64
	Oldest               map[store.State]time.Duration
	HalfDone, TableBytes int64
}

// Count takes one scan of the table.
func Count(ctx context.Context, e *engine.Engine) (Stats, error) {
	stats := Stats{Keys: map[store.State]int64{}, Oldest: map[store.State]time.Duration{}}
	err := e.Operate(ctx, func(ctx context.Context, db *store.Store) error {
		classes, err := db.Count(ctx, Region{}, time.Time{}, time.Time{})
		if err != nil {
			return err
		}
		for _, class := range classes {
			state := store.State(class.State)
			stats.Keys[state] += class.Keys
			stats.Oldest[state] = max(stats.Oldest[state], class.ReadAt.Sub(class.Oldest))
			if engine.HalfDone(state, class.Resumable) {
				stats.HalfDone += class.Keys
			}
		}
		stats.TableBytes, err = db.TableBytes(ctx)
		return err
	})
	return stats, err
}

// A Change is an order for the one key that its search finds.
type Change struct {
	engine.Order
	Search Search
	Result []byte // encoded and not yet sealed, or nil
	DryRun bool
}

// Apply makes the change if the rules allow it.
func (c Change) Apply(ctx context.Context, e *engine.Engine) error {
	keys, history, err := Find(ctx, e, c.Search)
	if err != nil {
		return err
	}
	if len(keys) == 0 {
		return engine.ErrNotFound
	}
	override := store.Override{Seen: keys[0].Version, Token: engine.NewToken(), Audit: c.Audit, Retention: keys[0].Retention}
	if override.Status, err = c.Judge(keys[0], history); err != nil {
		return err
	}
	if override.Result, err = c.seal(e, keys[0]); err != nil || c.DryRun {
		return err
	}
	if c.Step != "" {
		step := keys[0].Step(c.Step).Step
		step.Revision, step.Pending, step.Result = step.Revision+1, false, override.Result
		override.Step, override.Result = &step, nil
	}
	override.Schedule = &store.Schedule{ExcusedAttempts: keys[0].Attempts} // which changes nothing for a key that is no operation's
	var made bool
	err = e.Operate(ctx, func(ctx context.Context, db *store.Store) error {
		made, err = db.Override(ctx, override)
		return err
	})
	switch {
	case errors.Is(err, store.ErrBusy):
		return engine.ErrKeyLocked
	case err != nil:
		return fmt.Errorf("%w (look at the key's audit records to see whether the change was made)", err)
	case !made:
		return engine.ErrChanged
	}
	return nil
}

func (c Change) seal(e *engine.Engine, key Record) ([]byte, error) {
	if c.Result == nil {
		return nil, nil
	}
	// With other keys than the application's, the result would be unreadable or unencrypted.
	for _, step := range key.Steps {
		if _, err := e.Open(key.ID, step.Name, step.Result); err != nil && step.Result != nil && step.Name != c.Step {
			return nil, err
		}
	}
	return e.Seal(key.ID, c.Step, c.Result)
}

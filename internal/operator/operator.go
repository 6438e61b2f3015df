// Package operator reads, settles and sweeps keys for the people who run a service. Its rules say what
// may be done to a key.
package operator

import (
	"context"
	"time"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/store"
)

// Find returns the keys that match, oldest first. A search for a key's detail also returns its audit records.
func Find(ctx context.Context, e *engine.Engine, search store.Search) (keys []store.Record, history []store.AuditRow, err error) {
	err = e.Operate(ctx, func(ctx context.Context, db *store.Store) error {
		if keys, err = db.Find(ctx, search); err == nil && search.WithDetail {
			history, err = db.Audits(ctx, search.Key, search.Region)
		}
		return err
	})
	return keys, history, err
}

// ReadResult returns all of a key's stored result, or nil if the key has changed since it was read.
func ReadResult(ctx context.Context, e *engine.Engine, key store.Record) ([]byte, error) {
	found, _, err := Find(ctx, e, store.Search{Region: regionOf(key.ID), Key: key.Key, WithResult: true, Limit: 1})
	if len(found) == 0 || found[0].Token != key.Token {
		return nil, err
	}
	return found[0].Result, nil
}

func regionOf(id store.ID) store.Region {
	namespace, scope := engine.SplitScope(id.Scope)
	return store.Region{Prefix: namespace.StoredScope(""), Scopes: []string{scope}}
}

// Stats describe all keys.
type Stats struct {
	Keys                 map[store.State]int64
	Oldest               map[store.State]time.Duration
	HalfDone, TableBytes int64
	Waits                []store.WaitCount
}

// Count takes one scan of the table.
func Count(ctx context.Context, e *engine.Engine) (Stats, error) {
	stats := Stats{Keys: map[store.State]int64{}, Oldest: map[store.State]time.Duration{}}
	err := e.Operate(ctx, func(ctx context.Context, db *store.Store) error {
		classes, err := db.Count(ctx, store.Region{}, time.Time{}, time.Time{})
		if err != nil {
			return err
		}
		for _, class := range classes {
			state := store.State(class.State)
			stats.Keys[state] += class.Keys
			stats.Oldest[state] = max(stats.Oldest[state], class.ReadAt.Sub(class.Oldest))
			if HalfDone(state, class.Resumable) {
				stats.HalfDone += class.Keys
			}
		}
		if stats.Waits, err = db.CountWaits(ctx); err != nil {
			return err
		}
		stats.TableBytes, err = db.TableBytes(ctx)
		return err
	})
	return stats, err
}

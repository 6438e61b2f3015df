package idem

import (
	"context"
	"time"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/store"
)

// Stats describe all stored keys.
type Stats struct {
	States       map[State]StateStats `json:"states"` // every state, also those with no key
	HalfDone     int64                `json:"half_done"`
	PruneBacklog int64                `json:"prune_backlog"` // the keys that are expired
	TableBytes   int64                `json:"table_bytes"`   // indexes included
}

// StateStats describe the keys in one state.
type StateStats struct {
	Keys             int64   `json:"keys"`
	OldestAgeSeconds float64 `json:"oldest_age_seconds"` // since the oldest was created
}

// Stats counts the keys exactly, in one scan of the table.
func (c *Client) Stats(ctx context.Context) (Stats, error) {
	stats := Stats{States: map[State]StateStats{}}
	var counts []store.Count
	var now time.Time
	err := engine.Of(c).Operate(ctx, func(ctx context.Context, s *store.Store) (err error) {
		if counts, err = s.Count(ctx, store.Region{}, time.Time{}, time.Time{}); err != nil {
			return err
		}
		if now, err = s.Now(ctx); err != nil {
			return err
		}
		stats.TableBytes, err = s.TableBytes(ctx)
		return err
	})
	if err != nil {
		return Stats{}, err
	}
	for _, state := range storedStates {
		stats.States[state] = StateStats{}
	}
	for _, count := range counts {
		state := State(count.State)
		sum := stats.States[state]
		stats.States[state] = StateStats{Keys: sum.Keys + count.Keys, OldestAgeSeconds: max(sum.OldestAgeSeconds, ageSeconds(count.Oldest, now))}
		if halfDone(state, count.StepStarted) {
			stats.HalfDone += count.Keys
		}
	}
	stats.PruneBacklog = stats.States[StateExpired].Keys
	return stats, nil
}

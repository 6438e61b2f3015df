package idem

import (
	"context"
	"time"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/operator"
	"github.com/pgidem/pgidem/internal/store"
)

// Stats describe all stored keys.
type Stats struct {
	States       map[State]StateStats `json:"states"` // every state, also those with no key
	HalfDone     int64                `json:"half_done"`
	PruneBacklog int64                `json:"prune_backlog"` // the keys that are expired
	TableBytes   int64                `json:"table_bytes"`   // indexes included
	// Waits are the 100 [Await] calls in which the most keys wait.
	Waits []WaitStats `json:"waits"`
}

// WaitStats describe the keys that wait in one [Await] of one [Operation].
type WaitStats struct {
	Operation   string    `json:"operation"`
	Name        string    `json:"name"`
	Keys        int64     `json:"keys"`
	NextTimeout time.Time `json:"next_timeout"`
}

// StateStats describe the keys in one state.
type StateStats struct {
	Keys             int64   `json:"keys"`
	OldestAgeSeconds float64 `json:"oldest_age_seconds"` // since the oldest was created
}

// Stats counts the keys exactly, in one scan of the table.
func (c *Client) Stats(ctx context.Context) (Stats, error) {
	counted, err := operator.Count(ctx, engine.Of(c))
	if err != nil {
		return Stats{}, err
	}
	stats := Stats{States: map[State]StateStats{}, HalfDone: counted.HalfDone, TableBytes: counted.TableBytes, Waits: []WaitStats{}}
	for _, state := range storedStates {
		stats.States[state] = StateStats{counted.Keys[store.State(state)], seconds(counted.Oldest[store.State(state)])}
	}
	for _, w := range counted.Waits {
		stats.Waits = append(stats.Waits, WaitStats{w.Operation, w.Name, w.Keys, w.NextTimeout.UTC()})
	}
	stats.PruneBacklog = stats.States[StateExpired].Keys
	return stats, nil
}

// A Severity says how much a [Finding] matters.
type Severity = operator.Severity

// The severities.
const (
	SeverityOK      Severity = operator.OK
	SeverityWarning Severity = operator.Warning // pgidem works, but someone should look
	SeverityFailure Severity = operator.Failure // pgidem cannot work, or cannot keep its promise
)

// A Finding is the outcome of one of [Client.Diagnose]'s checks: the name of the Check, its
// Severity, the Detail of what it found, and the Fix unless all is well.
type Finding = operator.Finding

// Diagnose checks the connection, the server's version and durability, the tables, the role's
// privileges, the prune backlog and half-done keys, and names each operation that no instance picks
// up. It leaves out the checks that an earlier failure makes impossible.
//
// It scans the table, so for a readiness probe use [Client.Check].
func (c *Client) Diagnose(ctx context.Context) []Finding {
	return operator.Diagnose(ctx, engine.Of(c))
}

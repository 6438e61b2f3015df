package idem

import (
	"context"
	"time"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/store"
)

// A batch holds its row locks, and takes its share of the server, for a few milliseconds.
const (
	defaultBatchSize = 1000
	maxBatchSize     = 100_000
	defaultPause     = 200 * time.Millisecond
)

// A PruneReport counts the keys that [Client.Prune] or [Client.DeleteScope] met.
type PruneReport struct {
	Deleted         int64    `json:"deleted"`           // or would have been, in a dry run
	DeletedHalfDone int64    `json:"deleted_half_done"` // among Deleted
	DeletedLeases   int64    `json:"deleted_leases"`    // rows of lapsed renewals, which are not keys
	Kept            KeptKeys `json:"kept"`
	// StartedAt is by the database's clock.
	StartedAt time.Time `json:"started_at"`
}

// KeptKeys counts each key that was kept under the first reason that applies to it.
type KeptKeys struct {
	Running         int64 `json:"running"`          // it has a live lease
	HalfDone        int64 `json:"half_done"`        // see [PruneOptions.HalfDone]
	Recent          int64 `json:"recent"`           // see [PruneOptions.OlderThan] and [ScopeDeletion.UnchangedSince]
	WithinRetention int64 `json:"within_retention"` // see [PruneOptions.BeforeRetention]
	Busy            int64 `json:"busy"`             // a retry or another pruner got to it first
}

// A sweep deletes keys in batches.
type sweep struct {
	PruneOptions
	region       store.Region
	audit        store.Audit
	auditAll     bool      // and not only half-done keys
	changedAfter time.Time // keys written later are kept
	report       PruneReport
}

// keepUnder returns the counter of the reason for which a key is kept, or nil if there is none.
func (s *sweep) keepUnder(state State, stepStarted, recent, retryOver bool) *int64 {
	unfinished := halfDone(state, stepStarted)
	pastRetention := retryOver && (unfinished || state == StateExpired)
	switch kept := &s.report.Kept; {
	case state == StateRunning:
		return &kept.Running
	case unfinished && !s.HalfDone:
		return &kept.HalfDone
	case recent:
		return &kept.Recent
	case !pastRetention && !s.BeforeRetention:
		return &kept.WithinRetention
	default:
		return nil
	}
}

// run goes through the keys that may be due. It stops between batches, so its counts are exact.
func (s *sweep) run(ctx context.Context, db *store.Store) (err error) {
	until := s.report.StartedAt
	if s.BeforeRetention {
		if until, err = db.LastRetryUntil(ctx); err != nil {
			return err
		}
	}
	walk, err := db.Walk(ctx, s.region, until)
	if err != nil {
		return err
	}
	for {
		keys, err := walk.Next(ctx, s.BatchSize)
		if err != nil {
			return err
		}
		before := s.report.Deleted
		if err := s.deleteBatch(ctx, walk, keys); err != nil {
			return err
		}
		if s.Progress != nil {
			s.Progress(s.report)
		}
		if len(keys) < s.BatchSize {
			return nil
		}
		if s.report.Deleted > before {
			s.rest(ctx)
		}
	}
}

func (s *sweep) deleteBatch(ctx context.Context, walk *store.Walk, keys []store.Candidate) error {
	settled := make([]store.Candidate, 0, len(keys))
	var unfinished []store.Candidate
	for _, key := range keys {
		state, recent := State(key.State), s.isRecent(key.UpdatedAt)
		switch kept := s.keepUnder(state, key.StepStarted, recent, !key.RetryUntil.After(s.report.StartedAt)); {
		case kept != nil:
			*kept++
		case halfDone(state, key.StepStarted):
			unfinished = append(unfinished, key)
		default:
			settled = append(settled, key)
		}
	}

	ctx, cancel := withGrace(ctx)
	defer cancel()
	if _, err := s.remove(ctx, walk, settled, s.auditAll); err != nil {
		return err
	}
	deleted, err := s.remove(ctx, walk, unfinished, true)
	s.report.DeletedHalfDone += deleted
	return err
}

func (s *sweep) remove(ctx context.Context, walk *store.Walk, keys []store.Candidate, audited bool) (deleted int64, err error) {
	switch {
	case s.DryRun:
		deleted = int64(len(keys))
	case audited:
		deleted, err = walk.Delete(ctx, keys, engine.NewToken(), s.audit)
	default:
		deleted, err = walk.Prune(ctx, keys)
	}
	s.report.Deleted += deleted
	if err == nil {
		s.report.Kept.Busy += int64(len(keys)) - deleted
	}
	return deleted, err
}

func (s *sweep) isRecent(updatedAt time.Time) bool { return updatedAt.After(s.changedAfter) }

func (s *sweep) rest(ctx context.Context) {
	if s.Pause > 0 && !s.DryRun {
		select {
		case <-time.After(s.Pause):
		case <-ctx.Done():
		}
	}
}

// withGrace returns a context that ends a while after ctx, for a write whose answer is wanted.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	graced, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-time.After(store.Timeout):
			cancel()
		case <-graced.Done():
		}
	})
	return graced, func() { stop(); cancel() }
}

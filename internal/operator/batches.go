package operator

import (
	"cmp"
	"context"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/store"
)

// fullSpeedOverlap is how many batches a sweep with no pause deletes while it reads the next.
// Postgres runs each foreign key's cascade for every key, so a delete takes far longer than a read.
const fullSpeedOverlap = 2

// A batchResult counts a batch's keys by their fate.
type batchResult struct {
	keys map[Fate]int64
	err  error
}

func (s *Sweep) deleteKeys(ctx context.Context, db *store.Store) (err error) {
	walk := store.Walk{Region: s.Region, Labels: s.Labels, Until: s.report.StartedAt, Size: s.BatchSize}
	if s.BeforeRetention {
		if walk.Until, err = db.LastRetryUntil(ctx); err != nil {
			return err
		}
	}
	pace := pace{countedTo: s.report.StartedAt}
	err = db.Walk(ctx, walk, func(keys []store.Candidate) error {
		result := make(chan batchResult, 1)
		go func() { result <- s.deleteBatch(ctx, db, keys) }()
		s.underWay = append(s.underWay, result)
		if s.Pause < 0 && !s.Erase {
			return s.awaitBatches(fullSpeedOverlap)
		}
		before := s.report.Deleted
		if err := s.awaitBatches(0); err != nil || s.report.Deleted == before || len(keys) < s.BatchSize || s.DryRun {
			return err
		}
		if s.KeepUp {
			if behind, err := pace.behind(ctx, db, len(keys)); behind || err != nil {
				return err
			}
		}
		rest(ctx, s.Pause)
		return nil
	})
	return cmp.Or(err, s.awaitBatches(0))
}

// awaitBatches adds batches to the report until only so many are under way.
func (s *Sweep) awaitBatches(leave int) (err error) {
	for ; len(s.underWay) > leave; s.underWay = s.underWay[1:] {
		result := <-s.underWay[0]
		for fate, keys := range result.keys {
			s.report.add(fate, keys)
		}
		if err = cmp.Or(err, result.err); err == nil && s.Progress != nil {
			s.Progress(s.report)
		}
	}
	return err
}

func (s *Sweep) deleteBatch(ctx context.Context, db *store.Store, keys []store.Candidate) batchResult {
	byFate := map[Fate][]store.Candidate{}
	for _, key := range keys {
		fate := s.FateOf(key.State, key.Resumable, key.UpdatedAt.After(s.changedAfter), !key.RetryUntil.After(s.report.StartedAt))
		byFate[fate] = append(byFate[fate], key)
	}
	ctx, cancel := store.WithGrace(ctx)
	defer cancel()
	result := batchResult{keys: map[Fate]int64{}}
	for fate, keys := range byFate {
		if fate != Deleted && fate != DeletedHalfDone {
			result.keys[fate] = int64(len(keys))
			continue
		}
		if result.keys[fate], result.err = s.remove(ctx, db, keys, s.Erase || fate == DeletedHalfDone); result.err != nil {
			break
		}
		result.keys[KeptBusy] += int64(len(keys)) - result.keys[fate]
	}
	return result
}

func (s *Sweep) remove(ctx context.Context, db *store.Store, keys []store.Candidate, audited bool) (int64, error) {
	switch {
	case s.PurgeAudit:
		return s.erase(ctx, db, keys)
	case s.DryRun:
		return int64(len(keys)), nil
	case audited:
		return db.Delete(ctx, keys, engine.NewToken(), s.Audit)
	}
	return db.Prune(ctx, keys)
}

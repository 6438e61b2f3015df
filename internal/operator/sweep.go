package operator

import (
	"cmp"
	"context"
	"time"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/store"
)

// endOfTime is later than any write.
var endOfTime = time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)

// A Sweep deletes keys in batches. idem.PruneOptions documents most of its fields.
type Sweep struct {
	engine.SweepRule
	Region         Region
	Audit          Audit
	Erase          bool // audit every key, and keep those written after UnchangedSince
	UnchangedSince time.Time
	Labels         map[string]string // with Erase, as is PurgeAudit
	PurgeAudit     bool
	AuditOlderThan time.Duration
	OlderThan      time.Duration
	CountKept      bool // also those that are not due, which takes a scan
	DryRun         bool
	BatchSize      int
	Pause          time.Duration
	KeepUp         bool // leave out the pause while keys fall due too fast for it
	Progress       func(Tally)

	tally        Tally
	changedAfter time.Time // keys written later are kept
}

// A Tally is what a sweep has done so far.
type Tally struct {
	Keys                 map[engine.Fate]int64
	Leases, AuditRecords int64
	StartedAt            time.Time
}

// Run sweeps. It stops between batches, so the tally is exact beside any error.
func (s Sweep) Run(ctx context.Context, e *engine.Engine) (Tally, error) {
	s.tally.Keys = map[engine.Fate]int64{}
	if s.PurgeAudit || s.AuditOlderThan > 0 {
		if err := s.checkMayPurge(ctx, e); err != nil {
			return s.tally, err
		}
	}
	err := e.Operate(ctx, func(ctx context.Context, db *store.Store) (err error) {
		if s.tally.StartedAt, err = db.Now(ctx); err != nil {
			return err
		}
		s.changedAfter = s.cutOff()
		if s.Erase {
			return s.runErasure(ctx, db)
		}
		return s.runPrune(ctx, db)
	})
	return s.tally, err
}

func (s *Sweep) runErasure(ctx context.Context, db *store.Store) error {
	if s.PurgeAudit && !s.DryRun {
		audit := Audit{Action: engine.AuditPurge, Actor: s.Audit.Actor, Reason: s.Audit.Reason}
		if err := db.RecordPurge(ctx, purgeLog, audit); err != nil {
			return err
		}
	}
	if err := s.deleteKeys(ctx, db); err != nil || !s.PurgeAudit || len(s.Labels) > 0 {
		return err
	}
	return s.purgeRegion(ctx, db, endOfTime)
}

func (s *Sweep) runPrune(ctx context.Context, db *store.Store) error {
	if err := s.deleteKeys(ctx, db); err != nil {
		return err
	}
	if s.AuditOlderThan > 0 {
		if err := s.purgeRegion(ctx, db, s.tally.StartedAt.Add(-s.AuditOlderThan)); err != nil {
			return err
		}
	}
	if err := s.deleteLeases(ctx, db); err != nil || !s.CountKept || s.BeforeRetention {
		return err
	}
	notDue, err := db.Count(ctx, s.Region, s.tally.StartedAt, s.changedAfter)
	for _, class := range notDue {
		s.tally.Keys[s.FateOf(store.State(class.State), class.Resumable, class.Recent, false)] += class.Keys
	}
	return err
}

func (s *Sweep) cutOff() time.Time {
	switch {
	case s.Erase:
		return cmp.Or(s.UnchangedSince, s.tally.StartedAt)
	case s.OlderThan > 0:
		return s.tally.StartedAt.Add(-s.OlderThan)
	}
	return endOfTime
}

func (s *Sweep) deleteKeys(ctx context.Context, db *store.Store) (err error) {
	walk := store.Walk{Region: s.Region, Labels: s.Labels, Until: s.tally.StartedAt, Size: s.BatchSize}
	if s.BeforeRetention {
		if walk.Until, err = db.LastRetryUntil(ctx); err != nil {
			return err
		}
	}
	pace := pace{countedTo: s.tally.StartedAt}
	return db.Walk(ctx, walk, func(keys []store.Candidate) error {
		deleted, err := s.deleteBatch(ctx, db, keys)
		if err != nil {
			return err
		}
		s.Progress(s.tally)
		if deleted == 0 || len(keys) < s.BatchSize || s.DryRun {
			return nil
		}
		if s.KeepUp {
			if behind, err := pace.behind(ctx, db, len(keys)); behind || err != nil {
				return err
			}
		}
		rest(ctx, s.Pause)
		return nil
	})
}

func (s *Sweep) deleteBatch(ctx context.Context, db *store.Store, keys []store.Candidate) (total int64, err error) {
	byFate := map[engine.Fate][]store.Candidate{}
	for _, key := range keys {
		fate := s.FateOf(key.State, key.Resumable, key.UpdatedAt.After(s.changedAfter), !key.RetryUntil.After(s.tally.StartedAt))
		byFate[fate] = append(byFate[fate], key)
	}
	ctx, cancel := withGrace(ctx)
	defer cancel()
	for fate, keys := range byFate {
		if fate != engine.Deleted && fate != engine.DeletedHalfDone {
			s.tally.Keys[fate] += int64(len(keys))
			continue
		}
		deleted, err := s.remove(ctx, db, keys, s.Erase || fate == engine.DeletedHalfDone)
		s.tally.Keys[fate] += deleted
		if total += deleted; err != nil {
			return total, err
		}
		s.tally.Keys[engine.KeptBusy] += int64(len(keys)) - deleted
	}
	return total, nil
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

func (s *Sweep) deleteLeases(ctx context.Context, db *store.Store) error {
	for pause := s.Pause; !s.DryRun; {
		deleted, err := db.PruneLeases(ctx, s.BatchSize)
		if s.tally.Leases += deleted; err != nil || deleted < int64(s.BatchSize) {
			return err
		}
		rest(ctx, pause)
		if s.KeepUp {
			pause /= 2 // or leases that lapse faster than this would keep the sweep from ever ending
		}
	}
	return nil
}

func rest(ctx context.Context, pause time.Duration) {
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
}

// withGrace returns a context that ends a while after ctx, for a write whose answer is wanted.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	graced, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(store.Timeout, cancel) })
	return graced, func() { stop(); cancel() }
}

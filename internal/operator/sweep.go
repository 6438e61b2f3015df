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
	SweepRule
	Region         store.Region
	Audit          store.Audit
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
	KeepUp         bool              // leave out the pause while keys fall due too fast for it
	Progress       func(PruneReport) // may be nil

	report       PruneReport
	changedAfter time.Time            // keys written later are kept
	underWay     []<-chan batchResult // oldest first
}

// Run sweeps. It stops between batches, so the report is exact beside any error.
func (s Sweep) Run(ctx context.Context, e *engine.Engine) (PruneReport, error) {
	if s.PurgeAudit || s.AuditOlderThan > 0 {
		if err := s.checkMayPurge(ctx, e); err != nil {
			return s.report, err
		}
	}
	err := e.Operate(ctx, func(ctx context.Context, db *store.Store) (err error) {
		if s.report.StartedAt, err = db.Now(ctx); err != nil {
			return err
		}
		s.report.StartedAt = s.report.StartedAt.UTC()
		s.changedAfter = s.cutOff()
		if s.Erase {
			return s.runErasure(ctx, db)
		}
		return s.runPrune(ctx, db)
	})
	return s.report, err
}

func (s *Sweep) runErasure(ctx context.Context, db *store.Store) error {
	if s.PurgeAudit && !s.DryRun {
		audit := store.Audit{Action: AuditPurge, Actor: s.Audit.Actor, Reason: s.Audit.Reason}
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
		if err := s.purgeRegion(ctx, db, s.report.StartedAt.Add(-s.AuditOlderThan)); err != nil {
			return err
		}
	}
	if err := s.deleteLeases(ctx, db); err != nil || !s.CountKept || s.BeforeRetention {
		return err
	}
	notDue, err := db.Count(ctx, s.Region, s.report.StartedAt, s.changedAfter)
	for _, class := range notDue {
		s.report.add(s.FateOf(store.State(class.State), class.Resumable, class.Recent, false), class.Keys)
	}
	return err
}

func (s *Sweep) cutOff() time.Time {
	switch {
	case s.Erase:
		return cmp.Or(s.UnchangedSince, s.report.StartedAt)
	case s.OlderThan > 0:
		return s.report.StartedAt.Add(-s.OlderThan)
	}
	return endOfTime
}

func (s *Sweep) deleteLeases(ctx context.Context, db *store.Store) error {
	for pause := s.Pause; !s.DryRun; {
		deleted, err := db.PruneLeases(ctx, s.BatchSize)
		if s.report.DeletedLeases += deleted; err != nil || deleted < int64(s.BatchSize) {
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

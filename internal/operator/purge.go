package operator

import (
	"context"
	"errors"
	"time"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/store"
)

const purgeLogName = "idemctl-purges"

// purgeLog is where an erasure that purges says who ordered it and why, without naming any key.
var purgeLog = store.ID{Key: purgeLogName, Scope: "audit:" + purgeLogName}

var errMayNotPurge = errors.New("pgidem: the database role may not delete audit records, so nothing was deleted: grant it DELETE on idem_audit")

func (s *Sweep) checkMayPurge(ctx context.Context, e *engine.Engine) error {
	var allowed bool
	err := e.Operate(ctx, func(ctx context.Context, db *store.Store) (err error) {
		allowed, err = db.MayPurgeAudit(ctx)
		return err
	})
	if err == nil && !allowed {
		return errMayNotPurge
	}
	return err
}

// erase deletes keys and every trace of them. Their audit records go first: once a key is gone,
// its labels no longer lead to them.
func (s *Sweep) erase(ctx context.Context, db *store.Store, keys []store.Candidate) (int64, error) {
	ids := make([]store.ID, len(keys))
	for i, key := range keys {
		ids[i] = key.ID
	}
	if len(s.Labels) > 0 { // otherwise all of the region's records follow
		if err := s.purgeAudit(ctx, db, ids, endOfTime); err != nil {
			return 0, err
		}
	}
	if s.DryRun {
		return int64(len(keys)), nil
	}
	deleted, err := db.Delete(ctx, keys, engine.NewToken(), store.Audit{})
	if err != nil {
		return deleted, err
	}
	return deleted, db.PurgeLeases(ctx, ids)
}

// purgeRegion deletes the region's audit records from before then, those of keys that are gone too.
func (s *Sweep) purgeRegion(ctx context.Context, db *store.Store, before time.Time) error {
	for after := (store.ID{}); ; {
		ids, err := db.AuditedKeys(ctx, s.Region, before, after, s.BatchSize)
		if err != nil {
			return err
		}
		graced, cancel := store.WithGrace(ctx)
		err = s.purgeAudit(graced, db, ids, before)
		if cancel(); err != nil || len(ids) < s.BatchSize {
			return err
		}
		after = ids[len(ids)-1]
	}
}

func (s *Sweep) purgeAudit(ctx context.Context, db *store.Store, ids []store.ID, before time.Time) error {
	purged, err := db.PurgeAudit(ctx, ids, before, s.DryRun)
	s.report.DeletedAuditRecords += purged
	return err
}

package idem

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/store"
)

// PruneOptions configure [Client.Prune]. The zero value deletes the expired keys, which changes
// nothing that a caller can see.
type PruneOptions struct {
	Within
	// Change's actor and reason are needed only with HalfDone.
	Change

	// OlderThan keeps the keys that were written more recently than this.
	OlderThan time.Duration

	// BeforeRetention also deletes keys that are within their retention, so that a retry of one
	// runs its work again. It needs OlderThan.
	BeforeRetention bool

	// HalfDone also deletes half-done keys once their retention has passed, and leaves an audit
	// record for each. A retry of one runs its work from the start.
	HalfDone bool

	// BatchSize is how many keys one transaction deletes at most, up to 100,000. Default: 1,000.
	BatchSize int

	// Pause is the rest after each batch, or none if negative. Default: 200 milliseconds.
	Pause time.Duration

	// Progress is called after each batch with the counts so far.
	Progress func(PruneReport)
}

// Prune deletes keys that are past their retention, in short batches, and then counts those that
// it kept. It never deletes a key with a live lease, or waits for a retry's transaction. Several
// calls may run at once.
//
// When ctx ends it finishes its batch. The report is valid beside any error.
func (c *Client) Prune(ctx context.Context, opts PruneOptions) (PruneReport, error) {
	return c.prune(ctx, opts, true)
}

func (c *Client) prune(ctx context.Context, opts PruneOptions, countKept bool) (PruneReport, error) {
	s, err := opts.sweep()
	if err != nil {
		return PruneReport{}, err
	}
	return c.runSweep(ctx, s, func(ctx context.Context, db *store.Store) error {
		if opts.OlderThan > 0 {
			s.changedAfter = s.report.StartedAt.Add(-opts.OlderThan)
		}
		if err := s.run(ctx, db); err != nil {
			return err
		}
		if err := s.pruneLeases(ctx, db); err != nil || !countKept || opts.BeforeRetention {
			return err
		}
		return s.countNotDue(ctx, db)
	})
}

func (c *Client) runSweep(ctx context.Context, s *sweep, run func(context.Context, *store.Store) error) (PruneReport, error) {
	err := engine.Of(c).Operate(ctx, func(ctx context.Context, db *store.Store) error {
		now, err := db.Now(ctx)
		if err != nil {
			return err
		}
		s.report.StartedAt = now.UTC()
		return run(ctx, db)
	})
	return s.report, err
}

// endOfTime is later than any write.
var endOfTime = time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)

func (opts PruneOptions) sweep() (*sweep, error) {
	switch {
	case opts.OlderThan < 0:
		return nil, errors.New("pgidem: OlderThan must not be negative")
	case opts.BeforeRetention && opts.OlderThan == 0:
		return nil, errors.New("pgidem: BeforeRetention needs OlderThan, or it would delete every key")
	case opts.BatchSize < 0 || opts.BatchSize > maxBatchSize:
		return nil, fmt.Errorf("pgidem: the batch size is %d, and must be between 1 and %d", opts.BatchSize, maxBatchSize)
	}
	opts.BatchSize, opts.Pause = cmp.Or(opts.BatchSize, defaultBatchSize), cmp.Or(opts.Pause, defaultPause)
	region, err := opts.region()
	s := &sweep{PruneOptions: opts, region: region, changedAfter: endOfTime}
	if err == nil && opts.HalfDone {
		s.audit, err = opts.audit("prune")
	}
	return s, err
}

func (s *sweep) pruneLeases(ctx context.Context, db *store.Store) error {
	for !s.DryRun {
		deleted, err := db.PruneLeases(ctx, s.BatchSize)
		if s.report.DeletedLeases += deleted; err != nil || deleted < int64(s.BatchSize) {
			return err
		}
		s.rest(ctx)
	}
	return nil
}

// countNotDue counts the keys beyond the end of the walk, all of which are kept.
func (s *sweep) countNotDue(ctx context.Context, db *store.Store) error {
	counts, err := db.Count(ctx, s.region, s.report.StartedAt, s.changedAfter)
	for _, count := range counts {
		*s.keepUnder(State(count.State), count.StepStarted, count.Recent, false) += count.Keys
	}
	return err
}

// pruneInBackground is the chore of [Config.PruneEvery]. It leaves out the count, which scans the table.
func (c *Client) pruneInBackground(ctx context.Context) {
	log := engine.Of(c).Config().Logger
	switch report, err := c.prune(ctx, PruneOptions{}, false); {
	case errors.Is(err, ErrClosed), errors.Is(err, context.Canceled):
	case err != nil:
		log.Warn("pgidem: could not prune, and will try again", "deleted", report.Deleted, "error", err)
	case report.Kept.HalfDone > 0:
		log.Warn("pgidem: half-done keys are past their retention: see `idemctl stuck`", "keys", report.Kept.HalfDone, "deleted", report.Deleted)
	default:
		log.Debug("pgidem: pruned", "deleted", report.Deleted)
	}
}

// A ScopeDeletion configures [Client.DeleteScope].
type ScopeDeletion struct {
	// Within must name at least one scope.
	Within
	Change
	// UnchangedSince keeps the keys that were written later. Give it the [PruneReport.StartedAt]
	// of the dry run that the operator saw. Default: the start of this call.
	UnchangedSince time.Time
}

// DeleteScope is [Client.Delete] for all of a scope's keys. It keeps and counts those that have a
// live lease or have changed. It reads the whole table, and stops as [Client.Prune] does.
func (c *Client) DeleteScope(ctx context.Context, d ScopeDeletion) (PruneReport, error) {
	if len(d.Scopes) == 0 {
		return PruneReport{}, errors.New("pgidem: DeleteScope needs a scope")
	}
	region, err := d.region()
	audit, auditErr := d.audit("delete")
	if err := cmp.Or(err, auditErr); err != nil {
		return PruneReport{}, err
	}
	s := &sweep{
		PruneOptions: PruneOptions{Change: d.Change, BeforeRetention: true, HalfDone: true, BatchSize: defaultBatchSize, Pause: defaultPause},
		region:       region, audit: audit, auditAll: true,
	}
	return c.runSweep(ctx, s, func(ctx context.Context, db *store.Store) error {
		s.changedAfter = cmp.Or(d.UnchangedSince, s.report.StartedAt)
		return s.run(ctx, db)
	})
}

package idem

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/operator"
	"github.com/pgidem/pgidem/internal/store"
)

// A batch holds its row locks, and takes its share of the server, for a few milliseconds.
const (
	defaultBatchSize = 1000
	maxBatchSize     = 100_000
	defaultPause     = 200 * time.Millisecond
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
	// record for each. A retry of one runs its work from the start. An awaiting key counts as half
	// done here, and its retention begins when its wait ends.
	HalfDone bool

	// AuditOlderThan also deletes the audit records that are older than this. The role needs
	// DELETE on idem_audit. Default: they are kept.
	AuditOlderThan time.Duration

	// BatchSize is how many keys one transaction deletes at most, up to 100,000. Default: 1,000.
	BatchSize int

	// Pause is a fixed rest after each batch. A negative Pause means full speed, with up to three
	// batches at once. By default Prune rests for 200 milliseconds, but only while it deletes at least
	// twice as fast as keys expire.
	Pause time.Duration

	// Progress is called after each batch with the counts so far.
	Progress func(PruneReport)
}

// A PruneReport counts what [Client.Prune] or [Client.DeleteScope] deleted, or would have in a dry
// run: Deleted keys, DeletedHalfDone among them, DeletedLeases and DeletedAuditRecords. Kept counts
// the other keys, and StartedAt is by the database's clock.
type PruneReport = operator.PruneReport

// KeptKeys counts each kept key under the first reason that applies to it: Running, Awaiting, HalfDone,
// Recent, WithinRetention, or Busy if a retry or another pruner got to it first.
type KeptKeys = operator.KeptKeys

// Prune deletes keys that are past their retention, in short batches, and then counts those that
// it kept. It never deletes a key with a live lease, or waits for a retry's transaction. Several
// calls may run at once.
//
// When ctx ends, Prune finishes the batches that it has begun. The report is valid even if there is an
// error.
func (c *Client) Prune(ctx context.Context, opts PruneOptions) (PruneReport, error) {
	switch {
	case opts.OlderThan < 0 || opts.AuditOlderThan < 0:
		return PruneReport{}, errors.New("pgidem: OlderThan and AuditOlderThan must not be negative")
	case opts.BeforeRetention && opts.OlderThan == 0:
		return PruneReport{}, errors.New("pgidem: BeforeRetention needs OlderThan, or it would delete every key")
	case opts.BatchSize < 0 || opts.BatchSize > maxBatchSize:
		return PruneReport{}, fmt.Errorf("pgidem: the batch size is %d, and must be between 1 and %d", opts.BatchSize, maxBatchSize)
	}
	return c.sweep(ctx, opts, operator.Sweep{Audit: store.Audit{Action: operator.AuditPrune}, AuditOlderThan: opts.AuditOlderThan, CountKept: true})
}

// sweep completes s from opts, and runs it.
func (c *Client) sweep(ctx context.Context, opts PruneOptions, s operator.Sweep) (_ PruneReport, err error) {
	if s.Region, err = opts.region(); err == nil && (opts.HalfDone || s.Erase) {
		s.Audit, err = opts.audit(s.Audit.Action, "")
	}
	if err != nil {
		return PruneReport{}, err
	}
	s.HalfDone, s.BeforeRetention, s.OlderThan, s.DryRun = opts.HalfDone, opts.BeforeRetention, opts.OlderThan, opts.DryRun
	s.BatchSize, s.Pause, s.KeepUp = cmp.Or(opts.BatchSize, defaultBatchSize), cmp.Or(opts.Pause, defaultPause), opts.Pause == 0
	s.Progress = opts.Progress
	return s.Run(ctx, engine.Of(c))
}

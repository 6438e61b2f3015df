package operator

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/store"
)

// A batch of an import ends at whichever of these it reaches first.
const (
	importBatchKeys  = 1000
	importBatchBytes = 4 << 20
)

// An ImportReport counts the rows that an import has read.
type ImportReport struct {
	Rows     int64 `json:"rows"`
	Imported int64 `json:"imported"` // zero in a dry run, as is Existing
	Existing int64 `json:"existing"` // the key was stored already, and is as it was
	Expired  int64 `json:"expired"`  // its retention had passed, so it was left out
}

// An Import stores finished keys in batches.
type Import struct {
	Retention time.Duration
	DryRun    bool
	Progress  func(ImportReport) // may be nil

	counts     ImportReport
	batch      []store.Finished
	batchBytes int
}

// Run reads keys, whose results are not yet sealed, up to their first error. It stores all that
// came before that error, and then returns it.
func (im Import) Run(ctx context.Context, e *engine.Engine, keys iter.Seq2[store.Finished, error]) (ImportReport, error) {
	var badRow error
	err := e.Operate(ctx, func(ctx context.Context, db *store.Store) error {
		now, err := db.Now(ctx)
		if err != nil {
			return err
		}
		for key, err := range keys {
			if badRow = err; badRow != nil {
				break
			}
			if key.Result, err = e.Seal(key.ID, "", key.Result); err != nil {
				return err
			}
			im.add(key, now)
			if im.counts.Rows%importBatchKeys == 0 || im.batchBytes >= importBatchBytes {
				if err := im.flush(ctx, db); err != nil {
					return err
				}
			}
		}
		return im.flush(ctx, db)
	})
	return im.counts, cmp.Or(err, badRow)
}

func (im *Import) add(key store.Finished, now time.Time) {
	im.counts.Rows++
	key.Row, key.Token = im.counts.Rows, engine.NewToken()
	if key.At.IsZero() || key.At.After(now) {
		key.At = now
	}
	if !key.At.Add(im.Retention).After(now) {
		im.counts.Expired++
		return
	}
	im.batch, im.batchBytes = append(im.batch, key), im.batchBytes+len(key.Result)
}

// flush stores the batch. It waits up to a minute for a transaction that is writing one of its keys.
func (im *Import) flush(ctx context.Context, db *store.Store) error {
	if len(im.batch) > 0 && !im.DryRun {
		patience, cancel := context.WithTimeoutCause(ctx, time.Minute, fmt.Errorf("it is one of the rows up to row %d: import again", im.counts.Rows))
		defer cancel()
		graced, cancel := store.WithGrace(ctx)
		defer cancel()
		var stored int64
		err := store.WhileBusy(patience, func(context.Context) (err error) {
			stored, err = db.Import(graced, im.batch, im.Retention)
			return err
		})
		if err != nil {
			return err
		}
		im.counts.Imported += stored
		im.counts.Existing += int64(len(im.batch)) - stored
	}
	im.batch, im.batchBytes = nil, 0
	if im.Progress != nil {
		im.Progress(im.counts)
	}
	return ctx.Err()
}

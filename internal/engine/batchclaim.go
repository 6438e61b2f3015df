package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pgidem/pgidem/internal/store"
)

const (
	// keysAtOnce bounds a statement, so that each has the usual time to answer.
	keysAtOnce = 1000

	// A statement that meets another transaction's key fails as a whole, and does not say which
	// it was. It first waits long enough for a commit, and is then halved until the key is alone.
	firstWait = 50 * time.Millisecond
	halfWait  = time.Millisecond
	// maxHalvings is enough to tell all the keys of one statement apart. Beyond it, a group that
	// holds a busy key counts as in progress.
	maxHalvings = keysAtOnce
)

// A batchClaim is one try to claim a batch's keys, in one transaction.
type batchClaim struct {
	engine   *Engine
	tx       *store.Tx
	bulk     *store.Bulk
	halvings int
	witness  *store.Claim // one that won. If the commit goes unanswered, its fate is that of all
}

func (b *batchClaim) win(entry *batchEntry, g grant) {
	entry.report, b.witness = Report{Outcome: OutcomeSaved, Attempt: g.number, TookOver: g.tookOver}, entry.claim
}

// claimAll gives each of the entries, which are sorted, its report.
func (b *batchClaim) claimAll(ctx context.Context, entries []*batchEntry) error {
	for _, entry := range entries {
		entry.replaces, entry.report = 0, Report{} // of an earlier try
	}
	for undecided := range slices.Chunk(entries, keysAtOnce) {
		for len(undecided) > 0 {
			existing, err := b.insert(ctx, undecided, firstWait)
			if err != nil {
				return err
			}
			if undecided, err = b.judgeAll(ctx, existing); err != nil {
				return err
			}
		}
	}
	return nil
}

// insert reports on the keys that are new or busy, and returns those that have a row.
func (b *batchClaim) insert(ctx context.Context, entries []*batchEntry, wait time.Duration) (existing []*batchEntry, err error) {
	keys := make([]store.BulkKey, len(entries))
	for i, entry := range entries {
		keys[i] = store.BulkKey{Claim: entry.claim, Replaces: entry.replaces}
	}
	var inserted []int64
	err = callDatabase(ctx, func(ctx context.Context) (err error) {
		inserted, err = b.bulk.Insert(ctx, keys, wait)
		return err
	})
	if errors.Is(err, store.ErrBusy) {
		return b.insertHalves(ctx, entries)
	} else if err != nil {
		return nil, err
	}
	slices.Sort(inserted)
	for _, entry := range entries {
		if _, won := slices.BinarySearch(inserted, entry.claim.Token); won {
			b.win(entry, grant{number: 1})
		} else {
			existing = append(existing, entry)
		}
	}
	return existing, nil
}

func (b *batchClaim) insertHalves(ctx context.Context, entries []*batchEntry) ([]*batchEntry, error) {
	if len(entries) == 1 || b.halvings == maxHalvings {
		for _, entry := range entries {
			entry.refuse(ErrInProgress)
		}
		return nil, nil
	}
	b.halvings++
	first, err := b.insert(ctx, entries[:len(entries)/2], halfWait)
	if err != nil {
		return nil, err
	}
	second, err := b.insert(ctx, entries[len(entries)/2:], halfWait)
	return append(first, second...), err
}

// judgeAll reports on keys that had a row, and returns those that are new again.
func (b *batchClaim) judgeAll(ctx context.Context, entries []*batchEntry) (again []*batchEntry, err error) {
	if len(entries) == 0 {
		return nil, nil
	}
	ids := make([]store.ID, len(entries))
	for i, entry := range entries {
		ids[i] = entry.claim.ID
	}
	var rows map[store.ID]store.Row
	err = callDatabase(ctx, func(ctx context.Context) (err error) {
		rows, err = b.bulk.Read(ctx, ids)
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		row := rows[entry.claim.ID]
		switch next, refusal := judge(entry.request, row); next {
		case replace:
			entry.replaces, again = row.Token, append(again, entry)
		case replay:
			b.engine.warnOfSharedKey(entry.request, row.NamedOperation)
			entry.report = Report{Outcome: OutcomeReplayed, Attempt: row.Attempts}
		case resume:
			if err := b.takeOver(ctx, entry); err != nil {
				return nil, err
			}
		default:
			entry.refuse(refusal)
		}
	}
	return again, nil
}

// takeOver claims an open or stuck key as RunTx does, and saves its result at once.
func (b *batchClaim) takeOver(ctx context.Context, entry *batchEntry) error {
	return callDatabase(ctx, func(ctx context.Context) error {
		savepoint, err := b.tx.Savepoint(ctx)
		if err != nil {
			return err
		}
		g, err := b.engine.claimOnce(ctx, savepoint, entry.request, entry.claim)
		switch {
		case errors.Is(err, store.ErrBusy):
			entry.refuse(ErrInProgress)
		case isVerdict(err):
			entry.refuse(err)
		case err != nil:
			return err
		case !g.won:
			entry.report = Report{Outcome: OutcomeReplayed, Attempt: g.number}
		default:
			b.engine.logTakeover(entry.claim.ID, g)
			b.win(entry, g)
			save := &store.Save{Hold: entry.claim.Hold, Result: nullResult, Retention: entry.claim.Retention}
			if err := savepoint.SaveOwn(ctx, save); err != nil {
				return err
			}
			return savepoint.Commit(ctx)
		}
		return savepoint.Rollback(ctx)
	})
}

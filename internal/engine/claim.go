package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/pgidem/pgidem/internal/seal"
	"github.com/pgidem/pgidem/internal/store"
)

// A claimer is the store, or a transaction of it.
type claimer interface {
	Claim(context.Context, *store.Claim) (store.Row, error)
	Resume(context.Context, *store.Claim, store.Row) (store.Progress, error)
	Replace(context.Context, *store.Claim, store.Row) (store.Row, error)
	LoadResult(context.Context, store.ID, store.Row) ([]byte, error)
}

// A grant is a claim's answer when it is not refused: the key, or its saved result.
type grant struct {
	won        bool
	number     int  // of the attempt
	tookOver   bool // from a holder that had crashed
	atMostOnce bool
	progress   store.Progress
	done       store.Row // to replay, unless won
}

// claimOnce asks for the key once.
func (e *Engine) claimOnce(ctx context.Context, via claimer, r *Request, c *store.Claim) (grant, error) {
	var row store.Row
	var err error
	switch {
	case r.recovers != nil:
		row = *r.recovers
	case r.MustExist:
		row, err = e.store.Read(ctx, c.ID)
	default:
		row, err = via.Claim(ctx, c)
	}
	for err == nil {
		if row.Token == c.Token {
			return grant{won: true, number: row.Attempts, atMostOnce: row.AtMostOnce}, nil
		}

		switch next, refusal := judge(r, row); next {
		case replace:
			row, err = via.Replace(ctx, c, row)
		case replay:
			e.warnOfSharedKey(r, row.NamedOperation)
			return grant{number: row.Attempts, done: row}, nil
		case resume:
			e.warnOfSharedKey(r, row.NamedOperation)
			progress, err := via.Resume(ctx, c, row)
			if r.recovers != nil && errors.Is(err, store.ErrBusy) && !c.MayHold() {
				err = ErrInProgress // and it is for the next look at the list to say whether it is still due
			}
			return grant{
				won: true, number: row.Attempts + 1, tookOver: row.State == store.StateStuck,
				atMostOnce: row.AtMostOnce || r.AtMostOnce, progress: progress,
			}, err
		default:
			return grant{}, refusal
		}
	}
	return grant{}, err
}

// loadReplay reads a result that was too large to come with the claim's answer. It has time of its own.
func (g *grant) loadReplay(ctx context.Context, via claimer, r *Request, id store.ID) (err error) {
	if !g.won && !r.outlivesCaller {
		g.done.Result, err = via.LoadResult(ctx, id, g.done)
	}
	return unavailable(ctx, err)
}

// Seal returns the stored form of a result of a key, or of its step.
func (e *Engine) Seal(id store.ID, step string, result []byte) ([]byte, error) {
	return e.cfg.Keyring.Seal(seal.Place{Key: id.Key, Scope: id.Scope, Step: step}, result)
}

// Open is the inverse of Seal.
func (e *Engine) Open(id store.ID, step string, stored []byte) ([]byte, error) {
	result, err := e.cfg.Keyring.Open(seal.Place{Key: id.Key, Scope: id.Scope, Step: step}, stored)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	return result, nil
}

package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pgidem/pgidem/internal/seal"
	"github.com/pgidem/pgidem/internal/store"
)

// A claimer is the store, or a transaction of it.
type claimer interface {
	Claim(context.Context, *store.Claim) (store.Row, error)
	Resume(context.Context, *store.Claim, store.Row) (store.Progress, error)
	Forget(context.Context, store.Hold) error
}

// A grant is a claim's answer when it is not refused: the key, or its saved result.
type grant struct {
	won        bool
	attempt    int
	tookOver   bool // from a holder that had crashed
	atMostOnce bool
	progress   store.Progress
	stored     []byte // the result to replay, unless won
}

// claim asks for the key once.
func (e *Engine) claim(ctx context.Context, via claimer, r *Request, c *store.Claim) (grant, error) {
	for {
		var row store.Row
		var err error
		if r.MustExist {
			row, err = e.store.Read(ctx, c.ID)
		} else {
			row, err = via.Claim(ctx, c)
		}
		if err != nil {
			return grant{}, err
		}
		if row.Token == c.Token {
			return grant{won: true, attempt: row.Attempts, atMostOnce: row.AtMostOnce}, nil
		}

		switch next, refusal := judge(r, row); next {
		case replace:
			if err := via.Forget(ctx, store.Hold{ID: c.ID, Token: row.Token}); err != nil {
				return grant{}, err
			}
		case replay:
			return grant{attempt: row.Attempts, stored: row.Result}, nil
		case resume:
			progress, err := via.Resume(ctx, c, row)
			return grant{
				won: true, attempt: row.Attempts + 1, tookOver: row.State == store.StateStuck,
				atMostOnce: row.AtMostOnce || r.AtMostOnce, progress: progress,
			}, err
		default:
			return grant{}, refusal
		}
	}
}

// claimLease asks for the key until it has an answer. It leaves no claim behind unless it won.
func (e *Engine) claimLease(ctx context.Context, r *Request, c *store.Claim) (g grant, err error) {
	err = e.waitTurn(ctx, r.Wait, func() error {
		return e.ask(ctx, func(ctx context.Context) (err error) {
			for {
				g, err = e.claim(ctx, e.store, r, c)
				late := err == nil && g.won && time.Since(c.SentAt) > e.cfg.Lease/2
				if !late && (!errors.Is(err, store.ErrBusy) || !c.MayHold()) {
					return err
				}
				// The answer left too little of the lease to work in, or did not say who holds it.
				if err := e.store.Undo(ctx, c); err != nil {
					return err
				}
				c.Reset(NewToken())
				if !late {
					return store.ErrBusy
				}
			}
		})
	})
	if err == nil && g.won {
		err = ctx.Err()
	}
	if err != nil && c.MayHold() {
		e.undoLater(c)
	}
	return g, err
}

// undoLater takes back a claim that was, or may have been, won for a caller who has left.
func (e *Engine) undoLater(c *store.Claim) {
	e.background.Go(func() {
		ctx, cancel := context.WithTimeout(e.life, e.cfg.MaxRun)
		defer cancel()
		err := insist(ctx, func() error {
			return detached(ctx, 0, func(ctx context.Context) error { return e.store.Undo(ctx, c) })
		})
		if err != nil {
			e.log(c.ID).Warn("pgidem: could not undo an unanswered claim; if it was made, the key will turn stuck", "error", err)
		}
	})
}

func (e *Engine) replay(id store.ID, g grant) (Result, error) {
	value, err := e.Open(id, "", g.stored)
	if err != nil {
		return Result{}, err
	}
	return Result{Value: value, Replayed: true, Attempt: g.attempt}, nil
}

// Seal returns the stored form of a key's result, or of its step's.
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

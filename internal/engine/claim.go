package engine

import (
	"context"
	"errors"
	"time"

	"github.com/pgidem/pgidem/internal/store"
)

// A claimer is the store, or a transaction of it.
type claimer interface {
	Claim(context.Context, *store.Claim) (store.Row, error)
	Resume(context.Context, *store.Claim, store.Row) (*store.Progress, error)
	Replace(context.Context, *store.Claim, store.Row) (store.Row, error)
	LoadResult(context.Context, store.ID, store.Row) ([]byte, error)
}

// A grant is a claim's answer when it is not refused: the key, or its saved result.
type grant struct {
	won        bool
	number     int  // of the attempt
	tookOver   bool // from a holder that had crashed
	atMostOnce bool
	progress   *store.Progress // nil for a new key
	done       *store.Row      // to replay, unless won
}

// claimLeased is the claimFunc that commits the claim, and holds the key by a lease. It leaves no
// claim behind unless it has won.
func claimLeased(ctx context.Context, e *Engine, r *Request, c *store.Claim) (_ *Attempt, _ *grant, err error) {
	g := new(grant)
	err = e.waitTurn(ctx, r.Wait, func() error {
		err := e.callFor(ctx, len(c.Input), func(ctx context.Context) error { return e.claimInTime(ctx, r, c, g) })
		if err != nil {
			return err
		}
		return g.loadReplay(ctx, e.store, r, c.ID)
	})
	if err == nil && g.won {
		err = ctx.Err()
	}
	if err != nil && c.MayHold() {
		e.handBackLater(c)
	}
	if r.Mode == Due && errors.Is(err, ErrInDoubt) {
		err = e.parkExpired(ctx, c.ID, r.Seen)
	}
	if err != nil || !g.won {
		return nil, g, err
	}
	c.Input = nil // the sealed copy is stored, and need not stay in memory while the work runs
	a := e.newAttempt(ctx, r, c, *g)
	renew := func(ctx context.Context) error { return e.store.Renew(ctx, c.Hold) }
	l := &leased{Attempt: a, lease: e.keepLease(c.SentAt, renew, a.interrupt)}
	if a.keeper = l; g.progress != nil {
		if err := l.resume(ctx); err != nil {
			return nil, g, err
		}
	}
	return a, g, nil
}

// claimInTime hands back a claim whose answer left too little of the lease to work in, or did not
// say who holds the key.
func (e *Engine) claimInTime(ctx context.Context, r *Request, c *store.Claim, g *grant) (err error) {
	for {
		*g, err = e.claimOnce(ctx, e.store, r, c)
		late := err == nil && g.won && time.Since(c.SentAt) > e.cfg.Lease/2
		if !late && (!errors.Is(err, store.ErrBusy) || !c.MayHold()) {
			return err
		}
		if err := e.store.HandBack(ctx, c); err != nil {
			return err
		}
		c.Reset(NewToken())
		if !late {
			return store.ErrBusy
		}
	}
}

// claimOnce asks for the key once. Thousands of callers may wait in it, and each keeps an 8 KiB stack
// only if the frames stay small. So its two halves, which copy rows, are functions of their own.
func (e *Engine) claimOnce(ctx context.Context, via claimer, r *Request, c *store.Claim) (grant, error) {
	if r.Mode == Due {
		return e.actOn(ctx, via, r, c, &r.Seen.Row)
	}
	row, err := e.askFor(ctx, via, r, c)
	if err != nil {
		return grant{}, err
	}
	return e.actOn(ctx, via, r, c, row)
}

// askFor returns the key's row, after inserting it if that is permitted and it is new.
func (e *Engine) askFor(ctx context.Context, via claimer, r *Request, c *store.Claim) (row *store.Row, err error) {
	row = new(store.Row)
	if r.Mode == Reserved {
		*row, err = e.store.Read(ctx, c.ID)
	} else {
		*row, err = via.Claim(ctx, c)
	}
	return row, err
}

// actOn does what the state table says about a row.
func (e *Engine) actOn(ctx context.Context, via claimer, r *Request, c *store.Claim, row *store.Row) (_ grant, err error) {
	for err == nil {
		if row.Token == c.Token {
			return grant{won: true, number: row.Attempts, atMostOnce: row.AtMostOnce}, nil
		}
		switch next, refusal := judge(r, row); next {
		case replace:
			*row, err = via.Replace(ctx, c, *row)
		case replay:
			return grant{number: row.Attempts, done: row}, nil
		case resume:
			return e.takeOver(ctx, via, r, c, row)
		default:
			return grant{}, refusal
		}
	}
	return grant{}, err
}

// takeOver claims a key that an earlier attempt has left unfinished.
func (e *Engine) takeOver(ctx context.Context, via claimer, r *Request, c *store.Claim, row *store.Row) (grant, error) {
	if r.Mode == Start { // the key is stored, which is all that its caller needs: it runs when it is due
		if _, inTx := via.(*store.Tx); inTx || c.OnlyStores {
			return grant{number: row.Attempts}, nil
		}
		if due, err := e.store.ReadDue(ctx, c.ID); err != nil || due.Token != row.Token {
			return grant{number: row.Attempts}, err
		}
	}
	progress, err := via.Resume(ctx, c, *row)
	if r.Mode == Due && errors.Is(err, store.ErrBusy) && !c.MayHold() {
		err = ErrInProgress // the key has changed, and the next poll sees whether it is still due
	}
	return grant{
		won: true, number: row.Attempts + 1, tookOver: row.State == store.StateStuck,
		atMostOnce: row.AtMostOnce || r.AtMostOnce, progress: progress,
	}, err
}

// loadReplay reads a result that was too large to come with the claim's answer. It has time of its own.
func (g *grant) loadReplay(ctx context.Context, via claimer, r *Request, id store.ID) (err error) {
	if !g.won && r.Mode != Start {
		g.done.Result, err = via.LoadResult(ctx, id, *g.done)
	}
	return unavailable(ctx, err)
}

package engine

import (
	"context"

	"github.com/pgidem/pgidem/internal/store"
)

// maxHandBacks bounds the claims that wait, during an outage, to be taken back.
const maxHandBacks = 100_000

// handBack leaves the key as the claim found it.
func (l *leased) handBack() {
	defer l.lease.stop()
	if store.DespiteCancel(l.ctx, 0, func(ctx context.Context) error { return l.engine.store.HandBack(ctx, l.claim) }) != nil {
		l.engine.handBackLater(l.claim)
	}
}

// handBackLater takes back a claim that was, or may have been, won for a caller who has left.
func (e *Engine) handBackLater(c *store.Claim) {
	if admitted, _ := e.handBacks.Enter(0); !admitted {
		e.Log(c.ID).Warn("pgidem: too many unanswered claims wait to be handed back; if this one was made, the key will turn stuck")
		return
	}
	e.inBackground(func() {
		defer e.handBacks.Leave(0)
		ctx, cancel := context.WithTimeout(e.life, e.cfg.MaxRun)
		defer cancel()
		err := retryUntilWritten(ctx, func() error {
			return store.DespiteCancel(ctx, 0, func(ctx context.Context) error { return e.store.HandBack(ctx, c) })
		})
		if err != nil {
			e.Log(c.ID).Warn("pgidem: could not hand back an unanswered claim; if it was made, the key will turn stuck", "error", err)
		}
	})
}

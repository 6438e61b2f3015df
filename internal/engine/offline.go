package engine

import (
	"context"
	"errors"

	"github.com/pgidem/pgidem/internal/store"
)

var errNoDatabase = errors.New("pgidem: this test context has no database, which WithTx and StepTx need: use a client")

// Offline returns a context with an attempt that stores nothing, for users' unit tests, and the
// function that ends the attempt.
func Offline(ctx context.Context, scope, key string) (context.Context, func()) {
	claim := &store.Claim{Hold: store.Hold{ID: store.ID{Key: key, Scope: Do.StoredScope(scope)}}}
	ctx, a := new(Engine).newAttempt(ctx, unrecorded, claim, grant{attempt: 1})
	return ctx, func() { _, _ = a.end() }
}

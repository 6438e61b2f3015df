package idem

import (
	"context"
	"errors"

	"github.com/pgidem/pgidem/internal/engine"
)

// Retry has an unfinished [Operation] go on now, with all of its attempts and its retention ahead
// of it again. An instance that has registered it does the work. Unlike a reopening by
// [Client.Resolve], it says nothing of a [StepOnce] whose outcome is unknown, so that asks its Find.
//
// It takes revision and refuses as [Client.Resolve] does.
func (c *Client) Retry(ctx context.Context, id KeyID, revision string, change Change) error {
	return c.change(ctx, id, revision, engine.AuditRetry, Resolution{Change: change})
}

// Abort decides that unfinished work is undone, as if it had returned final. Its next attempt runs
// the undos that were registered, and then saves final. For an [Operation] that attempt is due now;
// any other key must have an undo, and waits for a retry.
//
// It takes revision and refuses as [Client.Resolve] does. The decision cannot be taken back.
func (c *Client) Abort(ctx context.Context, id KeyID, revision string, final FinalError, change Change) error {
	if final.Code == "" {
		return errors.New("pgidem: the error to abort with has no code: give one that the application's callers know")
	}
	return c.change(ctx, id, revision, engine.AuditAbort, Resolution{Change: change, Result: &Saved{Error: (*SavedError)(&final)}})
}

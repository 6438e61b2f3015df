package idem

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/operator"
	"github.com/pgidem/pgidem/internal/store"
)

const maxReasonBytes = 2048

// ErrChanged means that a key was written after the operator had seen it. Nothing was changed.
var ErrChanged = operator.ErrChanged

// A Change says who changes keys by hand, and why. Both go into the audit record.
type Change struct {
	Actor  string // required, and held to the rules for a key
	Reason string // required: up to 2,048 bytes
	// DryRun makes every check, and no change.
	DryRun bool
}

func (c Change) audit(action, step string) (store.Audit, error) {
	audit := store.Audit{Action: action, Step: step, Actor: c.Actor, Reason: c.Reason}
	switch err := engine.CheckName("pgidem: the actor", c.Actor); {
	case err != nil:
		return audit, err
	case strings.TrimSpace(c.Reason) == "":
		return audit, errors.New("pgidem: the reason is empty: say why, for the audit record")
	case len(c.Reason) > maxReasonBytes || !utf8.ValidString(c.Reason) || strings.ContainsRune(c.Reason, 0):
		return audit, fmt.Errorf("pgidem: the reason must be UTF-8 text of up to %d bytes", maxReasonBytes)
	}
	return audit, nil
}

// A Resolution is what an operator found out about unfinished work. It has one of four forms:
//
//	Resolution{Reopen: true}                     // it did not happen, or is safe to repeat
//	Resolution{Result: r}                        // it happened, and retries replay r
//	Resolution{Step: s, Result: r, Reopen: true} // step s happened, and a retry goes on after it
//	Resolution{Step: s, Reopen: true}            // step s did not happen
type Resolution struct {
	Change
	Reopen bool
	Step   string
	// Result must decode into what the application's function returns: nothing here can check that.
	Result *Saved
	// Replace permits correcting one of four things: a Result that an operator has recorded, a result
	// that could not be encoded, a step's [FinalError], or an [Await]'s value on a parked key. Nothing
	// else that the work saved is ever replaced.
	Replace bool
}

// Resolve settles a key that is stuck, in doubt, awaiting, or open after an attempt. A reopened key may
// be retried for its whole retention again, and its finished steps stay finished. An [Operation] goes
// on by itself.
//
// Settle each unknown step by itself. If exactly one step may not start again, Reopen without a Step
// says that this step did not happen. If there are several, it is refused. An undo that was done by
// hand is recorded as a step. A Result ends the key without its undos, and removes an operation's
// input.
//
// revision is the [KeyInfo.Revision] that the operator saw. Resolve returns [ErrChanged] if the key
// has been written since, [ErrInProgress] if it has a live lease, and [ErrNotFound] if it is gone. The
// old holder can no longer save. After [ErrUnavailable] the change may have been made: [Client.Lookup]
// then shows its audit record.
func (c *Client) Resolve(ctx context.Context, id KeyID, revision string, r Resolution) error {
	switch hasStep, hasResult := r.Step != "", r.Result != nil; {
	case r.Reopen && !hasStep && !hasResult:
		return c.change(ctx, id, revision, operator.AuditReopen, r)
	case r.Reopen && hasStep && hasResult:
		return c.change(ctx, id, revision, operator.AuditRecordStep, r)
	case r.Reopen && hasStep:
		return c.change(ctx, id, revision, operator.AuditNotRun, r)
	case !r.Reopen && !hasStep && hasResult:
		return c.change(ctx, id, revision, operator.AuditRecordResult, r)
	}
	return errors.New("pgidem: a Resolution sets Reopen or Result, or else Step and Reopen, with or without a Result")
}

func (c *Client) change(ctx context.Context, id KeyID, revision, action string, r Resolution) (err error) {
	change := operator.Change{Revision: revision, Replace: r.Replace, DryRun: r.DryRun}
	if change.Audit, err = r.audit(action, r.Step); err != nil {
		return err
	}
	if id.Namespace == "" {
		return fmt.Errorf("%w: the namespace is empty: use the KeyID that Lookup or List returned", ErrInvalidKey)
	}
	namespace := engine.Namespace(id.Namespace)
	if err := cmp.Or(namespace.Check(), engine.CheckFilter("", []string{id.Scope}, nil), checkKey(id.Key)); err != nil {
		return err
	}
	change.ID = store.ID{Key: id.Key, Scope: namespace.StoredScope(id.Scope)}
	if r.Result != nil {
		change.Declines = r.Result.Error != nil
		if change.Result, err = r.Result.encode(action != operator.AuditAbort && id.holdsResponse(r.Step), r.Step != ""); err != nil {
			return fmt.Errorf("pgidem: %w", err)
		}
	}
	return change.Apply(ctx, engine.Of(c))
}

package idem

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/store"
)

const maxReasonBytes = 2048

// ErrChanged means that a key was written after the operator had seen it. Nothing was changed.
var ErrChanged = errors.New("pgidem: the key has changed since it was shown: look at it again")

var (
	errLiveLease = &operatorRefusal{ErrInProgress, "pgidem: the key has a live lease, so its work is running: wait for it to end, or stop its owner"}
	errLocked    = &operatorRefusal{ErrInProgress, "pgidem: an open transaction is writing the key: wait for it to end"}
)

// An operatorRefusal words a sentinel, whose own text speaks to the key's caller, for an operator.
type operatorRefusal struct {
	sentinel error
	text     string
}

func (r *operatorRefusal) Error() string { return r.text }
func (r *operatorRefusal) Unwrap() error { return r.sentinel }

// A Change says who changes keys by hand, and why. Both go into the audit record.
type Change struct {
	Actor  string // required, and held to the rules for a key
	Reason string // required: up to 2,048 bytes
	// DryRun makes every check, and no change.
	DryRun bool
}

func (c Change) audit(action string) (store.Audit, error) {
	if err := engine.CheckName("pgidem: the actor", c.Actor); err != nil {
		return store.Audit{}, err
	}
	switch {
	case strings.TrimSpace(c.Reason) == "":
		return store.Audit{}, errors.New("pgidem: the reason is empty: say why, for the audit record")
	case len(c.Reason) > maxReasonBytes || !utf8.ValidString(c.Reason) || strings.ContainsRune(c.Reason, 0):
		return store.Audit{}, fmt.Errorf("pgidem: the reason must be UTF-8 text of up to %d bytes", maxReasonBytes)
	}
	return store.Audit{Action: action, Actor: c.Actor, Reason: c.Reason}, nil
}

// A Resolution is what an operator found out about unfinished work. It has one of three forms:
//
//	Resolution{Reopen: true}                     // it did not happen, or is safe to repeat
//	Resolution{Result: r}                        // it happened, and retries replay r
//	Resolution{Step: s, Result: r, Reopen: true} // step s happened, and a retry goes on after it
type Resolution struct {
	Change
	Reopen bool
	Step   string
	// Result must decode into what the application's function returns: nothing here can check that.
	Result *Saved
	// Replace corrects a Result that an operator has recorded. One that the work saved is never replaced.
	Replace bool
}

// Resolve settles a key that is stuck, in doubt or open after an attempt. A reopened key may be
// retried for its whole retention again, and its finished steps stay finished.
//
// revision is the [KeyInfo.Revision] that the operator saw. Resolve returns [ErrChanged] if the key
// has been written since, [ErrInProgress] if it has a live lease, and [ErrNotFound] if it is gone.
// The old holder can no longer save. After [ErrUnavailable] the change may have been made:
// [Client.Lookup] shows its audit record if so.
func (c *Client) Resolve(ctx context.Context, id KeyID, revision string, r Resolution) error {
	var action string
	status := store.StatusOpen
	switch hasStep, hasResult := r.Step != "", r.Result != nil; {
	case r.Reopen && !hasStep && !hasResult:
		action = "reopen"
	case r.Reopen && hasStep && hasResult:
		action = "record_step"
	case !r.Reopen && !hasStep && hasResult:
		action, status = "record_result", store.StatusDone
	default:
		return errors.New("pgidem: a Resolution sets Reopen, or Result, or all of Step, Result and Reopen")
	}
	audit, err := r.audit(action)
	if err != nil {
		return err
	}
	audit.Step = r.Step
	seen, err := c.findUnchanged(ctx, id, revision)
	if err != nil {
		return err
	}
	if r.Replace {
		err = c.checkRecordedByOperator(ctx, seen, audit)
	} else {
		err = checkUnsettled(seen, r.Step)
	}
	if err != nil {
		return err
	}
	override := store.Override{Seen: seen.Version, Audit: audit, Status: status, Retention: seen.Retention}
	if r.Result != nil {
		if override.Result, err = c.sealSaved(seen.ID, r.Step, r.Result); err != nil {
			return err
		}
		// With other keys than the application's, the result would be unreadable or unencrypted.
		for step, finished := range seen.StepsFinished {
			if _, err := engine.Of(c).Open(seen.ID, step, finished.Result); err != nil && step != r.Step {
				return err
			}
		}
	}
	return c.override(ctx, override, r.DryRun)
}

func checkUnsettled(seen store.Record, step string) error {
	switch {
	case seen.State != store.StateStuck && seen.State != store.StateInDoubt && seen.State != store.StateOpen:
		return fmt.Errorf("pgidem: the key is %s, so there is nothing to resolve: only a result that an operator recorded can be replaced", seen.State)
	case seen.Attempts == 0:
		return errors.New("pgidem: the key is reserved and was never attempted, so there is nothing to resolve")
	case step == "":
		return nil
	}
	if _, ok := seen.StepsStarted[step]; !ok {
		return fmt.Errorf("pgidem: no step %q has started: the key's steps are %q", step, slices.Sorted(maps.Keys(seen.StepsStarted)))
	}
	if _, ok := seen.StepsFinished[step]; ok {
		return fmt.Errorf("pgidem: step %q has its result already: just reopen the key, or replace the result if an operator recorded it", step)
	}
	return nil
}

// checkRecordedByOperator looks for the earlier change that this one repeats.
func (c *Client) checkRecordedByOperator(ctx context.Context, seen store.Record, change store.Audit) error {
	var audits []store.AuditRow
	err := engine.Of(c).Operate(ctx, func(ctx context.Context, s *store.Store) (err error) {
		audits, err = s.Audits(ctx, seen.Key, store.Region{Scopes: []string{seen.Scope}})
		return err
	})
	if err != nil {
		return err
	}
	recorded := slices.ContainsFunc(audits, func(earlier store.AuditRow) bool {
		return earlier.Action == change.Action && earlier.Step == change.Step && !earlier.At.Before(seen.CreatedAt)
	})
	switch {
	case !recorded || change.Action == "reopen":
		return errors.New("pgidem: no operator has recorded that result, so there is none to replace")
	case seen.State == store.StateExpired, change.Step != "" && seen.State == store.StateDone:
		return fmt.Errorf("pgidem: the key is %s, so no retry will read that result", seen.State)
	default:
		return nil
	}
}

// Delete removes a key in any state but running, so that a retry runs its work from the start.
// Its audit records stay. It takes revision and refuses as [Client.Resolve] does.
func (c *Client) Delete(ctx context.Context, id KeyID, revision string, change Change) error {
	audit, err := change.audit("delete")
	if err != nil {
		return err
	}
	seen, err := c.findUnchanged(ctx, id, revision)
	if err != nil {
		return err
	}
	return c.override(ctx, store.Override{Seen: seen.Version, Audit: audit}, change.DryRun)
}

func (c *Client) findUnchanged(ctx context.Context, id KeyID, seen string) (store.Record, error) {
	if id.Namespace == "" {
		return store.Record{}, fmt.Errorf("%w: the namespace is empty: use the KeyID that Lookup or List returned", ErrInvalidKey)
	}
	search, err := Within{Namespace: id.Namespace, Scopes: []string{id.Scope}}.searchFor(id.Key)
	if err != nil {
		return store.Record{}, err
	}
	switch records, err := c.find(ctx, search); {
	case err != nil:
		return store.Record{}, err
	case len(records) == 0:
		return store.Record{}, ErrNotFound
	case records[0].State == store.StateRunning:
		return store.Record{}, errLiveLease
	case revision(records[0].Version) != seen:
		return store.Record{}, ErrChanged
	default:
		return records[0], nil
	}
}

func (c *Client) override(ctx context.Context, o store.Override, dryRun bool) error {
	if dryRun {
		return nil
	}
	o.Token = engine.NewToken()
	var made bool
	err := engine.Of(c).Operate(ctx, func(ctx context.Context, s *store.Store) (err error) {
		made, err = s.Override(ctx, o)
		return err
	})
	switch {
	case errors.Is(err, store.ErrBusy):
		return errLocked
	case err != nil:
		return fmt.Errorf("%w (look at the key's audit records to see whether the change was made)", err)
	case !made:
		return ErrChanged
	default:
		return nil
	}
}

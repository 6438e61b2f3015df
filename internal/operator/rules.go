package operator

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/journal"
	"github.com/pgidem/pgidem/internal/result"
	"github.com/pgidem/pgidem/internal/store"
)

// ErrChanged is documented in package idem, which exports it.
var ErrChanged = errors.New("pgidem: the key has changed since it was shown: look at it again")

// A busyError words ErrInProgress, whose own text speaks to the key's caller, for an operator.
type busyError string

func (e busyError) Error() string { return string(e) }
func (busyError) Unwrap() error   { return engine.ErrInProgress }

const (
	errKeyLocked busyError = "pgidem: an open transaction is writing the key: wait for it to end"
	errLiveLease busyError = "pgidem: the key has a live lease, so its work is running: wait for it to end, or stop its owner"
)

// What an operator can do to a key, as its audit records spell it.
const (
	AuditReopen       = "reopen"
	AuditRecordResult = "record_result"
	AuditRecordStep   = "record_step"
	AuditNotRun       = "not_run"
	AuditRetry        = "retry"
	AuditAbort        = "abort"
	AuditSignal       = "signal"
	AuditPurge        = "purge"
	AuditDelete       = "delete"
	AuditPrune        = "prune"
)

// Revision names a version of a key, and is short enough to type.
func Revision(v store.Version) string {
	sum := sha256.Sum256(fmt.Append(nil, v.Token, v.Status, v.UpdatedAt.UnixMicro()))
	return hex.EncodeToString(sum[:6])
}

// judge returns the status in which the change leaves a key, or none if it deletes the key.
// replaced is the opened result that the change would replace, if there is one.
func (c Change) judge(key store.Record, history []store.AuditRow, replaced []byte) (store.Status, error) {
	switch {
	case key.State == store.StateRunning:
		return "", errLiveLease
	case Revision(key.Version) != c.Revision:
		return "", ErrChanged
	case c.Action == AuditDelete:
		return "", nil
	case c.Action == AuditRecordResult && !c.Declines && isCancelled(key):
		return "", errors.New("pgidem: the application has cancelled the work, and was told that it will never succeed: record a final error")
	}
	status := store.StatusOpen
	switch undoes := c.Action == AuditAbort || isDecided(key); {
	case c.Action == AuditRecordResult:
		status = store.StatusDone
	case key.AtMostOnce && undoes && c.Action != AuditReopen: // collecting the undos runs the work again, which only a reopening permits
		status = store.StatusInDoubt
	}
	if c.Replace {
		return status, c.checkReplaceable(key, history, replaced)
	}
	return status, cmp.Or(checkUnsettled(key), c.checkStep(key), c.checkCanGoOn(key))
}

// records returns the journal's records that the change writes, given its sealed result.
func (c Change) records(key store.Record, result []byte) (steps []journal.Record) {
	step := key.Step(c.Step) // an abort names no step, and the decision has the empty name
	switch c.Action {
	case AuditRecordStep:
		steps = append(steps, withOutcome(key, step, result))
	case AuditAbort:
		if step.Kind = journal.KindDecision; step.Result == nil { // otherwise the reason of a cancel stands
			step = withOutcome(key, step, result)
		}
		steps = append(steps, step)
	case AuditNotRun:
		steps = append(steps, step)
	case AuditReopen:
		steps = barred(key)
	}
	for i := range steps {
		step := &steps[i]
		step.Revision, step.QuietAt = min(step.Revision, math.MaxInt32-1)+1, time.Time{} // a cancel has the highest revision
		if step.Result == nil {
			step.StartedAt, step.DownstreamKeys = time.Time{}, nil
		}
	}
	return steps
}

func withOutcome(key store.Record, step journal.Record, result []byte) journal.Record {
	if step.Result == nil {
		for _, other := range key.Steps {
			step.EndedAfter = max(step.EndedAfter, other.Position)
		}
	}
	step.StartedAt, step.Result = cmp.Or(step.StartedAt, key.ReadAt), result
	return step
}

func checkUnsettled(key store.Record) error {
	switch {
	case !slices.Contains([]store.State{store.StateStuck, store.StateInDoubt, store.StateOpen, store.StateAwaiting}, key.State):
		return fmt.Errorf("pgidem: the key is %s, so there is nothing to resolve: only a result that an operator recorded, or that could not be encoded, can be replaced", key.State)
	case key.Attempts == 0 && key.Registered == nil:
		return errors.New("pgidem: the key is reserved and was never attempted, so there is nothing to resolve")
	}
	return nil
}

func (c Change) checkStep(key store.Record) error {
	switch step := key.Step(c.Step); {
	case c.Step == "":
	case step.Result != nil:
		return fmt.Errorf("pgidem: step %q has its result already: just reopen the key, or replace the result if it is an operator's, a final error or could not be encoded", c.Step)
	case step.Mode == journal.ModeAwait:
		return fmt.Errorf("pgidem: %q is an Await, which gets its value from a signal: send one", c.Step)
	case step.Kind == journal.KindUndo && isDecided(key) && c.Action == AuditRecordStep: // a refused undo did not run, and is then done by hand
	case !step.Unknown():
		return fmt.Errorf("pgidem: no step %q has started and lacks its outcome: the key's unknown steps are %q", c.Step, namesOf(unknown(key)))
	case step.Kind == journal.KindEffect && c.Action == AuditRecordStep:
		return fmt.Errorf("pgidem: %q is no step, but a call of the work itself, which a retry would make again: record the result of the whole key", c.Step)
	}
	return nil
}

func (c Change) checkCanGoOn(key store.Record) error {
	irreversible := slices.IndexFunc(key.Steps, func(step store.Step) bool { return step.BarsUndoing() })
	barredSteps := slices.DeleteFunc(barred(key), isEffect)
	switch {
	case c.Action == AuditRetry && key.Registered == nil:
		return errors.New("pgidem: the key is no registered operation's, so only its caller can retry it: reopen it if it is in doubt")
	case c.Action == AuditReopen && len(barredSteps) > 1:
		return fmt.Errorf("pgidem: the outcomes of %d steps are unknown, such as %q and %q: settle each by itself, with its result or as not run", len(barredSteps), barredSteps[0].Name, barredSteps[1].Name)
	case c.Action != AuditAbort:
		return nil
	case key.Registered == nil && len(Undos(key)) == 0:
		return errors.New("pgidem: the key is no registered operation's and has no undo: record a final error as its result")
	case isDecided(key) && !isCancelledWithEffect(key):
		return errors.New("pgidem: the work is being undone already: retry it to go on with its undos")
	case irreversible >= 0:
		return fmt.Errorf("pgidem: the irreversible step %q has begun, so nothing can be undone: finish the work, or settle that step if its outcome is unknown", key.Steps[irreversible].Name)
	}
	return nil
}

func (c Change) checkReplaceable(key store.Record, history []store.AuditRow, replaced []byte) error {
	// A result that the work saved may be replaced only if it could not be encoded, or if it keeps the work
	// from going on: a step's FinalError, or a signal that does not decode.
	_, final, err := result.Parse(replaced)
	parkedBySignal := key.Step(c.Step).Mode == journal.ModeAwait && replaced != nil && key.State == store.StateInDoubt
	mendable := errors.Is(err, result.ErrUnencodable) || c.Step != "" && (final != nil || parkedBySignal)
	repeats := slices.ContainsFunc(history, func(earlier store.AuditRow) bool {
		return earlier.Action == c.Action && earlier.Step == c.Step && !earlier.At.Before(key.CreatedAt)
	})
	switch {
	case !repeats && !mendable, c.Action == AuditReopen, c.Action == AuditNotRun:
		return errors.New("pgidem: no operator has recorded that result, so there is none to replace: of the work's own, only one that could not be encoded, a step's final error or a parked key's signal can be")
	case key.State == store.StateExpired, c.Step != "" && key.State == store.StateDone:
		return fmt.Errorf("pgidem: the key is %s, so no retry will read that result", key.State)
	}
	return nil
}

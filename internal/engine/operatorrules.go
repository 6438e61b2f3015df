package engine

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/pgidem/pgidem/internal/result"
	"github.com/pgidem/pgidem/internal/store"
)

// Package idem exports and documents the first two.
var (
	ErrNotFound = errors.New("pgidem: no such key: it was never claimed here, or has been pruned or deleted")
	ErrChanged  = errors.New("pgidem: the key has changed since it was shown: look at it again")

	ErrKeyLocked = inProgress("pgidem: an open transaction is writing the key: wait for it to end")
	errLiveLease = inProgress("pgidem: the key has a live lease, so its work is running: wait for it to end, or stop its owner")
)

// inProgress words ErrInProgress, whose own text speaks to the key's caller, for an operator.
type inProgress string

func (text inProgress) Error() string { return string(text) }
func (inProgress) Unwrap() error      { return ErrInProgress }

// What an operator can do to a key, as its audit records spell it.
const (
	AuditReopen       = "reopen"
	AuditRecordResult = "record_result"
	AuditRecordStep   = "record_step"
	AuditRetry        = "retry"
	AuditAbort        = "abort"
	AuditPurge        = "purge"
	AuditDelete       = "delete"
	AuditPrune        = "prune"
)

// HalfDone reports work that may have had an effect, and has neither a result nor a holder.
func HalfDone(state store.State, resumable bool) bool {
	return state == store.StateStuck || state == store.StateInDoubt || (state == store.StateOpen && resumable)
}

// Revision names a version of a key, and is short enough to type.
func Revision(v store.Version) string {
	sum := sha256.Sum256(fmt.Append(nil, v.Token, v.Status, v.UpdatedAt.UnixMicro()))
	return hex.EncodeToString(sum[:6])
}

// An Order is a change that an operator asks for.
type Order struct {
	store.Audit
	Revision string // of the key as the operator saw it
	Replace  bool   // correct a result that is recorded already
}

// Judge returns the status in which the order leaves a key, or none if it deletes the key.
// replaced is the opened result that the order would replace, if there is one.
func (o Order) Judge(key store.Record, history []store.AuditRow, replaced []byte) (store.Status, error) {
	switch {
	case key.State == store.StateRunning:
		return "", errLiveLease
	case Revision(key.Version) != o.Revision:
		return "", ErrChanged
	case o.Action == AuditDelete:
		return "", nil
	}
	status := store.StatusOpen
	if o.Action == AuditRecordResult {
		status = store.StatusDone
	}
	if o.Replace {
		return status, o.checkReplaceable(key, history, replaced)
	}
	return status, cmp.Or(o.checkUnsettled(key), o.checkCanGoOn(key))
}

// Steps returns the steps that the order writes, given its sealed result.
func (o Order) Steps(key store.Record, result []byte) (steps []store.Step) {
	answer := func(step store.Step, result []byte) {
		step.Revision, step.Started, step.Pending, step.Result = step.Revision+1, true, false, result
		steps = append(steps, step)
	}
	switch o.Action {
	case AuditRecordStep:
		answer(key.Step(o.Step).Step, result)
	case AuditAbort:
		decision := key.Step(DecisionStep).Step
		decision.Kind = store.KindDecision
		answer(decision, result)
	case AuditReopen: // the operator has found that the calls with no answer may be made again
		for _, step := range key.Steps {
			if step.Pending {
				answer(step.Step, nil)
			}
		}
	}
	return steps
}

func (o Order) checkCanGoOn(key store.Record) error {
	hasUndo := slices.ContainsFunc(key.Steps, func(step store.StoredStep) bool { return step.Kind == store.KindUndo })
	switch {
	case o.Action == AuditRetry && key.Registered == nil:
		return errors.New("pgidem: the key is no registered operation's, so only its caller can retry it: reopen it if it is in doubt")
	case o.Action == AuditAbort && key.Registered == nil && !hasUndo:
		return errors.New("pgidem: the key is no registered operation's and has no undo: record a final error as its result")
	case o.Action == AuditAbort && key.Step(DecisionStep).Result != nil:
		return errors.New("pgidem: the work is being undone already: retry it to go on with its undos")
	}
	return nil
}

func (o Order) checkUnsettled(key store.Record) error {
	step := key.Step(o.Step)
	switch {
	case key.State != store.StateStuck && key.State != store.StateInDoubt && key.State != store.StateOpen:
		return fmt.Errorf("pgidem: the key is %s, so there is nothing to resolve: only a result that an operator recorded, or that could not be encoded, can be replaced", key.State)
	case key.Attempts == 0:
		return errors.New("pgidem: the key is reserved and was never attempted, so there is nothing to resolve")
	case o.Step != "" && !step.Started:
		return fmt.Errorf("pgidem: no step %q has started: the key's steps are %q", o.Step, startedSteps(key))
	case o.Step != "" && step.Result != nil:
		return fmt.Errorf("pgidem: step %q has its result already: just reopen the key, or replace the result if it is an operator's, a final error or could not be encoded", o.Step)
	}
	return nil
}

func startedSteps(key store.Record) (names []string) {
	for _, step := range key.Steps {
		if step.Started && step.Name != DecisionStep {
			names = append(names, step.Name)
		}
	}
	slices.Sort(names)
	return names
}

func (o Order) checkReplaceable(key store.Record, history []store.AuditRow, replaced []byte) error {
	// The work's own result is the truth, unless it is lost, or is a step's error that bars the way on.
	_, final, err := result.Parse(replaced)
	mendable := errors.Is(err, result.ErrUnencodable) || (final != nil && o.Step != "")
	repeats := slices.ContainsFunc(history, func(earlier store.AuditRow) bool {
		return earlier.Action == o.Action && earlier.Step == o.Step && !earlier.At.Before(key.CreatedAt)
	})
	switch {
	case !repeats && !mendable, o.Action == AuditReopen:
		return errors.New("pgidem: no operator has recorded that result, so there is none to replace: of the work's own, only one that could not be encoded or a step's final error can be")
	case key.State == store.StateExpired, o.Step != "" && key.State == store.StateDone:
		return fmt.Errorf("pgidem: the key is %s, so no retry will read that result", key.State)
	}
	return nil
}

// A Fate is what a sweep does with a key.
type Fate int

// The fates. idem.KeptKeys documents the reasons to keep a key.
const (
	Deleted Fate = iota
	DeletedHalfDone
	KeptRunning
	KeptHalfDone
	KeptRecent
	KeptWithinRetention
	KeptBusy // it was to be deleted, and someone else got to it first
)

// A SweepRule says which keys a sweep deletes besides the expired ones.
type SweepRule struct{ HalfDone, BeforeRetention bool }

// FateOf judges a key. recent says that it was written after the sweep's cut-off, and retryOver
// that its retry_until has passed.
func (r SweepRule) FateOf(state store.State, resumable, recent, retryOver bool) Fate {
	halfDone := HalfDone(state, resumable)
	pastRetention := retryOver && (halfDone || state == store.StateExpired)
	switch {
	case state == store.StateRunning:
		return KeptRunning
	case halfDone && !r.HalfDone:
		return KeptHalfDone
	case recent:
		return KeptRecent
	case !pastRetention && !r.BeforeRetention:
		return KeptWithinRetention
	case halfDone:
		return DeletedHalfDone
	}
	return Deleted
}

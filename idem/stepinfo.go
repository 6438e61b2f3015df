package idem

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/pgidem/pgidem/internal/journal"
	"github.com/pgidem/pgidem/internal/operator"
	"github.com/pgidem/pgidem/internal/store"
)

// A StepState is what is known of a step or an undo. Later versions may add more.
type StepState string

// The states of a step.
const (
	StepFinished StepState = "finished" // it has a value, or an outcome that this client cannot decrypt
	StepDeclined StepState = "declined" // it has a [FinalError]
	StepUnknown  StepState = "unknown"  // it may have had an effect, or is still running
	StepNotRun   StepState = "not_run"  // it has had no effect
	StepWaiting  StepState = "waiting"  // an [Await] that has read no signal
)

// StepInfo describes a step that the work has reached, or an undo.
type StepInfo struct {
	Name  string    `json:"name"`
	State StepState `json:"state"`
	// Inside names the step or undo that this one is inside, and Undo the undo that reverses it.
	Inside       string `json:"inside,omitempty"`
	Undo         string `json:"undo,omitempty"`
	Irreversible bool   `json:"irreversible,omitempty"`

	// DownstreamKey is the one for the step's name. See [KeyID.DownstreamKey] for other names.
	DownstreamKey string `json:"downstream_key"`
	// TakenKeys are the downstream keys that the step is known to have taken, under any name.
	TakenKeys []uuid.UUID `json:"taken_keys,omitempty"`

	StartedAt  time.Time `json:"started_at,omitzero"` // zero if it did not run
	FinishedAt time.Time `json:"finished_at,omitzero"`
	// OutcomeUnknown reports the state [StepUnknown].
	OutcomeUnknown bool `json:"outcome_unknown,omitempty"`
	// RepeatUntil is how long an attempt may start an unknown step again. It is zero if none may.
	RepeatUntil time.Time `json:"repeat_until,omitzero"`
	Ending      *Ending   `json:"ending,omitempty"`
	Result      *Saved    `json:"result,omitempty"`
}

// UndoInfo says how far the undoing of a key's work has come.
type UndoInfo struct {
	// DecidedAt is zero while the work still goes forward.
	DecidedAt time.Time `json:"decided_at,omitzero"`
	// Canceled reports that [Operation.Cancel] made the decision.
	Canceled bool `json:"canceled,omitempty"`
	// Ending is what the key ends with once the undos have finished.
	Ending *Ending    `json:"ending,omitempty"`
	Undos  []StepInfo `json:"undos"` // in the order in which they run
}

// EffectInfo describes a call that the work may have made outside any step. Nothing undoes it.
type EffectInfo struct {
	Name          string    `json:"name"`
	DownstreamKey string    `json:"downstream_key"`
	StartedAt     time.Time `json:"started_at"`
}

// SignalInfo describes a signal for an [Await], or the timeout that took its place.
type SignalInfo struct {
	Name   string    `json:"name"`
	At     time.Time `json:"at"`
	Ending *Ending   `json:"ending"` // a timeout has the code of [ErrTimedOut]
	Result *Saved    `json:"result,omitempty"`
}

// addSteps sorts the records of a key's journal into the detail.
func (c *Client) addSteps(detail *KeyDetail, r store.Record, results bool) error {
	undo := UndoInfo{Undos: []StepInfo{}}
	mayWait := r.Registered != nil && r.Step(journal.DecisionName).Result == nil
	for _, stored := range r.Steps {
		step, err := c.newStepInfo(r, stored, results)
		if err != nil {
			return err
		}
		switch stored.Kind {
		case journal.KindStep:
			if stored.Mode == journal.ModeAwait && stored.Result == nil && mayWait {
				step.State = StepWaiting
			}
			detail.Steps = append(detail.Steps, step)
		case journal.KindEffect:
			if stored.Unknown() {
				detail.Effects = append(detail.Effects, EffectInfo{step.Name, step.DownstreamKey, step.StartedAt})
			}
		case journal.KindSignal:
			detail.Signals = append(detail.Signals, SignalInfo{strings.TrimPrefix(step.Name, journal.SignalName("")), step.FinishedAt, step.Ending, step.Result})
		case journal.KindDecision, journal.KindCancel:
			undo.DecidedAt, undo.Canceled, undo.Ending, detail.Undo = step.FinishedAt, stored.Kind == journal.KindCancel, step.Ending, &undo
		case journal.KindUndo: // these follow, in their own order
		}
	}
	for _, stored := range operator.Undos(r) {
		step, err := c.newStepInfo(r, stored, results)
		if err != nil {
			return err
		}
		undo.Undos, detail.Undo = append(undo.Undos, step), &undo
	}
	return nil
}

func (c *Client) newStepInfo(r store.Record, stored store.Step, results bool) (step StepInfo, err error) {
	step = StepInfo{
		Name: stored.Name, State: StepNotRun, Inside: stored.Parent, Undo: stored.Undo, Irreversible: stored.Irreversible,
		DownstreamKey: newKeyID(r.Key, r.Scope).DownstreamKey(stored.Name), TakenKeys: stored.DownstreamKeys,
		StartedAt: stored.StartedAt.UTC(), OutcomeUnknown: stored.Unknown(), Ending: c.endingOf(r, stored.Name, stored.Result),
	}
	switch {
	case stored.Unknown():
		if step.State = StepUnknown; r.Result == nil && stored.MayRepeat(r.ReadAt, r.Retention, r.AtMostOnce) {
			step.RepeatUntil = step.StartedAt.Add(cmp.Or(stored.RepeatWithin, r.Retention))
		}
	case stored.Result == nil:
	case step.Ending.Kind == EndedWithError:
		step.State, step.FinishedAt = StepDeclined, stored.UpdatedAt.UTC()
	default:
		step.State, step.FinishedAt = StepFinished, stored.UpdatedAt.UTC()
	}
	if stored.Result != nil && results {
		if step.Result, err = c.openSaved(r, stored.Name, stored.Result); err != nil {
			return step, fmt.Errorf("%w (step %q)", err, stored.Name)
		}
	}
	return step, nil
}

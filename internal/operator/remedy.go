package operator

import (
	"errors"
	"slices"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/journal"
	"github.com/pgidem/pgidem/internal/result"
	"github.com/pgidem/pgidem/internal/store"
)

// A Remedy is documented in package idem, which exports it.
type Remedy struct {
	Action  string `json:"action"`
	Step    string `json:"step,omitempty"`
	Replace bool   `json:"replace,omitempty"`
}

// Remedies returns the changes that would take a key further, and that the rules allow.
func Remedies(e *engine.Engine, key store.Record) []Remedy {
	return slices.DeleteFunc(candidates(e, key), func(r Remedy) bool {
		if r.Action == AuditSignal {
			return checkSignal(key) != nil || storedSignal(key, r.Step) != nil
		}
		c := Change{Audit: store.Audit{Action: r.Action, Step: r.Step}, Revision: Revision(key.Version), Replace: r.Replace, Declines: true}
		replaced, _ := c.openReplaced(e, key) // what cannot be opened is not offered for replacing
		_, err := c.judge(key, nil, replaced)
		return err != nil
	})
}

// candidates returns the changes that would take a key further, whether or not they are allowed.
func candidates(e *engine.Engine, key store.Record) (remedies []Remedy) {
	isLost := func(step string, stored []byte) bool {
		opened, _ := e.Open(key.ID, step, stored)
		_, _, err := result.Parse(opened)
		return errors.Is(err, result.ErrUnencodable)
	}
	for i, step := range key.Steps {
		awaits := step.Kind == journal.KindStep && step.Mode == journal.ModeAwait
		switch {
		case awaits && step.Result == nil && !isDecided(key):
			remedies = append(remedies, Remedy{Action: AuditSignal, Step: step.Name})
		case step.Result != nil && isLost(step.Name, step.Result), awaits && i == len(key.Steps)-1: // the work got no further than this signal
			remedies = append(remedies, Remedy{Action: AuditRecordStep, Step: step.Name, Replace: true})
		}
	}
	if key.Wait.Name != "" {
		return append(remedies, Remedy{Action: AuditAbort})
	}

	for _, step := range unknown(key) {
		remedies = append(remedies, Remedy{Action: AuditRecordStep, Step: step.Name}, Remedy{Action: AuditNotRun, Step: step.Name})
	}
	for _, step := range slices.Backward(key.Steps) {
		if key.State == store.StateInDoubt && step.Kind == journal.KindUndo && step.StartedAt.IsZero() {
			remedies = append(remedies, Remedy{Action: AuditRecordStep, Step: step.Name}) // the undo may have been refused, and done by hand
		}
	}
	if !parksAgain(key) {
		remedies = append(remedies, Remedy{Action: AuditRetry})
	}
	if key.Registered == nil && key.State == store.StateInDoubt && len(barred(key)) == 0 {
		remedies = append(remedies, Remedy{Action: AuditReopen})
	}
	return append(remedies, Remedy{Action: AuditAbort}, Remedy{Action: AuditRecordResult, Replace: key.Result != nil && isLost("", key.Result)})
}

// parksAgain reports a key that no attempt takes further. A StepOnce may have a Find to ask, and
// work that is being undone needs no outcome of a step that has no undo.
func parksAgain(key store.Record) bool {
	return isCancelledWithEffect(key) || slices.ContainsFunc(barred(key), func(step journal.Record) bool {
		needsOutcome := !isDecided(key) || step.Undo != "" || step.Kind == journal.KindUndo || step.Parent != ""
		return step.Mode != journal.ModeOnce && needsOutcome
	})
}

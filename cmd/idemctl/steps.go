package main

import (
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/pgidem/pgidem/idem"
)

func writeSteps(w io.Writer, k shownKey) {
	var steps, effects [][]string
	for _, step := range k.Steps {
		steps = append(steps, []string{step.Name, formatStepState(step.State), step.Undo, stepNotes(k.KeyDetail, step)})
	}
	for _, effect := range k.Effects {
		effects = append(effects, []string{effect.Name, formatTime(effect.StartedAt)})
	}
	section(w, []string{"STEP", "STATE", "UNDO", "NOTES"}, steps)
	section(w, []string{"UNDO", "STATE", "NOTES"}, undoRows(k.KeyDetail))
	section(w, []string{"CALL OUTSIDE STEPS", "SINCE"}, effects)
	section(w, []string{"CALL", "DOWNSTREAM KEY", "TAKEN"}, downstreamRows(k))
}

func undoRows(k idem.KeyDetail) (rows [][]string) {
	for _, undo := range undosOf(k) {
		notes := stepNotes(k, undo)
		switch {
		case undo.State != idem.StepNotRun:
		case !isDecided(k):
			notes = "only registered: the work is not being undone"
		case !isNeeded(k, undo):
			notes = "not needed: its step had no effect"
		}
		rows = append(rows, []string{undo.Name, formatStepState(undo.State), notes})
	}
	return rows
}

func formatStepState(state idem.StepState) string { return strings.ReplaceAll(string(state), "_", " ") }

func stepNotes(k idem.KeyDetail, step idem.StepInfo) string {
	var notes []string
	switch {
	case step.Ending != nil && step.Ending.Kind == idem.EndedEncrypted:
		notes = append(notes, "encrypted, so it may have been declined")
	case step.Ending != nil && step.Ending.Kind != idem.EndedWithValue:
		notes = append(notes, formatEnding(step.Ending))
	case step.State != idem.StepUnknown || k.State == idem.StateDone:
	case k.State == idem.StateRunning:
		notes = append(notes, "may still be running")
	case step.RepeatUntil.IsZero():
		notes = append(notes, "no attempt may just repeat it")
	default:
		notes = append(notes, "may be repeated until "+formatTime(step.RepeatUntil))
	}
	if step.Inside != "" {
		notes = append(notes, "inside "+step.Inside)
	}
	if step.Irreversible {
		notes = append(notes, "irreversible")
	}
	return strings.Join(notes, "; ")
}

// downstreamRows has the key for each name, and then any that a step took under other names. A
// process that dies in a step may not have recorded a key that it took.
func downstreamRows(k shownKey) (rows [][]string) {
	taken := map[string]bool{}
	named := map[string]bool{}
	for _, key := range k.DownstreamKeys {
		named[key] = true
	}
	for _, effect := range k.Effects {
		taken[effect.DownstreamKey] = true
	}
	var others [][]string
	for _, step := range slices.Concat(k.Steps, undosOf(k.KeyDetail)) {
		for _, key := range step.TakenKeys {
			if taken[key.String()] = true; !named[key.String()] {
				others = append(others, []string{"(in " + step.Name + ")", key.String(), "yes"})
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(k.DownstreamKeys)) {
		row := []string{name, k.DownstreamKeys[name], "not recorded"}
		if taken[row[1]] {
			row[2] = "yes"
		}
		rows = append(rows, row)
	}
	return append(rows, others...)
}

func undosOf(k idem.KeyDetail) []idem.StepInfo {
	if k.Undo == nil {
		return nil
	}
	return k.Undo.Undos
}

func isDecided(k idem.KeyDetail) bool { return k.Undo != nil && !k.Undo.DecidedAt.IsZero() }

// isNeeded is false for the undo of a step that had no effect.
func isNeeded(k idem.KeyDetail, undo idem.StepInfo) bool {
	return !slices.ContainsFunc(k.Steps, func(step idem.StepInfo) bool {
		return step.Undo == undo.Name && (step.State == idem.StepDeclined || step.State == idem.StepNotRun)
	})
}

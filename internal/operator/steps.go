package operator

import (
	"slices"

	"github.com/pgidem/pgidem/internal/journal"
	"github.com/pgidem/pgidem/internal/store"
)

// Undos returns a key's undos in the order in which they run. The undo of a step has no record of
// its own until it starts.
func Undos(key store.Record) (undos []store.Step) {
	stored := make(map[string]store.Step, len(key.Steps))
	ofSteps := map[string]bool{}
	for _, step := range key.Steps {
		stored[step.Name], ofSteps[step.Undo] = step, true
	}
	for _, step := range slices.Backward(key.Steps) {
		switch undo := stored[step.Undo]; {
		case step.Kind == journal.KindUndo && !ofSteps[step.Name]:
			undos = append(undos, step)
		case step.Undo == "":
		case undo.Kind == journal.KindUndo:
			undos = append(undos, undo)
		default:
			undos = append(undos, store.Step{Record: journal.Record{Name: step.Undo, Kind: journal.KindUndo, Mode: journal.ModeCall, Position: step.Position}})
		}
	}
	return undos
}

// unknown returns the steps, undos and effects whose outcome is unknown. A step that has its outcome
// stands for those inside it.
func unknown(key store.Record) (steps []journal.Record) {
	covers := map[string]bool{}
	for _, step := range key.Steps { // a step starts before those inside it
		covered := step.Parent != "" && covers[step.Parent]
		if covers[step.Name] = covered || step.Result != nil; step.Unknown() && !covered {
			steps = append(steps, step.Record)
		}
	}
	return steps
}

// barred returns the unknown steps that no attempt repeats, unless a Find or an operator says that they did not run.
func barred(key store.Record) []journal.Record {
	return slices.DeleteFunc(unknown(key), func(step journal.Record) bool { return step.MayRepeat(key.ReadAt, key.Retention, key.AtMostOnce) })
}

func namesOf(steps []journal.Record) (names []string) {
	for _, step := range steps {
		names = append(names, step.Name)
	}
	return names
}

func isEffect(step journal.Record) bool { return step.Kind == journal.KindEffect }

func isDecided(key store.Record) bool { return key.Step(journal.DecisionName).Result != nil }

func isCancelled(key store.Record) bool {
	return key.Step(journal.DecisionName).Kind == journal.KindCancel
}

// isCancelledWithEffect reports work whose undoing waits for an operator, since nothing undoes what
// it did outside its steps. An abort says that the operator has seen to that.
func isCancelledWithEffect(key store.Record) bool {
	return isCancelled(key) && slices.ContainsFunc(unknown(key), isEffect)
}

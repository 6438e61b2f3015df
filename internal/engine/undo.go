package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pgidem/pgidem/internal/result"
	"github.com/pgidem/pgidem/internal/store"
)

// DecisionStep is the name of the step that records the decision to undo. No user's step has it.
const DecisionStep = ""

var errUndoing = errors.New("pgidem: the work has ended with a final error, and is being undone")

// An undo is a step that runs if the work ends with a FinalError.
type undo struct {
	step *entry
	run  stepRunner
}

// OnUndo registers work as an undo.
func OnUndo(ctx context.Context, name string, work Work) error { return onUndo(ctx, name, work.asStep) }

// OnUndoTx registers an undo whose writes commit with its record.
func OnUndoTx(ctx context.Context, name string, work TxWork) error {
	return onUndo(ctx, name, work.asStep)
}

// onUndo records the undo's name, so that a later attempt which lacks it is noticed.
func onUndo(ctx context.Context, name string, run stepRunner) error {
	a := Current(ctx)
	if a == nil {
		return errNoAttempt
	}
	if err := CheckName("an undo's name", name); err != nil {
		return fmt.Errorf("pgidem: %w", err)
	}
	writeNow, err := a.addUndo(name, run, a.placeOf(ctx))
	if writeNow && errors.Is(a.flush(), store.ErrNotHeld) {
		return errReplaced
	}
	return err
}

func (a *Attempt) addUndo(name string, run stepRunner, at place) (writeNow bool, _ error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.closed, a.undoing:
		return false, fmt.Errorf("pgidem: undo %q comes after the work has returned: register it in the work itself", name)
	case !a.request.undoable():
		return false, fmt.Errorf("pgidem: undo %q is refused, since only Do, operations and tools are undone: a handler can call one of those", name)
	case at.inStep:
		return false, fmt.Errorf("pgidem: undo %q is inside a step, which a later attempt skips: register it outside", name)
	}
	isNew := a.steps[name] == nil
	s, err := a.reserve(name, store.KindUndo)
	if err != nil {
		return false, err
	}
	a.undos = append(a.undos, undo{s, run})
	if isNew {
		a.unwritten[name] = s.record
	}
	// A first step changes the key's row, which would fail the save of a REPEATABLE READ WithTx.
	return isNew && !a.txCalled, nil
}

// decision returns the step that records the decision to undo, or nil. The caller holds mu.
func (j *journal) decision() *entry { return j.steps[DecisionStep] }

// decidedError returns the error that the undos will end with. The caller holds mu.
func (j *journal) decidedError() error {
	_, final, err := result.Parse(j.decision().result)
	if final != nil {
		return final
	}
	return fmt.Errorf("%w: the decision to undo holds no final error: %w", ErrUnreadable, cmp.Or(err, errUndoing))
}

// undoIfDecided returns the work's ending, unless the work is to be undone. Then it undoes that, and
// returns the recorded error or the reason why it could not finish.
func (a *Attempt) undoIfDecided(end Ending) Ending {
	callerLeft := a.ctx.Err() != nil
	decision, err := a.decide(end.own(a.ctx))
	switch {
	case err != nil:
		return failed("could not record the decision to undo the work: %w", err)
	case decision == nil:
		return end
	}

	ctx := a.undoContext()
	if err := a.awaitSteps(ctx); err != nil {
		return failed("a step is still running, so the work is not undone yet: %w", err)
	}
	pending, missing := a.surveyForUndo(decision)
	switch {
	case missing != "" && callerLeft:
		return failed("the work was cancelled before it registered %q again", missing)
	case missing != "":
		return inDoubt("the work is to be undone, and did not register %q again", missing)
	}
	for _, s := range pending { // so that no charge lands after its refund
		if _, err := a.findOutcome(ctx, s); err != nil {
			return Failure(err)
		}
	}
	for _, u := range slices.Backward(a.undos) {
		if u.step.result != nil {
			continue
		}
		_, err := u.run(ctx, a, u.step)
		if final := asFinal(err); final != nil {
			return inDoubt("undo %q was refused for good: %w", u.step.record.Name, hideFinal(err))
		} else if err != nil {
			return failed("the work is being undone, and undo %q has not finished: %w", u.step.record.Name, err)
		}
		a.undosRun++
	}
	return Ending{How: Undone, Result: decision.result}
}

// decide returns the decision to undo, which it makes if the work was declined and has an undo.
// From then on nothing goes forward.
func (a *Attempt) decide(end Ending) (*entry, error) {
	a.mu.Lock()
	decision := a.decision()
	isNew := decision == nil && end.How == Declined && a.halted == nil && a.hasUndo()
	if isNew && a.atMostOnce && !a.evidence().acceptsFinal(end.Err) {
		// No undo is known to cover the call whose outcome is unknown, so an operator decides.
		isNew, a.halted = false, &Ending{How: InDoubt, Err: hideFinal(end.Err)}
	}
	if isNew {
		decision = a.entry(DecisionStep, store.KindDecision)
		decision.result = end.Result
	}
	if decision == nil {
		a.mu.Unlock()
		return nil, nil
	}
	a.undoing = true
	tx := a.takeIdleTx()
	a.mu.Unlock()

	a.cancel(errUndoing)
	if tx != nil {
		tx.TakeBack()
		tx.Abort(a.ctx)
	}
	if !isNew {
		return decision, nil
	}
	if err := a.finishStep(decision, nil, end.Result); err != nil {
		return nil, err
	}
	return decision, unavailable(context.Background(), a.flush())
}

func (j *journal) hasUndo() bool {
	for _, s := range j.steps {
		if s.record.Kind == store.KindUndo {
			return true
		}
	}
	return false
}

// undoContext returns the context of the undos, which only the loss of the key ends. They go on
// when the caller leaves, since nobody else may come.
func (a *Attempt) undoContext() context.Context {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(a.ctx))
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.cancelUndos = cancel; a.interruption != nil {
		cancel(a.interruption)
	}
	return context.WithValue(ctx, placeKey{a}, place{inStep: true, inUndo: true})
}

func (a *Attempt) awaitSteps(ctx context.Context) error {
	idle := make(chan struct{})
	a.mu.Lock()
	if a.running == 0 {
		close(idle)
	} else {
		a.idle = idle
	}
	a.mu.Unlock()
	await(ctx, idle)
	return context.Cause(ctx)
}

// surveyForUndo returns the calls from before the decision whose outcome is unknown, and the name
// of an undo or of such a call that this attempt has not come across.
func (a *Attempt) surveyForUndo(decision *entry) (pending []*entry, missing string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for name, s := range a.steps {
		isPending := s.record.Pending && s.record.Position < decision.record.Position
		if isPending {
			pending = append(pending, s)
		}
		if !s.used && (isPending || s.record.Kind == store.KindUndo && s.result == nil) {
			missing = max(missing, name)
		}
	}
	return pending, missing
}

package engine

import (
	"cmp"
	"context"
	"fmt"

	"github.com/pgidem/pgidem/internal/journal"
)

// An Undo reverses a step, or what belongs to no one step.
type Undo struct {
	Name string
	// Step returns the undo as a step, given the result of the step that it reverses, or nil.
	Step func(reversed []byte) *Step
}

// OnUndo registers an undo that belongs to no one step. invalid is as in Step.
func OnUndo(ctx context.Context, undo *Undo, invalid error) error {
	a := Current(ctx)
	if a == nil {
		return errNoAttempt
	}
	s := &a.steps
	err := s.change(func(j *journal.Journal) error {
		parent := s.placeOf(ctx).step
		if s.closed {
			return errAttemptEnded
		}
		if err := cmp.Or(invalid, a.checkUndo(undo)); err != nil {
			return j.Refuse(parent, err)
		}
		e, err := j.OnUndo(parent, undo.Name)
		if err == nil {
			s.keep(e, code{ctx: ctx, undo: undo})
		}
		return err
	})
	// A key's first record changes its row, which would fail the save of a REPEATABLE READ WithTx.
	if err == nil && !a.writes.called.Load() {
		_ = s.flush(context.WithoutCancel(ctx), a.claim.Hold) // the next step, or the release, tries again
	}
	return err
}

func (a *Attempt) checkUndo(undo *Undo) error {
	if a.request.Mode == InTx || a.request.Namespace == HTTP { // neither can save a FinalError after its undos
		return fmt.Errorf("pgidem: undo %q is refused, since only Do, operations and tools are undone: a handler can call one of those", undo.Name)
	}
	return CheckName("pgidem: an undo's name", undo.Name)
}

// keep remembers the code of an entry for as long as a decline could need it. The caller holds mu.
func (s *steps) keep(e *journal.Entry, c code) {
	if e.Result != nil && c.undo == nil || c.ctx == nil {
		delete(s.code, e)
		return
	}
	if s.code == nil {
		s.code = map[*journal.Entry]code{}
	}
	s.code[e] = c
}

// withCode calls use with an entry's code, under a context that only the loss of the key ends.
func (s *steps) withCode(e *journal.Entry, use func(context.Context, code) error) error {
	a := s.attempt
	var c code
	s.read(func(*journal.Journal) { c = s.code[e] })
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(cmp.Or(c.ctx, a.ctx)))
	defer cancel(errAttemptEnded)
	defer context.AfterFunc(a.held, func() { cancel(context.Cause(a.held)) })()
	if a.held.Err() != nil {
		return context.Cause(a.held)
	}
	return use(ctx, c)
}

// settle gets the outcomes of the unknown steps inside scope, as far as the journal asks for them.
func (s *steps) settle(scope *journal.Entry) error {
	var unknown []*journal.Entry
	s.read(func(j *journal.Journal) { unknown = j.Unknown(scope) })
	for _, e := range unknown {
		err := s.withCode(e, func(ctx context.Context, c code) error {
			_, err := s.follow(ctx, e, c.step, func(j *journal.Journal, _ bool) (journal.Move, error) { return j.Settle(e, s.now()) })
			return s.change(func(j *journal.Journal) error { return j.Settled(e, err) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// undo runs the undos that are left.
func (s *steps) undo() (err error) {
	var undos []*journal.Entry
	s.read(func(j *journal.Journal) { undos, err = j.Undos(s.now()) })
	for _, e := range undos {
		reversed := cmp.Or(e.Reverses(), e) // an OnUndo stands for itself, and has no result yet
		err := s.withCode(reversed, func(ctx context.Context, c code) error {
			var step *Step
			s.read(func(j *journal.Journal) {
				step = c.undo.Step(reversed.Result)
				j.Undoing(e, step.Mode)
			})
			stored, err := s.run(ctx, e, step)
			if err == nil {
				err = step.Read(stored)
			}
			return err
		})
		if err != nil {
			return s.change(func(j *journal.Journal) error { return j.UndoFailed(e, err) })
		}
		s.read(func(*journal.Journal) { s.undosRun++ })
	}
	return err
}

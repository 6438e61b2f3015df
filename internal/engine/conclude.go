package engine

import (
	"github.com/pgidem/pgidem/internal/journal"
)

// conclude has the journal judge what the work says. After a decline it gets the outcomes of the
// unknown steps and runs the undos. It returns how the attempt ends.
func (s *steps) conclude(end Ending) Ending {
	a := s.attempt
	var declines bool
	s.read(func(j *journal.Journal) {
		if declines = end.How != Crashed && (j.Decided() || end.Declines() && j.HasSteps()); declines {
			j.Stop()
		} else {
			end = j.Judge(end)
		}
	})
	if !declines {
		return end
	}

	a.cancel(errDeclined)
	s.holdUntil(a.held, func(j *journal.Journal, _ bool) bool {
		if j.Running() && a.held.Err() == nil {
			return false
		}
		end = j.Judge(end)
		return true
	})
	if !end.Declines() {
		return end
	}
	decided, err := s.decide(end)
	if err == nil {
		err = s.settle(s.journal.Work())
	}
	if err == nil {
		err = s.undo()
	}
	if err != nil {
		s.read(func(j *journal.Journal) { end = j.GiveUp(Ending{How: Failed, Err: err}) })
	} else if decided {
		end.How = journal.Undone
	}
	return end
}

// decide records the decision to undo, if there is anything to undo, and reports whether there is one.
func (s *steps) decide(end Ending) (decided bool, err error) {
	var decision *journal.Record
	s.read(func(j *journal.Journal) {
		decision, err = j.Decide(end, s.now())
		decided = j.Decided()
	})
	if decided {
		s.attempt.writes.drop(s.attempt.ctx)
	}
	if decision == nil {
		return decided, err
	}
	at := Moment{Step: journal.DecisionName, Result: end.Result}
	if err := s.cut(at); err != nil {
		return true, err
	}
	if err := s.writeAfterFlush(s.attempt.held, *decision); err != nil {
		return true, journal.Unfinished("could not record the decision to undo the work: %w", err).Err
	}
	at.Recorded = true
	return true, s.cut(at)
}

package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/pgidem/pgidem/internal/store"
)

// A Once is a call that must not be repeated blindly. idem.Once documents its fields.
type Once struct {
	Call   Work
	Find   func(context.Context) (_ Ending, found bool) // may be nil
	Settle time.Duration
}

// StepOnce is Step for a Once.
func StepOnce(ctx context.Context, name string, once Once) ([]byte, error) {
	return step(ctx, name, &once, func(ctx context.Context, a *Attempt, s *entry) ([]byte, error) {
		if s.record.Pending {
			if result, err := a.findOutcome(ctx, s); result != nil || err != nil {
				return result, err
			}
		}
		return a.callOnce(ctx, s)
	})
}

// callOnce first records the call as alive for as long as any attempt can run. Its end, or else the
// takeover of its key, cuts that short.
func (a *Attempt) callOnce(ctx context.Context, s *entry) ([]byte, error) {
	longest := a.engine.cfg.MaxRun + a.engine.cfg.Lease
	alive := a.revise(s, func(r *store.Step) { r.Started, r.Pending, r.AliveFor = true, true, longest })
	if err := a.startStep(ctx, alive, false); err != nil {
		a.recordLater(a.revise(s, markAnswered)) // the start may have been written all the same
		return nil, err
	}

	a.setFailure(s, neverReturned)
	end := stepEnding(s.once.Call(ctx).own(ctx), store.KindStep)
	if !end.How.hasResult() {
		record := a.revise(s, func(r *store.Step) {
			r.Pending, r.AliveFor = end.How != HadNoEffect, 0
			s.quietAt = time.Now()
		})
		_ = a.record(record) // the call's own error says more
	}
	return a.endStep(ctx, s, end)
}

func markAnswered(record *store.Step) { record.Pending = false }

// findOutcome asks the provider about a call whose outcome is unknown. It returns the step's result
// if the call took effect, and nil if it never will. Otherwise it halts the attempt.
func (a *Attempt) findOutcome(ctx context.Context, s *entry) ([]byte, error) {
	name := s.record.Name
	if s.once == nil || s.once.Find == nil {
		return nil, a.halt(inDoubt("step %q may have had an effect, and there is no Find to ask", name))
	}
	// Only a search that begins after the settling time counts.
	unsettledFor := s.once.Settle - time.Since(s.quietAt)
	switch end, found := s.once.Find(ctx); {
	case end.How != Succeeded && end.How != Unencodable:
		return nil, a.halt(failed("could not find out whether step %q had an effect: %w", name, hideFinal(end.Err)))
	case found:
		return end.Result, a.finishStep(s, nil, end.Result)
	case s.once.Settle == 0:
		return nil, a.halt(failed("step %q may have had an effect, and the provider does not show it yet", name))
	case unsettledFor > 0:
		waiting := failed("step %q may have had an effect, and the provider has %v left to show it", name, unsettledFor.Round(time.Millisecond))
		waiting.How, waiting.RetryIn = Waiting, unsettledFor
		return nil, a.halt(waiting)
	}
	a.setFailure(s, nil)
	a.recordLater(a.revise(s, markAnswered))
	return nil, nil
}

// failed is the Ending of an attempt that pgidem itself stops, and that a retry can carry on.
func failed(format string, args ...any) Ending {
	return Ending{How: Failed, Err: &unfinishedError{fmt.Errorf("pgidem: "+format, args...)}}
}

// inDoubt is the Ending of an attempt that only an operator can carry on.
func inDoubt(format string, args ...any) Ending {
	return Ending{How: InDoubt, Err: fmt.Errorf("%w (%w)", fmt.Errorf(format, args...), ErrInDoubt)}
}

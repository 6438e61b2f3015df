package engine

import (
	"context"
	"fmt"

	"github.com/pgidem/pgidem/internal/journal"
)

// resume takes up what earlier attempts left. If this one cannot go on from there, it hands the key
// back, or parks it if crashes have used up its attempts.
func (l *leased) resume(ctx context.Context) error {
	err := l.restore(ctx)
	if err != nil {
		l.interrupt(errAttemptEnded)
		l.handBack()
		return err
	}
	if o, t := l.request.Of, l.tally(); o != nil && t.failures() > o.MaxAttempts && !t.early {
		l.interrupt(errAttemptEnded)
		return &parkedError{l.release(journal.Doubt("none of %d attempts in a row got further, and the last one crashed", o.MaxAttempts))}
	}
	return nil
}

// restore opens the steps and the input that are stored.
func (l *leased) restore(ctx context.Context) (err error) {
	e, p := l.engine, l.progress
	if o := l.request.Of; p.Operation != "" && (o == nil || o.Name != p.Operation) {
		return verdict(ErrInProgress, "the operation %q has begun this key, and an instance that has registered it will finish it", p.Operation)
	}
	if err := e.store.Load(ctx, l.claim.ID, p); err != nil {
		return unavailable(ctx, err)
	}
	records := make([]journal.Record, len(p.Steps))
	for i, step := range p.Steps {
		if records[i] = step.Record; step.Result != nil {
			if records[i].Result, err = e.Open(l.claim.ID, step.Name, step.Result); err != nil {
				return fmt.Errorf("step %q: %w", step.Name, err)
			}
		}
	}
	if p.Input != nil {
		l.input, err = e.OpenInput(l.claim.ID, p.Input)
	}
	p.Steps, p.Input = nil, nil
	l.steps.open(l.Attempt, records)
	return err
}

package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pgidem/pgidem/internal/store"
)

// A journal is what an attempt knows of its key's steps. Attempt.mu guards it.
type journal struct {
	steps       map[string]*entry
	last        int // the highest position. A step that never started has no row, and leaves a gap
	resultBytes int
	running     int           // steps that have not returned
	idle        chan struct{} // if someone waits for those, closed when the last one does
	// unwritten holds the records that the database must have before a step starts or the key is released.
	unwritten map[string]store.Step
	wroteStep bool
}

// An entry is one step, over all attempts.
type entry struct {
	record store.Step // as it was last read or written
	result []byte     // opened; nil until the step has finished
	used   bool       // its name, by this attempt

	// failure is set while this attempt's run of the step may have had an effect that is not recorded.
	failure *failure
	once    *Once     // if this attempt reached it through StepOnce
	quietAt time.Time // if record.Pending: when the call was last alive
}

// A failure is why a step has not finished.
type failure struct {
	err      error
	cutShort bool // it was cancelled or never returned, so the work cannot have judged its outcome
}

var neverReturned = &failure{err: errors.New("the step did not return"), cutShort: true}

// restore opens what earlier attempts left. It fails if the attempt could not use all of it.
func (a *Attempt) restore(p store.Progress) (err error) {
	for _, step := range p.Steps {
		s := a.entry(step.Name, step.Kind)
		a.last = max(a.last, step.Position)
		s.record, s.quietAt = step.Step, time.Now().Add(min(step.AliveFor, 0))
		if step.AliveFor > 0 { // the call never reported its end, and has been cancelled by now
			s.record.Revision, s.record.AliveFor = step.Revision+1, 0
			a.unwritten[step.Name] = s.record
		}
		if step.Result == nil {
			continue
		}
		if s.result, err = a.engine.Open(a.claim.ID, step.Name, step.Result); err != nil {
			return fmt.Errorf("step %q: %w", step.Name, err)
		}
		a.resultBytes += len(s.result)
	}
	if p.Input != nil {
		a.input, err = a.engine.OpenInput(a.claim.ID, p.Input)
	}
	a.excused = p.ExcusedAttempts
	return err
}

// entry returns the named step, which it adds as the last if it is new.
func (j *journal) entry(name string, kind store.StepKind) *entry {
	if j.steps == nil {
		j.steps, j.unwritten = map[string]*entry{}, map[string]store.Step{}
	}
	if j.steps[name] == nil {
		j.last++
		j.steps[name] = &entry{record: store.Step{Name: name, Kind: kind, Position: j.last}}
	}
	return j.steps[name]
}

// reserve takes a name for this attempt.
func (a *Attempt) reserve(name string, kind store.StepKind) (*entry, error) {
	known, limits := a.steps[name], a.engine.cfg
	switch {
	case known != nil && known.used:
		return nil, fmt.Errorf("pgidem: step %q is used twice in one attempt: give each step a name of its own", name)
	case known != nil && known.record.Kind != kind:
		return nil, fmt.Errorf("pgidem: an earlier attempt used the name %q for its %s: give each step a name of its own", name, known.record.Kind)
	case known != nil:
	case len(a.steps) >= limits.MaxSteps:
		return nil, fmt.Errorf("pgidem: step %q is refused, since a key has at most %d steps: split the work over several keys", name, limits.MaxSteps)
	case a.resultBytes >= limits.MaxStepBytes:
		return nil, fmt.Errorf("pgidem: step %q is refused, since the key's steps have %d bytes of results, and the limit is %d: return references", name, a.resultBytes, limits.MaxStepBytes)
	}
	s := a.entry(name, kind)
	s.used = true
	return s, nil
}

// revise changes a step's record, and returns the new one for writing.
func (a *Attempt) revise(s *entry, change func(*store.Step)) store.Step {
	a.mu.Lock()
	defer a.mu.Unlock()
	s.record.Revision++
	change(&s.record)
	return s.record
}

// finishStep records a step's result, with the writes of tx unless that is nil.
func (a *Attempt) finishStep(s *entry, tx *store.Tx, result []byte) error {
	if probe := a.probe(); probe != nil {
		return a.finishStepProbed(probe, s, tx, result)
	}
	return a.recordResult(s, tx, result)
}

func (a *Attempt) recordResult(s *entry, tx *store.Tx, result []byte) error {
	sealed, err := a.engine.Seal(a.claim.ID, s.record.Name, result)
	if err != nil {
		tx.Abort(a.ctx)
		return err
	}
	record := a.revise(s, func(r *store.Step) { r.Started, r.Pending, r.Result = true, false, sealed })
	if tx != nil {
		if err := a.keeper.commitStep(tx, &store.StepWrite{Hold: a.claim.Hold, Step: record}); errors.Is(err, ErrNotCommitted) {
			return err
		} else if err != nil {
			return a.halt(Failure(err)) // it may have committed, and only the next attempt can tell
		}
	}
	a.mu.Lock()
	s.result, s.failure = result, nil
	a.resultBytes += len(result)
	a.mu.Unlock()
	if tx != nil {
		return nil
	}
	return a.record(record)
}

// record writes what has happened already, so an outage is no error: the write is made up for later.
func (a *Attempt) record(step store.Step) error {
	a.recordLater(step)
	if err := a.flush(); errors.Is(err, store.ErrNotHeld) {
		return errReplaced
	}
	return nil
}

func (a *Attempt) recordLater(step store.Step) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.unwritten[step.Name] = step
}

// flush writes the records that the database may lack.
func (a *Attempt) flush() error {
	a.mu.Lock()
	records := slices.Collect(maps.Values(a.unwritten))
	a.mu.Unlock()
	for _, record := range records {
		err := store.DespiteCancel(a.ctx, len(record.Result), func(ctx context.Context) error { return a.write(ctx, record, false) })
		if err != nil {
			return err
		}
	}
	return nil
}

// write sends one record. repeats is as in store.StepWrite.
func (a *Attempt) write(ctx context.Context, record store.Step, repeats bool) error {
	a.mu.Lock()
	first := !a.wroteStep
	a.mu.Unlock()
	if err := a.keeper.writeStep(ctx, &store.StepWrite{Hold: a.claim.Hold, Step: record, First: first, Repeats: repeats}); err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.wroteStep = true
	if a.unwritten[record.Name].Revision <= record.Revision {
		delete(a.unwritten, record.Name)
	}
	return nil
}

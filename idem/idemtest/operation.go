package idemtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/journal"
	"github.com/pgidem/pgidem/internal/result"
	"github.com/pgidem/pgidem/internal/typed"
)

// OperationOptions tell [CheckOperation] more about the operation.
type OperationOptions struct {
	// Effects counts, by a name of your choice, what has been done so far: the charges and refunds at
	// a fake provider, the rows in a table. It is the only proof that nothing happened twice.
	Effects func() map[string]int

	// Balances gives, by a name of your choice, what must be as it was once a run is undone: the units
	// in stock, the money that a fake provider holds. It is the only proof that the undos are complete.
	Balances func() map[string]int

	// Signal returns the value for the [idem.Await] that a run waits in. It first does whatever the
	// signal reports, such as completing a payment at a fake provider. Work that waits requires it.
	Signal func(idem.Awaiting) any

	// MayChange names the steps that may give another value when they run again, such as one that
	// reads a clock or makes a random ID.
	MayChange []string
}

// CheckOperation runs op once in full, and then again for each place where a process can die:
// before and after each step and undo is recorded, and before the result is saved. It cuts the
// attempt short there and finishes the operation.
//
// If op survives that, CheckOperation declines each step in turn with an [idem.FinalError], lets each
// [idem.Await] time out, and cancels the operation at each step. It cuts the undos of each decline
// and timeout too. Its error lists
//
//   - each effect that happened more or less often than without the cut,
//   - each step that gave another value when it ran again,
//   - each run that diverged, did not finish, or ended in another way,
//   - each balance that a run with a FinalError has changed.
//
// input is called for each run, and all of its values must take the same way through the work. The
// first attempt sees the values of ctx; later ones, like recovered ones, see none.
//
// The work is really done, so give op a test's database and providers. The runs have keys of
// their own, which neither recovery nor [idem.Operation.Signal] finds.
func CheckOperation[In, Out any](ctx context.Context, op *idem.Operation[In, Out], input func() In, opts OperationOptions) (err error) {
	if op == nil || input == nil {
		return errors.New("idemtest: CheckOperation needs an operation and a function that makes its input")
	}
	c := operationChecker{OperationOptions: opts, input: func() ([]byte, error) { return typed.EncodeInput(input()) }}
	var registered *engine.Engine
	registered, c.operation = engine.OperationOf(op)
	quiet := registered.Config()
	quiet.Logger = slog.New(slog.DiscardHandler) // a warning for each cut would bury the findings
	c.engine = engine.New(registered.Pool(), quiet)
	defer func() { err = errors.Join(err, c.engine.Close(context.WithoutCancel(ctx))) }()

	full := c.run(ctx, mishap{}, nil)
	if full.err != nil {
		return fmt.Errorf("idemtest: the operation %q must finish without a cut, but: %w", c.operation.Name, full.err)
	}
	verdict, findings := "does not survive a crash", c.cutEach(ctx, full, full.reached)
	if len(findings) == 0 { // otherwise every mishap would repeat those findings
		verdict, findings = "is not undone as it should be", c.tryMishaps(ctx, full)
	}
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("idemtest: the check of the operation %q was stopped: %w", c.operation.Name, ctx.Err())
	case len(findings) > 0:
		return fmt.Errorf("idemtest: the operation %q %s:\n%w", c.operation.Name, verdict, errors.Join(findings...))
	}
	return nil
}

type operationChecker struct {
	OperationOptions
	engine    *engine.Engine
	operation *engine.Operation
	input     func() ([]byte, error)
}

// cutEach repeats a run with a cut at each of the places, and before its result is saved.
func (c *operationChecker) cutEach(ctx context.Context, full *trial, places []place) (findings []error) {
	for _, at := range append(places, beforeSaving) {
		if ctx.Err() != nil {
			break
		}
		title := "cut " + at.String()
		if full.mishap != (mishap{}) {
			title = fmt.Sprintf("%v, and %s", full.mishap, title)
		}
		for _, problem := range c.compare(c.run(ctx, full.mishap, &at), full) {
			findings = append(findings, finding(title, problem))
		}
	}
	return findings
}

// tryMishaps declines and cancels at each step of the full run.
func (c *operationChecker) tryMishaps(ctx context.Context, full *trial) []error {
	findings := checkEnd("its input is declined", full)
	for _, call := range full.started {
		if ctx.Err() != nil {
			break
		}
		refusal, cancel := mishap{call.Name, declines}, mishap{call.Name, isCancelled}
		if call.Mode == journal.ModeAwait {
			refusal.what = timesOut
		}
		refused := c.run(ctx, refusal, nil)
		findings = append(findings, checkEnd(refusal.String(), refused)...)
		if refused.err == nil {
			uncut := slices.DeleteFunc(refused.reached, func(at place) bool { return slices.Contains(full.reached, at) })
			findings = append(findings, c.cutEach(ctx, refused, uncut)...)
		}
		findings = append(findings, checkEnd(cancel.String(), c.run(ctx, cancel, nil))...)
	}
	return findings
}

// checkEnd requires that a run has finished, and after a FinalError has left the balances as they were.
func checkEnd(title string, t *trial) (findings []error) {
	if t.err != nil && !t.meantToPark() {
		return []error{finding(title, fmt.Errorf("it did not finish: %w", t.err))}
	}
	for _, name := range slices.Sorted(maps.Keys(t.balances)) {
		if change := t.balances[name]; t.final != nil && change != 0 {
			findings = append(findings, finding(title, fmt.Errorf("%q is off by %+d after the undos", name, change)))
		}
	}
	return findings
}

func (c *operationChecker) compare(cut, full *trial) (problems []error) {
	report := func(format string, args ...any) { problems = append(problems, fmt.Errorf(format, args...)) }
	switch {
	case cut.meantToPark():
	case errors.Is(cut.err, idem.ErrDiverged):
		report("it diverged: %w", cut.err)
	case cut.err != nil:
		report("it did not finish: %w", cut.err)
	case full.mishap != mishap{} && !cut.sameWay(&full.probe):
		return nil
	case !cut.wasCut:
		report("this run never came there: give each step the same name in every run")
	case cut.ending() != full.ending():
		report("it ended with %s, and with %s without a cut", cut.ending(), full.ending())
	}

	names := maps.Clone(full.effects)
	maps.Copy(names, cut.effects)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if got, want := cut.effects[name], full.effects[name]; got != want && (cut.err == nil || got > max(want, 0)) {
			report("%q grew by %d, and by %d without a cut", name, got, want)
		}
	}
	for _, step := range slices.Sorted(maps.Keys(cut.values)) {
		values := cut.values[step]
		if first, last := values[0], values[len(values)-1]; !bytes.Equal(first, last) && !slices.Contains(c.MayChange, step) {
			report("step %q gave %.200s, and %.200s when it ran again", step, describeValue(first), describeValue(last))
		}
	}
	return problems
}

func describeValue(stored []byte) string {
	switch json, final, err := result.Parse(stored); {
	case final != nil:
		return fmt.Sprintf("the final error %q", final.Error())
	case err != nil:
		return err.Error()
	default:
		return string(json)
	}
}

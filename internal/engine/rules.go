package engine

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pgidem/pgidem/internal/fingerprint"
	"github.com/pgidem/pgidem/internal/store"
)

// An action is what a claim does about a row that it did not insert.
type action int

const (
	refuse  action = iota
	replace        // the key is new again
	replay
	resume
)

// judge is the state table: what a request may do with the row that it found.
func judge(r *Request, row store.Row) (action, error) {
	switch row.State {
	case store.StateNone, store.StateExpired:
		if r.MustExist {
			return refuse, ErrNotReserved
		}
		return replace, nil
	case store.StateRevoked:
		return refuse, ErrNotReserved
	}

	if !fingerprint.Matches(row.Fingerprint, r.Fingerprint) {
		if !fingerprint.Known(row.Fingerprint) {
			return refuse, fmt.Errorf("%w: its fingerprint is in a format that this version does not know: upgrade pgidem", ErrUnreadable)
		}
		return refuse, ErrMismatch
	}

	switch {
	case row.State == store.StateDone:
		return replay, nil
	case row.State == store.StateRunning:
		return refuse, ErrInProgress
	case row.State != store.StateOpen && (row.State != store.StateStuck || r.AtMostOnce):
		return refuse, ErrInDoubt
	case row.Resumable && r.begin != nil:
		return refuse, errHasSteps
	default:
		return resume, nil
	}
}

// stepEnding decides whether a step's FinalError is recorded. Beside a timeout it is no verdict, and
// an undo that is refused must be able to run again once an operator has looked.
func stepEnding(end Ending, kind store.StepKind) Ending {
	if end.How == Declined && (kind == store.KindUndo || isInterruption(end.Err)) {
		return Ending{How: Failed, Err: end.Err}
	}
	return end
}

// evidence is what an attempt knows besides what its work returned.
type evidence struct {
	halted      *Ending
	unfinished  []unfinishedStep // that this attempt ran
	unasked     string           // an earlier attempt's StepOnce with an unknown outcome, which this one has not reached
	atMostOnce  bool
	lastAttempt bool
}

// An unfinishedStep may have had an effect.
type unfinishedStep struct {
	failure
	once, findable bool // it is a StepOnce; with a Find
}

// endingOf decides how an attempt has ended, given what its work says.
func (known evidence) endingOf(end Ending) Ending {
	switch {
	case known.halted != nil && (end.How != Crashed || known.halted.How == InDoubt):
		end = *known.halted
	case end.How == HadNoEffect && !known.acceptsNotRun(end.Err):
		end.How = Failed
	case end.How == Declined && known.unasked != "":
		end = inDoubt("the work was declined before it reached step %q, which may have had an effect: %w", known.unasked, hideFinal(end.Err))
	case end.How == Declined && !known.acceptsFinal(end.Err):
		end = Ending{How: Failed, Err: hideFinal(end.Err)}
	}
	if end.How.hasResult() {
		return end
	}
	unfindable := slices.ContainsFunc(known.unfinished, func(s unfinishedStep) bool { return s.once && !s.findable })
	if unfindable || known.lastAttempt && end.How != Waiting {
		end.How = InDoubt
	}
	end.Err = hideNotRun(end.Err)
	return end
}

// acceptsNotRun reports whether err speaks for every unfinished step. A marked error must wrap each
// one's own. A response's status can wrap nothing, and speaks for those that the handler saw fail.
func (known evidence) acceptsNotRun(err error) bool {
	return !slices.ContainsFunc(known.unfinished, func(s unfinishedStep) bool {
		if IsNotRun(err) {
			return !errors.Is(err, s.err)
		}
		return s.cutShort
	})
}

// acceptsFinal reports whether a FinalError may be saved. Work may turn a step's error into one,
// but where nothing is repeated it must not close the key over a call whose outcome it has not seen.
func (known evidence) acceptsFinal(err error) bool {
	if known.atMostOnce && isInterruption(err) {
		return false
	}
	return !slices.ContainsFunc(known.unfinished, func(s unfinishedStep) bool {
		return (known.atMostOnce || s.once) && (s.cutShort || errors.Is(err, s.err))
	})
}

// statusAfter decides how an attempt leaves its key.
func statusAfter(how How, atMostOnce, tookOver bool) store.Status {
	switch {
	case how.hasResult():
		return store.StatusDone
	case how == InDoubt, atMostOnce && how != HadNoEffect && how != Waiting:
		return store.StatusInDoubt
	case how == Crashed, tookOver: // only a result says what became of a crashed attempt's work
		return store.StatusStuck
	default:
		return store.StatusOpen
	}
}

// retryDelay is an operation's wait after so many failed attempts.
func retryDelay(first time.Duration, failures int) time.Duration {
	delay := first
	for ; failures > 1 && delay < maxRetryDelay; failures-- {
		delay = min(2*delay, maxRetryDelay)
	}
	return delay
}

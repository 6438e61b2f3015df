package engine

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// An Ending is how work stopped.
type Ending struct {
	How     How
	Result  []byte        // if How has one
	Err     error         // what the work returned
	RetryIn time.Duration // if it is Waiting
	Status  int           // of a handler's response, for the hooks
}

// How is the kind of an Ending.
type How int

// The first four have a result.
const (
	Succeeded   How = iota
	Declined        // by a FinalError
	Undone          // declined, and its undos have finished
	Unencodable     // it succeeded, and the result only says why its value cannot be stored
	Failed          // it may have had an effect
	HadNoEffect
	Withdrawn // it belongs elsewhere: if the attempt is Untouched, its key is unused again
	Waiting   // for a provider to settle
	InDoubt   // no retry may go on
	Crashed
)

func (how How) hasResult() bool { return how <= Unencodable }

// Success is the Ending of work that has a result to save.
func Success(result []byte) Ending { return Ending{How: Succeeded, Result: result} }

// Failure is the Ending of work that returned err, which is not to be saved.
func Failure(err error) Ending {
	if IsNotRun(err) {
		return Ending{How: HadNoEffect, Err: err}
	}
	return Ending{How: Failed, Err: err}
}

// Crash is the Ending of work that did not return. panicked is what recover gave.
func Crash(panicked any) Ending {
	if panicked == nil {
		return Ending{How: Crashed, Err: errors.New("the work called runtime.Goexit")}
	}
	return Ending{How: Crashed, Err: fmt.Errorf("panic: %v", panicked)}
}

// own takes from an ending what it only inherited. An errgroup cancels its context with one
// goroutine's error, and the others return that cause, which says nothing of their own work.
func (end Ending) own(ctx context.Context) Ending {
	if end.Err == nil || ctx.Err() == nil {
		return end
	}
	cause := context.Cause(ctx)
	inherited, _ := errors.AsType[*notRunError](cause)
	switch {
	case end.How == Declined && asFinal(end.Err) == asFinal(cause):
		return Ending{How: Failed, Err: hideFinal(end.Err)}
	case end.How == HadNoEffect && IsNotRun(end.Err) && !isMarked(end.Err, inherited):
		return Ending{How: Failed, Err: hideNotRun(end.Err)}
	default:
		return end
	}
}

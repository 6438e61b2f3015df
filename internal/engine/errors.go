package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pgidem/pgidem/internal/result"
	"github.com/pgidem/pgidem/internal/worktx"
)

// Package idem exports and documents these.
var (
	ErrInProgress  = errors.New("pgidem: a call with this key is still running: retry shortly, with the same key")
	ErrMismatch    = errors.New("pgidem: this key was used for a different input: send the first input, or use a new key")
	ErrInDoubt     = errors.New("pgidem: nobody knows whether this key's work happened: an operator must settle it with `idemctl resolve`")
	ErrLeaseLost   = errors.New("pgidem: the lease on this key was lost")
	ErrInvalidKey  = errors.New("pgidem: invalid key, scope or label")
	ErrUnavailable = errors.New("pgidem: the database is unavailable")
	ErrClosed      = fmt.Errorf("%w: the client is closed", ErrUnavailable)
)

var (
	// ErrNotReserved reports a MustExist request whose key is unknown, expired or revoked.
	ErrNotReserved = errors.New("pgidem: this key is not reserved")
	// ErrAlreadyDone reports that it is too late to revoke a key.
	ErrAlreadyDone = errors.New("pgidem: this key's work is done already")
	// ErrUnreadable reports a stored fingerprint or result that cannot be read. It never causes a rerun.
	ErrUnreadable = errors.New("pgidem: what is stored for this key cannot be read, and its work will not run again")
	// ErrNotCommitted reports a transaction that is known to have been rolled back.
	ErrNotCommitted = worktx.ErrNotCommitted
)

var (
	errNoAttempt    = errors.New("pgidem: this context belongs to no attempt: use the one that Do, the middleware or the tool passes in (with gin that is c.Request.Context(), and with fiber c.Context())")
	errNoDatabase   = errors.New("pgidem: this test context has no database, which WithTx and StepTx need: use a client")
	errAttemptEnded = worktx.ErrTakenBack
	errTxUnfinished = errors.New("pgidem: the work returned while its WithTx was still running, so nothing was committed")
	errHasSteps     = errors.New("pgidem: Do has left this key with steps, which DoTx cannot skip and might repeat: finish it with Do")
	errStepInTx     = errors.New("it is inside DoTx or inside DoBatchTx, which commit all at once and have no steps: use Do")
	errReplaced     = fmt.Errorf("%w: a retry or an operator has taken the key over, and a new call gets their result", ErrLeaseLost)
)

// notRunError marks an error as proof that the work had no effect.
type notRunError struct {
	err    error
	hidden bool // see hideNotRun
}

func (e *notRunError) Error() string { return e.err.Error() }
func (e *notRunError) Unwrap() error { return e.err }

// NotRun marks err as proof that the work had no effect.
func NotRun(err error) error {
	if err == nil {
		return nil
	}
	return &notRunError{err: err}
}

// IsNotRun reports whether err carries NotRun's mark. Of joined errors each must, since any one
// without it may have had an effect.
func IsNotRun(err error) bool { return isMarked(err, nil) }

// isMarked is IsNotRun, for which one mark does not count.
func isMarked(err error, except *notRunError) bool {
	switch err := err.(type) { //nolint:errorlint // this is the walk through the wrapped errors
	case *notRunError:
		return !err.hidden && err != except
	case interface{ Unwrap() error }:
		return isMarked(err.Unwrap(), except)
	case interface{ Unwrap() []error }:
		joined := err.Unwrap()
		return len(joined) > 0 && !slices.ContainsFunc(joined, func(err error) bool { return !isMarked(err, except) })
	default:
		return false
	}
}

// hideNotRun is for an error that leaves the work that it was about, such as an attempt's.
func hideNotRun(err error) error {
	if IsNotRun(err) {
		return &notRunError{err: err, hidden: true}
	}
	return err
}

func asFinal(err error) *result.FinalError {
	final, _ := errors.AsType[*result.FinalError](err)
	return final
}

// hideFinal is for a FinalError that is not the key's result, and must not be taken for it.
func hideFinal(err error) error {
	if asFinal(err) == nil {
		return err
	}
	return &notFinalError{err}
}

type notFinalError struct{ err error }

func (e *notFinalError) Error() string { return e.err.Error() }

func (e *notFinalError) Is(target error) bool {
	return asFinal(target) == nil && errors.Is(e.err, target)
}

// unfinishedError is an ErrInProgress in words of its own: the work is not over, and a retry goes on.
type unfinishedError struct{ error }

func (e *unfinishedError) Error() string   { return e.error.Error() + ": retry with the same key" }
func (e *unfinishedError) Unwrap() []error { return []error{e.error, ErrInProgress} }

// isInterruption reports an error that holds a cancellation or a timeout, after which a call may
// have had its effect.
func isInterruption(err error) bool {
	timeout, _ := errors.AsType[interface {
		error
		Timeout() bool
	}](err)
	return errors.Is(err, context.Canceled) || timeout != nil && timeout.Timeout()
}

package idemagent

import (
	"context"
	"errors"
	"fmt"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/journal"
)

// A refusal speaks for "this call" only: an earlier one may have had an effect.
const (
	adviceNotConfirmed = "This call did not run: the user has not confirmed it, or the confirmation has expired or was withdrawn. " +
		"Do not call again until the user confirms. If an earlier call failed or timed out, find out whether it took effect before you ask."
	adviceMismatch = "This call did not run: the user confirmed a different action or different arguments. " +
		"Call again with exactly what the user confirmed. Anything else needs a new confirmation."
	adviceInProgress = "This call did not run, because an earlier call for the same confirmation is still in progress. " +
		"Wait a few seconds, then call again with the same arguments to get its result. Do not ask for a new confirmation."
	adviceTryLater = "This call had no effect, because of a temporary problem. " +
		"Wait a few seconds, then call again with the same arguments. Do not ask for a new confirmation."
	adviceUnusable = "This call did not run: its arguments cannot be processed. Do not repeat it unchanged."
	adviceFailed   = "This call started but did not finish, so the action may or may not have taken effect. " +
		"Call again with the same arguments to finish it, and do not ask for a new confirmation. " +
		"If it keeps failing, stop and tell the user that the outcome is unknown."
	adviceUnderWay = "This call has no result yet, and the action may be carried out in the background. " +
		"Wait a few seconds, then call again with the same arguments to get its result. Do not ask for a new confirmation, and do not tell the user that it failed."
	adviceAwaiting = "The action has begun, and waits for %q until %s at the latest. It then goes on by itself. " +
		"Tell the user that it is pending, and neither done nor failed. Do not keep calling, and do not ask for a new confirmation."
	adviceNotice  = " Its notice for the user, as JSON: %s"
	adviceInDoubt = "The action was started, and it is not known whether it took effect. " +
		"Do not call again, and do not ask for a new confirmation. Tell the user that support has to check it."
	adviceUnreadable = "The action has probably been carried out, but its result cannot be read. " +
		"Do not call again, and do not ask for a new confirmation. Tell the user that support has to check it."
	adviceAlreadyDone = "The action has already run, so it is too late to withdraw it. Tell the user."
	adviceFinal       = "The action ran and failed for good: %q. Do not call again: the answer would be the same. Tell the user."
	adviceUnknown     = "Something went wrong, and it is not known whether the action took effect. Do not call again. Tell the user."
)

// Explain words an error of a [Tool] for the model: whether the call ran, and what to do next.
// It takes for granted that the model's next call will be made under the same intent.
//
// It never quotes the error, which may hold internals, apart from the code and message of an
// [idem.FinalError], and the name and notice of an [idem.Await]. The wording
// may change between versions. Explain(nil) is empty.
func Explain(err error) string {
	if err == nil {
		return ""
	}
	if call, ok := errors.AsType[*callError](err); ok {
		return call.advice
	}
	if final, ok := errors.AsType[*idem.FinalError](err); ok {
		return fmt.Sprintf(adviceFinal, final.Error())
	}
	switch {
	case errors.Is(err, idem.ErrInDoubt):
		return adviceInDoubt
	case errors.Is(err, idem.ErrLeaseLost):
		return adviceFailed
	case errors.Is(err, idem.ErrUnreadable):
		return adviceUnreadable
	case errors.Is(err, ErrAlreadyDone):
		return adviceAlreadyDone
	case errors.Is(err, ErrNotConfirmed), errors.Is(err, idem.ErrInvalidKey):
		return adviceNotConfirmed
	case errors.Is(err, idem.ErrMismatch):
		return adviceMismatch
	case errors.Is(err, idem.ErrInProgress):
		return adviceInProgress
	case errors.Is(err, idem.ErrUnavailable):
		return adviceTryLater
	default:
		return adviceUnknown
	}
}

// A callError carries what only Call knows about an error.
type callError struct {
	err      error
	advice   string
	awaiting *idem.Awaiting // if the call ended in an Await
}

func (e *callError) Error() string { return e.err.Error() }
func (e *callError) Unwrap() error { return e.err }

// advise adds to a call's error the advice that Explain could not derive from it. ran says that the
// work was called, and harmless that it is known to have had no effect.
func (t *Tool[In, Out]) advise(ctx context.Context, r engine.Request, err error, ran, harmless bool) error {
	interrupted := errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
	var advice string
	switch isOperation := t.operation != nil; {
	case errors.Is(err, idem.ErrInDoubt):
		advice = adviceInDoubt
	case isOperation && errors.Is(err, journal.ErrAwaiting):
		return t.afterAwait(ctx, r, err)
	case isOperation && (ran || interrupted || errors.Is(err, idem.ErrUnavailable)):
		advice = adviceUnderWay // even a claim that was not answered may have stored the input
	case harmless:
		advice = adviceTryLater
	case ran:
		advice = adviceFailed
	case errors.Is(err, engine.ErrNotReserved):
		return ErrNotConfirmed
	case interrupted && !errors.Is(err, idem.ErrInProgress):
		advice = adviceTryLater
	default:
		return err
	}
	return &callError{err: err, advice: advice}
}

package idemagent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/typed"
)

var errNoOperation = errors.New("pgidem: this tool runs no operation, so it cannot be signalled or cancelled: make it with NewOperationTool, or use Revoke")

// Signal is [idem.Operation.Signal] for the operation that runs under an intent. It may come any
// time after Confirm. Like Confirm it is the application's to call, and never the model's.
func (t *Tool[In, Out]) Signal(ctx context.Context, i Intent, name string, value any) error {
	if t.operation == nil {
		return errNoOperation
	}
	encoded, err := typed.EncodeSignal(name, value)
	if err != nil {
		return err
	}
	return t.engine.Signal(ctx, t.request(i, nil), name, encoded)
}

// Cancel is [idem.Operation.Cancel] for the operation that runs under an intent. Once that has been
// undone, Call returns reason.
//
// An intent that has not been called yet is revoked, as by [Tool.Revoke], which joins no transaction.
func (t *Tool[In, Out]) Cancel(ctx context.Context, i Intent, reason idem.FinalError) error {
	if t.operation == nil {
		return errNoOperation
	}
	if reason.Code != "" { // a reason without a code must revoke nothing, and the engine refuses it below
		err := t.Revoke(ctx, i)
		if called := errors.Is(err, idem.ErrInProgress) || errors.Is(err, idem.ErrInDoubt) || errors.Is(err, ErrAlreadyDone); !called {
			return err
		}
	}
	return t.engine.Cancel(ctx, t.request(i, nil), &reason)
}

// Awaiting returns what the tool's operation waits for, if that is why [Tool.Call] returned err.
// Otherwise it returns nil.
func Awaiting(err error) *idem.Awaiting {
	if call, ok := errors.AsType[*callError](err); ok {
		return call.awaiting
	}
	return nil
}

// afterAwait translates the error of a call that ended in an Await.
func (t *Tool[In, Out]) afterAwait(ctx context.Context, r engine.Request, err error) error {
	status, statusErr := t.engine.Status(ctx, r)
	wait := status.Wait
	if statusErr != nil || wait.Name == "" { // the signal may have come already
		return &callError{err: err, advice: adviceUnderWay}
	}
	advice := fmt.Sprintf(adviceAwaiting, wait.Name, wait.Until.UTC().Format(time.RFC3339))
	if wait.Notice != nil {
		advice += fmt.Sprintf(adviceNotice, wait.Notice)
	}
	return &callError{err, advice, &idem.Awaiting{Name: wait.Name, Until: wait.Until.UTC(), Notice: wait.Notice}}
}

package idemhttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/journal"
	"github.com/pgidem/pgidem/internal/response"
)

var (
	errNested     = errors.New("idemhttp: the middleware wraps this route twice: apply it once")
	errUnfinished = errors.New("the handler stopped before it had finished")
)

// An attempt is one run of a handler, for a request or a call. It travels in the handler's context.
type attempt struct {
	guard   *Guard
	request engine.Request
	target  string          // the request's URI, or the call's path
	caller  context.Context // as the adapter gave it

	held   *engine.Attempt // nil unless the key was claimed
	ctx    context.Context // the handler's
	cancel context.CancelFunc

	failure     error // from Fail, or why the response is cut short
	answersFail bool  // there is no adapter to answer after Fail
	nested      bool  // an inner copy of the middleware refused to run the handler
	finished    bool
}

func (a *attempt) keyed() bool { return a.request.Mode != engine.Unrecorded }

type attemptKey struct{}

func attemptOf(ctx context.Context) *attempt {
	a, _ := ctx.Value(attemptKey{}).(*attempt)
	return a
}

// Fail tells the middleware that the handler failed with err, whatever it has written: for example,
// that the source of its stream broke. Call it with the handler's context, before the handler returns.
//
// Nothing is saved or committed, and the key is treated as after an error in [idem.Do]. An error
// response reaches the caller. Any other becomes 503, or is broken off if part of it has left. If
// nothing was written, an [Exchange] leaves answering to its adapter.
//
// Fail has no effect if err is nil, or on a request that the middleware passed through.
func Fail(ctx context.Context, err error) {
	if a := attemptOf(ctx); a != nil && err != nil {
		a.failure = err
	}
}

// claim returns nothing if the handler is to run. Otherwise it returns the saved response, a
// problem, or both if the response was too large to keep. The deadline may be zero.
func (a *attempt) claim(deadline time.Time) (*response.Response, *Problem) {
	if outer := attemptOf(a.caller); a.repeats(outer) {
		outer.nested = true // so that the outer middleware does not save this refusal
		return nil, misconfigured(errNested)
	}
	ctx, stopWatching := a.outliveCaller(deadline)
	a.request.Reader = responseReader{}
	held, saved, err := a.guard.engine.Claim(ctx, a.request)
	if stayed := stopWatching(); held != nil && stayed {
		a.held, a.ctx = held, context.WithValue(held.Context(), attemptKey{}, a)
		return nil, nil
	}

	defer a.cancel()
	if held != nil {
		_, err = held.Finish(engine.Ending{How: engine.HadNoEffect, Err: a.caller.Err()})
	} else if errors.Is(err, engine.ErrMismatch) {
		saved, err = a.findRedirect(ctx)
	}
	if err != nil {
		return nil, problemOf(err)
	}
	return decodeSaved(saved.Value)
}

// repeats reports whether a is outer's own request, on its way through a second middleware.
func (a *attempt) repeats(outer *attempt) bool {
	return outer != nil && a.keyed() && a.guard.engine == outer.guard.engine && a.target == outer.target &&
		a.request.Key == outer.request.Key && a.request.Scope == outer.request.Scope
}

// outliveCaller returns the context for the claim and the handler, and sets a.cancel. A caller with
// a key can end that context only while it waits for another request: until stopWatching returns true.
func (a *attempt) outliveCaller(deadline time.Time) (ctx context.Context, stopWatching func() bool) {
	ctx, a.cancel, stopWatching = a.caller, func() {}, func() bool { return true }
	if !a.keyed() {
		return ctx, stopWatching
	}
	ctx = context.WithoutCancel(ctx)
	if !deadline.IsZero() {
		ctx, a.cancel = context.WithDeadline(ctx, deadline)
	} else if a.request.Wait > 0 {
		ctx, a.cancel = context.WithCancel(ctx)
	}
	if a.request.Wait > 0 {
		stopWatching = context.AfterFunc(a.caller, a.cancel)
	}
	return ctx, stopWatching
}

// A responseReader tells the hooks whether a saved response can be decoded.
type responseReader struct{}

func (responseReader) Read(stored []byte) error {
	if _, err := response.Decode(stored); err != nil {
		return fmt.Errorf("%w: %w", engine.ErrUnreadable, err)
	}
	return nil
}

func decodeSaved(stored []byte) (*response.Response, *Problem) {
	resp, err := response.Decode(stored)
	resp.Header, resp.Trailer = replayable(resp.Header), replayable(resp.Trailer) // earlier releases stored more
	switch {
	case err != nil:
		return nil, problemOf(fmt.Errorf("%w: %w", engine.ErrUnreadable, err))
	case resp.TooLarge:
		return &resp, final(http.StatusGone, CodeResponseTooLarge, nil,
			fmt.Sprintf("This request was done already and answered with status %d, but the response was too large to keep. Do not repeat it under a new key.", resp.Status))
	default:
		return &resp, nil
	}
}

// interruption returns why the handler may have been unable to answer, if there is a reason.
func (a *attempt) interruption() error { return cmp.Or(a.failure, context.Cause(a.ctx)) }

// finish ends the attempt with the handler's response, whose status is zero if there is none. It
// returns nil if the caller may have that response, or the error given to Fail.
func (a *attempt) finish(resp *response.Response) *Problem {
	a.finished = true
	defer a.cancel()

	end := a.verdict(resp)
	end.Status = resp.Status
	_, err := a.held.Finish(end)
	if end.How == engine.Withdrawn {
		err = a.keepRedirect(resp)
	}
	switch {
	case err == nil, errors.Is(err, errAnswered), resp.Status == 0 && a.failure != nil && !a.answersFail:
		return nil
	case resp.Status != 0 && journal.AdmitsFailure(resp.Status) && end.How != engine.Succeeded: // a step has failed, and the response says no less
		return nil
	case !a.keyed() && errors.Is(err, engine.ErrUnavailable) && !errors.Is(err, engine.ErrNotCommitted):
		return final(http.StatusConflict, CodeInDoubt, err,
			"The request may have taken effect, and without an idempotency key a retry could repeat it. Check before you send it again.")
	default:
		return problemOf(err)
	}
}

// encodeReplayable returns the stored form of resp. It makes resp's body share that memory, so
// that the body is held once.
func encodeReplayable(resp *response.Response) []byte {
	kept := *resp
	kept.Header, kept.Trailer = replayable(resp.Header), replayable(resp.Trailer)
	if resp.TooLarge {
		kept.Body = nil
		return response.Encode(kept)
	}
	stored := response.Encode(kept)
	resp.Body = stored[len(stored)-len(resp.Body):]
	return stored
}

func (a *attempt) close(panicked any) {
	if !a.finished {
		a.finished = true
		end := engine.Ending{How: engine.Crashed, Err: cmp.Or(a.failure, errUnfinished)}
		if panicked != nil {
			end = engine.Crash(panicked)
		}
		_, _ = a.held.Finish(end) // it returns the cause that it was given
		a.cancel()
	}
	if panicked != nil {
		panic(panicked)
	}
}

package idemhttp

import (
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"
	"strings"
	"time"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/journal"
)

var errOperationWrapped = errors.New("idemhttp: an operation has a key of its own, and the middleware wraps its route too: take the route out of the middleware")

// OperationConfig configures [NewOperation]. Only Scope is required.
type OperationConfig[In, Out any] struct {
	// Scope is as [Config.Scope]. It guards the status address too.
	Scope func(*http.Request) (string, error)

	// Prepare checks the input that was decoded from the body, and adds what the body must not
	// decide, such as who is acting. It must do the same on a retry. With it, the body may be empty.
	// An error refuses the request with 400, unless it is a *[Problem].
	Prepare func(r *http.Request, in *In) error

	// Respond writes the result, for the POST and for the status address. Default: 200 and JSON.
	Respond func(w http.ResponseWriter, r *http.Request, result Out)

	// RespondAfter is how long a POST waits for the result before it gets 202. Default: it waits to
	// the end, unless it has Prefer: respond-async.
	RespondAfter time.Duration

	// StatusPath is the path at which callers reach this handler with GET. Default: that of the POST.
	StatusPath string

	// These are as in [Config]. ErrorHandler also gets an [idem.FinalError], as the Err of a 422.
	Header          string
	MaxRequestBytes int64
	ErrorHandler    func(http.ResponseWriter, *http.Request, *Problem)
}

// NewOperation returns a handler for an operation that is registered with c. Route POST and GET to
// it, after authentication and outside the middleware from [New].
//
// A POST needs a key, and has the input as JSON. It gets the result, or 202 with a Location at which
// the same caller can GET the state and then the result. While the work is in an [idem.Await],
// both get 202 with its notice. Nothing that the caller does stops the work.
func NewOperation[In, Out any](c *idem.Client, op *idem.Operation[In, Out], cfg OperationConfig[In, Out]) (http.Handler, error) {
	guard, err := NewGuard(c, Config{
		Scope: cfg.Scope, Required: true, Header: cfg.Header, MaxRequestBytes: cfg.MaxRequestBytes, ErrorHandler: cfg.ErrorHandler,
	})
	switch {
	case err != nil:
		return nil, err
	case op == nil:
		return nil, errors.New("idemhttp: the operation is nil: make one with idem.Register")
	case cfg.RespondAfter != 0 && cfg.RespondAfter < time.Millisecond:
		return nil, fmt.Errorf("idemhttp: OperationConfig.RespondAfter is %v: it must be at least 1ms, or zero", cfg.RespondAfter)
	case cfg.StatusPath != "" && (cfg.StatusPath[0] != '/' || strings.ContainsAny(cfg.StatusPath, "?#{")):
		return nil, fmt.Errorf("idemhttp: OperationConfig.StatusPath is %q: it must be a plain path, such as /orders/status", cfg.StatusPath)
	}
	return &operationHandler[In, Out]{cfg: cfg, guard: guard, op: op}, nil
}

type operationHandler[In, Out any] struct {
	cfg   OperationConfig[In, Out]
	guard *Guard
	op    *idem.Operation[In, Out]
}

func (h *operationHandler[In, Out]) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store") // the answer is one caller's, and changes
	var problem *Problem
	switch r.Method {
	case http.MethodPost:
		r = new(*r)
		problem = h.post(w, r)
	case http.MethodGet, http.MethodHead:
		problem = h.get(w, r)
	default:
		w.Header().Set("Allow", "GET, HEAD, POST")
		problem = final(http.StatusMethodNotAllowed, CodeRequestInvalid, nil, "Start this operation with POST, and ask about it with GET.")
	}
	if problem != nil {
		h.guard.refuse(w, r, problem)
	}
}

func (h *operationHandler[In, Out]) post(w http.ResponseWriter, r *http.Request) *Problem {
	request, problem := h.guard.newRequest(r.Method, h.guard.Keys(r.Header.Values), func() (string, error) { return h.cfg.Scope(r) })
	if problem != nil {
		return problem
	}
	if outer := attemptOf(r.Context()); outer != nil && outer.target == r.RequestURI {
		outer.nested = true // so that the middleware does not save this refusal
		return misconfigured(errOperationWrapped)
	}
	in, problem := h.input(w, r)
	if problem != nil {
		return problem
	}

	ref := idem.Ref{Scope: request.Scope, Key: request.Key}
	patience, mayAccept := patienceOf(r, h.cfg.RespondAfter)
	if ended := h.runAside(r, ref, in, patience, mayAccept); ended != nil {
		var timeUp <-chan time.Time
		if mayAccept {
			timeUp = time.After(patience)
		}
		select {
		case done := <-ended:
			return h.answer(w, r, ref, done, mayAccept)
		case <-r.Context().Done():
			return problemOf(r.Context().Err())
		case <-timeUp:
		}
	}
	// If the work is under way already, this only confirms that its claim is stored, with this input.
	if err := h.op.Start(r.Context(), ref, in); err != nil {
		return problemOf(err)
	}
	if status, err := h.op.Status(r.Context(), ref); err == nil && status.Awaiting != nil {
		return h.report(w, r, ref, status, 0)
	}
	h.accept(w, r, ref, "accepted", nil, 0)
	return nil
}

type outcome[Out any] struct {
	idem.Result[Out]
	err error
}

// runAside runs the operation in a goroutine, and logs its failure, since the request may be over by
// then. It returns nil, and runs nothing, if the caller is to get 202 at once.
//
// If the background has no room and the caller takes no 202, the work runs on the request's context.
// A hang-up then ends the attempt, and recovery finishes the operation.
func (h *operationHandler[In, Out]) runAside(r *http.Request, ref idem.Ref, in In, patience time.Duration, mayAccept bool) <-chan outcome[Out] {
	if mayAccept && patience <= 0 {
		return nil
	}
	ctx, leave, detached := h.guard.engine.Detach(r.Context(), int(r.ContentLength))
	if mayAccept && !detached {
		return nil
	}
	ended := make(chan outcome[Out], 1)
	go func() {
		defer leave()
		done := outcome[Out]{Result: idem.Result[Out]{Attempt: 1}, err: errUnfinished}
		defer func() {
			if panicked := recover(); panicked != nil {
				done.err = fmt.Errorf("panic: %v\n%s", panicked, debug.Stack())
			}
			if done.failed() && done.Attempt > 0 && !errors.Is(done.err, journal.ErrAwaiting) {
				h.guard.engine.Config().Logger.WarnContext(ctx, "pgidem: an operation's attempt failed",
					"scope", ref.Scope, "key", ref.Key, "error", done.err)
			}
			ended <- done
		}()
		done.Result, done.err = h.op.Do(ctx, ref, in)
	}()
	return ended
}

func (o outcome[Out]) final() *idem.FinalError {
	declined, _ := errors.AsType[*idem.FinalError](o.err)
	return declined
}

func (o outcome[Out]) failed() bool { return o.err != nil && o.final() == nil }

func (h *operationHandler[In, Out]) answer(w http.ResponseWriter, r *http.Request, ref idem.Ref, done outcome[Out], mayAccept bool) *Problem {
	if !done.failed() {
		if done.Replayed {
			w.Header().Set(ReplayedHeader, "true")
		}
		return h.result(w, r, done.Value, done.final())
	}
	if mayAccept && (done.Attempt > 0 || errors.Is(done.err, idem.ErrInProgress)) || errors.Is(done.err, journal.ErrAwaiting) {
		if status, err := h.op.Status(r.Context(), ref); err == nil {
			return h.report(w, r, ref, status, engine.WaitOf(done.err))
		}
	}
	problem := problemOf(done.err)
	if problem.Code == CodeIncomplete {
		problem.Detail = "The operation has not finished, and may still do so. Retry with the same idempotency key to learn how it ends."
	}
	return problem
}

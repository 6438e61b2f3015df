package idemhttp

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/response"
)

// A Call is a request in a protocol such as gRPC, where a handler returns its whole response. It is
// stored as a POST. Its functions take the place of the [Config]'s, and are called in this order
// if it has a key.
type Call struct {
	Path string   // what is called, such as "/package.Service/Method"
	Keys []string // from [Guard.Keys]

	Scope       func() (string, error)
	Fingerprint func() ([]byte, error)
	Labels      func() map[string]string // may be nil
}

// A Response is the answer to a [Call]. Its status decides whether it is saved.
type Response struct {
	Status          int
	Header, Trailer http.Header
	Body            []byte
}

// A CallAttempt is a call whose handler may run. Defer Close, give the handler Context, and then
// call Finish.
type CallAttempt struct{ attempt attempt }

// ClaimCall asks for the key of call. It returns exactly one of an attempt, the response to replay,
// and a refusal. It logs the cause of a 5xx, and leaves answering to the adapter.
//
// The deadline of ctx is taken for the caller's timeout, which is the usual reason for a retry. So
// like a hang-up, it does not end the handler of a call with a key.
func (g *Guard) ClaimCall(ctx context.Context, call Call) (_ *CallAttempt, _ *Response, problem *Problem) {
	c := &CallAttempt{attempt{guard: g, target: call.Path, caller: ctx}}
	defer func() { c.log(problem) }()
	if problem = c.identify(call); problem != nil {
		return nil, nil, problem
	}
	switch saved, problem := c.attempt.claim(time.Time{}); {
	case problem != nil:
		return nil, nil, problem
	case saved != nil:
		return nil, &Response{Status: saved.Status, Header: saved.Header, Trailer: saved.Trailer, Body: saved.Body}, nil
	default:
		return c, nil, nil
	}
}

func (c *CallAttempt) identify(call Call) (problem *Problem) {
	request := &c.attempt.request
	*request, problem = c.attempt.guard.newRequest(http.MethodPost, call.Keys, call.Scope)
	request.Operation = http.MethodPost + " " + call.Path
	if problem != nil || request.Mode == engine.Unrecorded {
		return problem
	}
	chosen, err := call.Fingerprint()
	if err != nil {
		return malformed(err)
	}
	request.Fingerprint = fingerprintOf(http.MethodPost, call.Path, url.URL{Path: call.Path}, chosen)
	if call.Labels != nil {
		request.Labels = call.Labels()
	}
	return nil
}

// Context returns the handler's context.
func (c *CallAttempt) Context() context.Context { return c.attempt.ctx }

// Finish saves resp or releases the key. Call it once, with the zero Response if the handler was
// interrupted and has none. It returns nil if the caller may have resp, or else what to send instead.
// After [Fail] and no response it returns nil, and the adapter sends that error.
func (c *CallAttempt) Finish(resp Response) *Problem {
	tooLarge := int64(len(resp.Body)) > c.attempt.guard.cfg.MaxResponseBytes
	problem := c.attempt.finish(&response.Response{
		Status: resp.Status, Header: resp.Header, Trailer: resp.Trailer, Body: resp.Body, TooLarge: tooLarge,
	})
	if problem != nil && tooLarge { // over HTTP it would have been broken off
		problem = incomplete(problem.Err)
	}
	c.log(problem)
	return problem
}

// Close is as [Exchange.Close].
func (c *CallAttempt) Close(panicked any) { c.attempt.close(panicked) }

func (c *CallAttempt) log(problem *Problem) {
	c.attempt.guard.logIfServerFault(c.attempt.caller, c.attempt.request.Operation, problem)
}

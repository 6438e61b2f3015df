// Package idemhttp makes net/http handlers safe to retry. The middleware from [New] runs a handler
// once for each Idempotency-Key, saves its response, and replays that to every retry. [Transport]
// is the caller's half, and [Guard] is for adapters.
//
// Inside a wrapped handler, the request's context works with [idem.DownstreamKey], [idem.Step],
// [idem.StepTx] and [idem.WithTx], whether or not the request has a key.
package idemhttp

import (
	"net/http"

	"github.com/pgidem/pgidem/idem"
)

// ReplayedHeader is "true" on a replay of the response to an earlier request.
const ReplayedHeader = "Idempotent-Replayed"

// New returns the middleware. Put it after authentication, recovery and timeouts.
//
// A 5xx or 499 never commits what the handler wrote in [idem.WithTx]. It releases the key, so that a
// retry runs, if the handler called a step, WithTx or DownstreamKey, or is [Config.Resumable]. 401, 403,
// 408, 425, 429 and 503 always do. Every other response is saved, because the work may have happened.
// [Config.AtMostOnce] has stricter rules. A 307 or 308 from a handler that has begun nothing leaves
// the key unused, for the request that follows the redirect.
//
// A client that hangs up does not cancel the handler, whose response its retry will get. Deadlines
// still apply. The response leaves after it is saved, unless the handler flushes. A response that a
// deadline cuts short is treated as after [Fail].
func New(c *idem.Client, cfg Config) (func(http.Handler) http.Handler, error) {
	g, err := NewGuard(c, cfg)
	if err != nil {
		return nil, err
	}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !g.Covers(r.Method) {
				next.ServeHTTP(w, r)
			} else if x := g.claim(w, r, next); x != nil {
				x.attempt.answersFail = true
				defer func() { x.Close(recover()) }()
				next.ServeHTTP(x.Writer(), x.Request())
				if x.Finish() != nil {
					panic(http.ErrAbortHandler)
				}
			}
		})
	}, nil
}

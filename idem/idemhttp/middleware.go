// Package idemhttp makes net/http handlers safe to retry. The middleware from [New] runs a handler
// once for each Idempotency-Key, saves its response, and replays that to every retry. [Transport]
// is the caller's half.
//
// Inside a wrapped handler, the request's context works with [idem.DownstreamKey], [idem.Step],
// [idem.StepTx] and [idem.WithTx], whether or not the request has a key.
package idemhttp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/response"
)

// ReplayedHeader is "true" on a response that an earlier request earned.
const ReplayedHeader = "Idempotent-Replayed"

// New returns the middleware. Put it after authentication, recovery and timeouts.
//
// Every response is saved, 500 included, because the work may have happened. These release the key
// instead, so that a retry runs: 401, 403 and 429; and, unless [Config.AtMostOnce] is set, 408, 425,
// 503, and any 5xx from a handler that is [Config.Resumable].
//
// A client that hangs up does not cancel the handler, whose response its retry will get. Deadlines
// still apply. The response leaves after it is saved, unless the handler flushes.
func New(c *idem.Client, cfg Config) (func(http.Handler) http.Handler, error) {
	if c == nil {
		return nil, errors.New("idemhttp: the client is nil: make one with idem.New")
	}
	cfg = cfg.withDefaults()
	if err := cfg.check(); err != nil {
		return nil, err
	}
	return func(next http.Handler) http.Handler {
		return &middleware{Config: cfg, engine: engine.Of(c), next: next}
	}, nil
}

type middleware struct {
	Config
	engine *engine.Engine
	next   http.Handler
}

func (m *middleware) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case !slices.Contains(m.Methods, r.Method):
		m.next.ServeHTTP(w, r)
	case len(r.Header[m.Header]) > 0:
		m.serveKeyed(w, r)
	case m.Required:
		m.refuse(w, r, final(http.StatusBadRequest, CodeKeyMissing, nil,
			fmt.Sprintf("This request needs the %s header. Send a new random value, such as a UUID, and the same one on every retry.", m.Header)))
	default:
		m.serveUnkeyed(w, r)
	}
}

func (m *middleware) serveKeyed(w http.ResponseWriter, original *http.Request) {
	r := new(*original)
	request, problem := m.identify(w, r)
	if problem != nil {
		m.refuse(w, r, problem)
		return
	}
	x := m.newExchange(w, r, request)
	if outer := exchangeOf(r.Context()); x.repeats(outer) {
		outer.nested = true // or it would save the 409 that it causes
		m.refuse(w, r, misconfigured(errNested))
		return
	}

	ctx, cancel := x.outliveClient(r.Context())
	defer cancel()
	result, err := m.engine.Run(ctx, request, x.work)
	if result.Replayed {
		m.replay(w, r, result.Value)
		return
	}
	x.answer(err)
}

func (m *middleware) serveUnkeyed(w http.ResponseWriter, r *http.Request) {
	x := m.newExchange(w, r, engine.Request{Namespace: engine.HTTP, AtMostOnce: m.AtMostOnce, Unrecorded: true})
	_, err := m.engine.Run(r.Context(), x.request, x.work)
	x.answer(err)
}

func (m *middleware) replay(w http.ResponseWriter, r *http.Request, stored []byte) {
	resp, err := response.Decode(stored)
	if err != nil {
		m.refuse(w, r, problemOf(fmt.Errorf("%w: %w", engine.ErrUnreadable, err)))
		return
	}
	w.Header().Set(ReplayedHeader, "true")
	if resp.TooLarge {
		if location := resp.Header.Get("Location"); location != "" {
			w.Header().Set("Location", location)
		}
		m.refuse(w, r, final(http.StatusGone, CodeResponseTooLarge, nil,
			fmt.Sprintf("This request was done already and answered with status %d, but the response was too large to keep. Do not repeat it under a new key.", resp.Status)))
		return
	}

	if resp.Status >= http.StatusBadRequest {
		if resp.Header == nil {
			resp.Header = make(http.Header)
		}
		forbidRetry(resp.Header)
	}
	plain := gunzipFor(r, &resp)
	sendHead(w, &resp)
	if plain != nil {
		_, _ = io.Copy(w, plain) // as much as the first caller could read
	} else {
		sendBody(w, resp.Body)
	}
	sendTrailer(w, resp.Trailer)
}

func (m *middleware) refuse(w http.ResponseWriter, r *http.Request, p *Problem) {
	if m.ErrorHandler != nil {
		p.advise(w.Header())
		m.ErrorHandler(w, r, p)
		return
	}
	if p.Status >= http.StatusInternalServerError && !errors.Is(r.Context().Err(), context.Canceled) {
		m.engine.Config().Logger.ErrorContext(r.Context(), "pgidem: could not serve a request",
			"operation", operation(r), "code", string(p.Code), "error", p.Err)
	}
	p.ServeHTTP(w, r)
}

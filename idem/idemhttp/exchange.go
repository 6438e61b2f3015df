package idemhttp

import (
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/pgidem/pgidem/internal/response"
)

var errStalled = errors.New("idemhttp: the client stopped reading the response")

// An Exchange is a request whose handler may run. Defer Close, give the handler Writer and Request,
// and then call Finish.
type Exchange struct {
	attempt attempt
	rec     recorder
	given   http.Request  // with its body in memory, if it has a key
	handed  *http.Request // to the handler
}

// Claim asks for the key of r. If the handler must not run, Claim answers with a replay or a
// refusal, and returns nil.
func (g *Guard) Claim(w http.ResponseWriter, r *http.Request) *Exchange { return g.claim(w, r, nil) }

// claim takes the handler too, if the caller has it, since it may be a router that knows r's route.
func (g *Guard) claim(w http.ResponseWriter, r *http.Request, next http.Handler) *Exchange {
	x := &Exchange{given: *r}
	r = &x.given
	request, problem := g.identify(w, r, next)
	var saved *response.Response
	if problem == nil {
		x.attempt = attempt{guard: g, request: request, target: r.RequestURI, caller: r.Context()}
		deadline, _ := r.Context().Deadline()
		saved, problem = x.attempt.claim(deadline)
	}
	if x.attempt.held == nil {
		g.answer(w, r, saved, problem)
		return nil
	}

	x.rec = recorder{
		client: w, attempt: x.attempt.held, keyed: x.attempt.keyed(), limit: g.cfg.MaxResponseBytes,
		header: w.Header().Clone(), feed: feed{client: w, patience: g.engine.Config().Lease},
	}
	if x.rec.header == nil {
		x.rec.header = make(http.Header)
	}
	x.handed = r.WithContext(x.attempt.ctx)
	if x.rec.keyed {
		narrowEncodings(x.handed)
	}
	return x
}

// Writer returns the handler's ResponseWriter. It holds the response back until Finish, unless the
// handler flushes or passes [Config.MaxResponseBytes].
func (x *Exchange) Writer() http.ResponseWriter { return &x.rec }

// Request returns the handler's request, whose context belongs to the attempt.
func (x *Exchange) Request() *http.Request { return x.handed }

// Finish saves the response or releases the key, and answers the client. Call it once, and after
// [Fail] if that applies. An error means that the client has part of a response which it must not
// take for whole: break the connection.
func (x *Exchange) Finish() error {
	a, rec := &x.attempt, &x.rec
	if rec.resp.Status == 0 && a.interruption() == nil {
		rec.WriteHeader(http.StatusOK) // as net/http does for a silent handler
	}
	if a.failure == nil && x.given.Method != http.MethodHead {
		a.failure = rec.cutShort()
	}
	rec.resp.Trailer = trailerOf(rec.header)
	if rec.keyed {
		x.given.Body, x.handed.Body = http.NoBody, http.NoBody // saving may take long, and needs the memory
	}

	switch problem := a.finish(&rec.resp); {
	case !rec.feed.wait():
		return errStalled
	case problem == nil && rec.resp.Status == 0:
		// After Fail, the adapter answers.
	case problem == nil:
		rec.deliver()
	case rec.streaming:
		return fmt.Errorf("idemhttp: the response does not count: %w", problem)
	default:
		a.guard.refuse(rec.client, &x.given, problem)
	}
	return nil
}

// Close leaves the key as a crash does, unless Finish was called. It takes what recover gave, and
// panics on with that unless it is nil:
//
//	defer func() { x.Close(recover()) }()
func (x *Exchange) Close(panicked any) {
	// The server removes the files of an upload only if they were parsed into its own request.
	if form := x.handed.MultipartForm; form != nil && form != x.given.MultipartForm {
		_ = form.RemoveAll()
	}
	defer x.rec.feed.wait()
	x.attempt.close(panicked)
}

// answer serves a request whose handler does not run.
func (g *Guard) answer(w http.ResponseWriter, r *http.Request, saved *response.Response, problem *Problem) {
	if saved != nil {
		w.Header().Set(ReplayedHeader, "true")
	}
	if problem == nil {
		replay(w, r, saved)
		return
	}
	if saved != nil && saved.Header.Get("Location") != "" {
		w.Header().Set("Location", saved.Header.Get("Location"))
	}
	g.refuse(w, r, problem)
}

func replay(w http.ResponseWriter, r *http.Request, resp *response.Response) {
	if resp.Status >= http.StatusBadRequest {
		if resp.Header == nil {
			resp.Header = make(http.Header)
		}
		forbidRetry(resp.Header)
	}
	plain := gunzipFor(r, resp)
	sendHead(w, resp)
	if plain != nil {
		_, _ = io.Copy(w, plain) // as much as the first caller could read
	} else {
		sendBody(w, resp.Body)
	}
	sendTrailer(w, resp.Trailer)
}

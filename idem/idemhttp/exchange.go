package idemhttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/pgidem/pgidem/internal/engine"
)

// An exchange is one request's way through its handler. It travels in the handler's context.
type exchange struct {
	*middleware
	r       *http.Request
	request engine.Request
	rec     recorder

	stopWatching func() bool // for the client to leave; nil if nothing watches

	failure error // from Fail
	nested  bool  // an inner copy of the middleware refused to run the handler
	ran     bool
	verdict verdict
}

type exchangeKey struct{}

func exchangeOf(ctx context.Context) *exchange {
	x, _ := ctx.Value(exchangeKey{}).(*exchange)
	return x
}

// Fail is for adapters. It tells the middleware that the handler failed with err and wrote
// nothing, which would otherwise be saved as an empty 200. Call it with the handler's context,
// before the handler returns.
//
// The key is then treated as after an error in [idem.Do], and the middleware writes nothing:
// answering is left to the adapter. Fail has no effect if the handler has written a response, if
// err is nil, or on a request that the middleware passed through.
func Fail(ctx context.Context, err error) {
	if x := exchangeOf(ctx); x != nil && err != nil {
		x.failure = err
	}
}

func (m *middleware) newExchange(w http.ResponseWriter, r *http.Request, request engine.Request) *exchange {
	return &exchange{
		middleware: m, r: r, request: request,
		rec: recorder{client: w, keyed: !request.Unrecorded, limit: m.MaxResponseBytes},
	}
}

// repeats reports whether x is outer's own request, on its way through a second middleware.
func (x *exchange) repeats(outer *exchange) bool {
	return outer != nil && x.engine == outer.engine && x.r.RequestURI == outer.r.RequestURI &&
		x.request.Key == outer.request.Key && x.request.Scope == outer.request.Scope
}

// outliveClient returns a context with the values and the deadline of the request's. The client
// can end it only while it waits for another request.
func (x *exchange) outliveClient(client context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithoutCancel(client), func() {}
	if deadline, ok := client.Deadline(); ok {
		ctx, cancel = context.WithDeadline(ctx, deadline)
	} else if x.Wait > 0 {
		ctx, cancel = context.WithCancel(ctx)
	}
	if x.Wait == 0 {
		return ctx, cancel
	}
	x.stopWatching = context.AfterFunc(client, cancel)
	return ctx, func() {
		x.stopWatching()
		cancel()
	}
}

// work runs the handler, and returns its response or the reason not to save one.
func (x *exchange) work(ctx context.Context) engine.Ending {
	if x.stopWatching != nil && !x.stopWatching() {
		return engine.Ending{How: engine.HadNoEffect, Err: x.r.Context().Err()}
	}
	rec := &x.rec
	rec.attempt = engine.Current(ctx)
	if rec.header = rec.client.Header().Clone(); rec.header == nil {
		rec.header = make(http.Header)
	}
	r := x.r.WithContext(context.WithValue(ctx, exchangeKey{}, x))
	if rec.keyed {
		narrowEncodings(r)
	}
	defer func() {
		// The server removes the files of an upload only if they were parsed into its own request.
		if r.MultipartForm != nil && r.MultipartForm != x.r.MultipartForm {
			_ = r.MultipartForm.RemoveAll()
		}
	}()
	x.next.ServeHTTP(rec, r)

	interruption := cmp.Or(x.failure, context.Cause(ctx))
	x.ran, x.verdict = true, ending{
		status:      rec.resp.Status,
		interrupted: interruption != nil,
		atMostOnce:  rec.attempt.AtMostOnce(),
		resumable:   x.Resumable || rec.attempt.StepStarted(),
	}.verdict()
	if x.nested {
		x.verdict = release
	}
	if x.verdict == fail {
		return engine.Failure(fmt.Errorf("the handler gave no response: %w", interruption))
	}

	rec.finish()
	switch {
	case x.verdict == release:
		return engine.Ending{How: engine.HadNoEffect, Err: fmt.Errorf("the handler answered with status %d", rec.resp.Status)}
	case rec.keyed:
		return engine.Success(rec.stored())
	default:
		return engine.Success(nil)
	}
}

// answer ends a request that is not a replay. err is the engine's.
func (x *exchange) answer(err error) {
	switch {
	case err == nil, x.verdict == release:
		x.rec.deliver()
	case x.verdict == fail && x.failure != nil:
		// The adapter answers.
	case x.rec.streaming:
		// The client must not take this for the key's response, and only a broken one tells it so.
		panic(http.ErrAbortHandler)
	case x.ran && !x.rec.keyed && errors.Is(err, engine.ErrUnavailable) && !errors.Is(err, engine.ErrNotCommitted):
		x.refuse(x.rec.client, x.r, final(http.StatusConflict, CodeInDoubt, err,
			"The request may have taken effect, and without an idempotency key a retry could repeat it. Check before you send it again."))
	default:
		x.refuse(x.rec.client, x.r, problemOf(err))
	}
}

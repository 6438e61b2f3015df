package idemfiber

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"runtime"
	"time"

	"github.com/gofiber/fiber/v3"
	"github.com/valyala/fasthttp"

	"github.com/pgidem/pgidem/idem/idemhttp"
)

var errBrokenOff = errors.New("idemfiber: the response was broken off")

// A call is one request's way through the middleware.
//
// fiber reads a streamed body after its handlers have returned, and the middleware can return only
// once it has seen that body. So the middleware runs as a coroutine, which pauses for fiber's
// handlers and again if a stream begins. Only one side runs at a time.
type call struct {
	c       fiber.Ctx
	request *http.Request // as the middleware got it
	outer   http.Header   // the response's header, as outer middleware left it
	reply   reply

	pause  func(struct{}) bool
	resume func() (struct{}, bool)
	stop   func()

	// What the middleware gives its handler.
	w http.ResponseWriter
	r *http.Request

	// How fiber's handlers ended.
	err      error // one that is left for fiber to render
	panicked any
	stream   *fasthttp.Response // holds a body that is yet to be read
}

type callKey struct{}

func callOf(r *http.Request) *call {
	call, _ := r.Context().Value(callKey{}).(*call)
	return call
}

func serve(c fiber.Ctx, protected http.Handler) error {
	call := &call{c: c, outer: headerOf(c.Response())}
	call.reply.header = call.outer.Clone()
	call.request = newRequest(context.WithValue(c.Context(), callKey{}, call), c)
	call.resume, call.stop = iter.Pull(func(pause func(struct{}) bool) {
		defer call.catchAbort()
		call.pause = pause
		protected.ServeHTTP(&call.reply, call.request)
	})

	_, paused := call.resume()
	if paused && call.r == call.request { // passed through
		call.resume()
		return c.Next()
	}
	if paused {
		call.next()
		_, paused = call.resume()
	}
	switch {
	case call.err != nil:
		return call.err
	case paused:
		call.streamRest()
	default:
		call.reply.send(c.Response(), call.outer)
	}
	return nil
}

// handle is the middleware's handler.
func (call *call) handle(w http.ResponseWriter, r *http.Request) {
	call.w, call.r = w, r
	if !call.pause(struct{}{}) {
		if call.panicked != nil {
			panic(call.panicked)
		}
		runtime.Goexit()
	}
	if call.stream != nil {
		call.copyStream()
	}
}

// next runs the rest of fiber's chain, and moves its response to the middleware.
func (call *call) next() {
	c, ctx := call.c, call.r.Context()
	leave := enter(c, call.request, call.r)
	returned := false
	defer func() {
		if !returned {
			call.panicked = recover()
			leave()
			resetResponse(c.Response(), call.outer)
			call.stop() // ends the attempt, and panics again here, where the stack still shows why
		}
	}()

	err := c.Next()
	switch {
	case c.IsAbandoned() && !ended(call.request.Context()):
		// A timeout further in has answered, and its handler is still using c.
		call.err, returned = cmp.Or(err, error(fiber.ErrServiceUnavailable)), true
		idemhttp.Fail(ctx, call.err)
		return
	case err == nil:
		call.record()
	case errors.Is(err, ctx.Err()): // outer middleware words its own timeout
		call.err = err
		idemhttp.Fail(ctx, err)
	default:
		if c.App().ErrorHandler(c, err) != nil {
			_ = c.SendStatus(http.StatusInternalServerError) // as fiber does; it cannot fail
		}
		call.record()
	}
	returned = true
	leave()
	resetResponse(c.Response(), call.outer)
}

// ended asks the clock too, because a context hears of its parent's deadline a moment late.
func ended(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ctx.Err() != nil || ok && !time.Now().Before(deadline)
}

// record gives the middleware what the handlers have left in fiber's response.
func (call *call) record() {
	response, header := call.c.Response(), call.w.Header()
	clear(header)
	copyHeader(header, response)
	switch status := response.StatusCode(); {
	case response.IsBodyStream():
		call.stream = takeStream(response)
	case status != http.StatusOK || len(response.Body()) > 0: // or else nothing was written
		call.w.WriteHeader(status)
		_, _ = call.w.Write(response.Body()) // it fails only for a status that has no body
	}
}

func (call *call) copyStream() {
	call.reply.beforeStreaming = func() { call.pause(struct{}{}) }
	call.w.WriteHeader(call.stream.StatusCode())
	var to io.Writer = call.w
	if call.stream.Header.ContentLength() < 0 {
		to = flushing{call.w}
	}
	err := call.stream.BodyWriteTo(to)
	call.reply.beforeStreaming = nil
	if err != nil && !errors.Is(err, http.ErrBodyNotAllowed) {
		panic(http.ErrAbortHandler) // half a body must not be saved
	}
}

// streamRest lets the middleware go on while fiber sends what it writes. It does not touch c again.
func (call *call) streamRest() {
	body, pipe := io.Pipe()
	call.reply.sendStream(call.c.Response(), call.outer, body, pipe)
	go func() {
		defer func() {
			if panicked := recover(); panicked != nil { // fasthttp too survives a panic in a body's reader
				call.err = fmt.Errorf("%w: %v", errBrokenOff, panicked)
			}
			pipe.CloseWithError(call.err)
		}()
		call.resume()
	}()
}

// catchAbort stands in for net/http's server, which knows this panic. fasthttp would crash.
func (call *call) catchAbort() {
	if call.panicked != nil {
		return
	}
	switch panicked := recover(); panicked {
	case nil:
	case http.ErrAbortHandler:
		call.err = errBrokenOff
	default:
		panic(panicked)
	}
}

type flushing struct{ w http.ResponseWriter }

func (f flushing) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(f.w).Flush()
}

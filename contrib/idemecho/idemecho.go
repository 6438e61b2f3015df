// Package idemecho is package idemhttp's middleware for echo v5. Package idemecho4 is for v4.
//
// In a handler, give c.Request().Context() to [idem.DownstreamKey], [idem.Step] and [idem.WithTx].
package idemecho

import (
	"context"
	"errors"
	"net/http"

	"github.com/labstack/echo/v5"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/idem/idemhttp"
)

// New returns the middleware, which follows the rules of [idemhttp.New]. Put it after
// authentication, recovery and timeouts.
//
// It has echo's HTTPErrorHandler render a handler's error at once, so that the response can be
// saved, and then returns the error for outer middleware to log. So an HTTPErrorHandler of your own
// must do nothing once the response is committed, like the default one.
func New(client *idem.Client, cfg idemhttp.Config) (echo.MiddlewareFunc, error) {
	wrap, err := idemhttp.New(client, cfg)
	if err != nil {
		return nil, err
	}
	protected := wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { callOf(r).next(w, r) }))

	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c *echo.Context) error {
			original := c.Request()
			defer c.SetRequest(original)
			call := &call{c: c, handler: next}
			call.request = original.WithContext(context.WithValue(original.Context(), callKey{}, call))
			call.request.Pattern = c.Path()

			protected.ServeHTTP(c.Response(), call.request)
			return call.err
		}
	}, nil
}

// Scope makes an [idemhttp.Config.Scope] of a function that reads the caller from echo's context.
func Scope(scope func(*echo.Context) (string, error)) func(*http.Request) (string, error) {
	if scope == nil {
		return nil
	}
	return func(r *http.Request) (string, error) { return scope(Context(r)) }
}

// Context returns echo's context inside any function of the [idemhttp.Config] that [New] was given.
// It returns nil for a request that has not come through [New]'s middleware.
func Context(r *http.Request) *echo.Context {
	call := callOf(r)
	if call == nil {
		return nil
	}
	call.c.SetRequest(r) // only this one still has the body
	return call.c
}

// A call is one request's way through the middleware.
type call struct {
	c       *echo.Context
	handler echo.HandlerFunc
	request *http.Request // as the middleware got it
	err     error
}

type callKey struct{}

func callOf(r *http.Request) *call {
	call, _ := r.Context().Value(callKey{}).(*call)
	return call
}

// next runs the rest of echo's chain.
func (call *call) next(w http.ResponseWriter, r *http.Request) {
	c := call.c
	c.SetRequest(r)
	if r == call.request { // passed through
		call.err = call.handler(c)
		return
	}

	defer c.SetResponse(c.Response())
	response := echo.NewResponse(w, c.Logger())
	response.Status = http.StatusOK
	c.SetResponse(response)
	call.err = call.handler(c)

	switch deadline := c.Request().Context().Err(); {
	case response.Committed:
	case call.err == nil && errors.Is(deadline, context.DeadlineExceeded) && r.Context().Err() == nil:
		call.err = deadline // set further in, where idemhttp cannot see it
	case call.err != nil && !errors.Is(call.err, r.Context().Err()): // outer middleware words its own timeout
		c.Echo().HTTPErrorHandler(c, call.err)
	}
	idemhttp.Fail(r.Context(), call.err) // if nothing is written even now
}

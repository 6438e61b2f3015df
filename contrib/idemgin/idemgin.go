// Package idemgin is package idemhttp's middleware for gin.
//
// In a handler, give c.Request.Context() to [idem.DownstreamKey], [idem.Step] and [idem.WithTx].
// The *gin.Context itself serves only if the engine has ContextWithFallback set.
package idemgin

import (
	"context"
	"errors"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/idem/idemhttp"
)

// New returns the middleware, which follows the rules of [idemhttp.New]. Put it after
// authentication, recovery and timeouts, and before middleware that renders c.Errors.
//
// A handler that calls c.Error and gives no status has failed. Nothing is saved, and unless outer
// middleware renders the error the client gets an empty 500. If the handler gives a status too, as
// c.AbortWithError does, its response is final: under a key, outer middleware cannot add to it.
func New(client *idem.Client, cfg idemhttp.Config) (gin.HandlerFunc, error) {
	guard, err := idemhttp.NewGuard(client, cfg)
	if err != nil {
		return nil, err
	}
	return func(c *gin.Context) {
		original := c.Request
		defer func() { c.Request = original }()
		r := enter(c)
		if !guard.Covers(r.Method) {
			c.Next()
			return
		}
		x := guard.Claim(c.Writer, r)
		if x == nil {
			c.Abort()
			return
		}
		defer func() { x.Close(recover()) }()
		earlierErrors := len(c.Errors)
		failure := run(c, x.Writer(), x.Request())
		idemhttp.Fail(x.Request().Context(), failure)

		switch erred := len(c.Errors) > earlierErrors; {
		case x.Finish() != nil:
			panic(http.ErrAbortHandler)
		case failure != nil:
			c.Status(http.StatusInternalServerError) // gin sends it last, so outer middleware may choose another
		case erred && len(guard.Keys(original.Header.Values)) > 0:
			c.Writer.WriteHeaderNow()
			c.Writer = sealedWriter{c.Writer}
		}
	}, nil
}

// Handler serves h, such as the handler from [idemhttp.NewOperation], so that [Scope] and [Context]
// work in its functions.
func Handler(h http.Handler) gin.HandlerFunc {
	return func(c *gin.Context) { h.ServeHTTP(c.Writer, enter(c)) }
}

// Scope makes an [idemhttp.Config.Scope] of a function that reads the caller from gin's context.
func Scope(scope func(*gin.Context) (string, error)) func(*http.Request) (string, error) {
	if scope == nil {
		return nil
	}
	return func(r *http.Request) (string, error) { return scope(Context(r)) }
}

// Context returns gin's context inside any function of the [idemhttp.Config] that [New] was given.
// It returns nil for a request that has not come through [New]'s middleware or [Handler].
func Context(r *http.Request) *gin.Context {
	c, ok := r.Context().Value(contextKey{}).(*gin.Context)
	if ok {
		c.Request = r // only this one still has the body
	}
	return c
}

type contextKey struct{}

// enter gives c a request that names its route, and that leads back to c.
func enter(c *gin.Context) *http.Request {
	c.Request = c.Request.WithContext(context.WithValue(c.Request.Context(), contextKey{}, c))
	c.Request.Pattern = c.FullPath()
	return c.Request
}

// run runs the rest of gin's chain. If that fails without a response, it returns the reason.
func run(c *gin.Context, w http.ResponseWriter, r *http.Request) error {
	outer, earlierErrors := c.Writer, len(c.Errors)
	defer func() { c.Writer = outer }()
	inner := &writer{ResponseWriter: w, outer: outer, request: r}
	c.Writer, c.Request = inner, r
	c.Next()

	erred, deadline := len(c.Errors) > earlierErrors, c.Request.Context().Err()
	timedOut := errors.Is(deadline, context.DeadlineExceeded) && r.Context().Err() == nil // set further in, where idemhttp cannot see it
	switch {
	case inner.status != 0 || inner.Written():
		inner.WriteHeaderNow()
		if timedOut || inner.failedCopy != nil || erred && (inner.flushed || c.IsAborted()) { // gin aborts when it cannot render a body
			w.WriteHeader(http.StatusInternalServerError) // a late 5xx says that the response may be cut short
		}
	case erred:
		return c.Errors.Last()
	case inner.failedCopy != nil:
		return inner.failedCopy
	case timedOut:
		return deadline
	case outer.Status() != http.StatusOK: // gin sets its 404 and 405 before any middleware runs
		inner.WriteHeaderNow()
	}
	return nil
}

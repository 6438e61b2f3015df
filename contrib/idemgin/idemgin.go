// Package idemgin is package idemhttp's middleware for gin.
//
// In a handler, give c.Request.Context() to [idem.DownstreamKey], [idem.Step] and [idem.WithTx].
// The *gin.Context itself serves only if the engine has ContextWithFallback set.
package idemgin

import (
	"cmp"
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
	wrap, err := idemhttp.New(client, cfg)
	if err != nil {
		return nil, err
	}
	protected := wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { callOf(r).next(w, r) }))
	keyHeader := cmp.Or(cfg.Header, "Idempotency-Key")

	return func(c *gin.Context) {
		original := c.Request
		defer func() { c.Request = original }()
		call := &call{c: c}
		call.request = original.WithContext(context.WithValue(original.Context(), callKey{}, call))
		call.request.Pattern = c.FullPath()

		protected.ServeHTTP(c.Writer, call.request)
		switch {
		case !call.ran:
			c.Abort()
		case call.failed:
			c.Status(http.StatusInternalServerError) // gin sends it last, so outer middleware may choose another
		case call.erred && original.Header.Get(keyHeader) != "":
			c.Writer.WriteHeaderNow()
			c.Writer = sealedWriter{c.Writer}
		}
	}, nil
}

// Scope makes an [idemhttp.Config.Scope] of a function that reads the caller from gin's context.
func Scope(scope func(*gin.Context) (string, error)) func(*http.Request) (string, error) {
	if scope == nil {
		return nil
	}
	return func(r *http.Request) (string, error) { return scope(Context(r)) }
}

// Context returns gin's context inside any function of the [idemhttp.Config] that [New] was given.
// It returns nil for a request that has not come through [New]'s middleware.
func Context(r *http.Request) *gin.Context {
	call := callOf(r)
	if call == nil {
		return nil
	}
	call.c.Request = r // only this one still has the body
	return call.c
}

// A call is one request's way through the middleware.
type call struct {
	c       *gin.Context
	request *http.Request // as the middleware got it
	writer  writer
	ran     bool
	erred   bool // the handler added to c.Errors
	failed  bool // it gave no response
}

type callKey struct{}

func callOf(r *http.Request) *call {
	call, _ := r.Context().Value(callKey{}).(*call)
	return call
}

// next runs the rest of gin's chain.
func (call *call) next(w http.ResponseWriter, r *http.Request) {
	c := call.c
	call.ran, c.Request = true, r
	if r == call.request { // passed through
		c.Next()
		return
	}

	outer, earlierErrors := c.Writer, len(c.Errors)
	defer func() { c.Writer = outer }()
	call.writer = writer{ResponseWriter: w, outer: outer, request: r}
	c.Writer = &call.writer
	c.Next()
	call.erred = len(c.Errors) > earlierErrors

	switch deadline := c.Request.Context().Err(); {
	case call.writer.status != 0 || call.writer.Written():
		call.writer.WriteHeaderNow()
	case call.erred:
		call.failed = true
		idemhttp.Fail(r.Context(), c.Errors.Last())
	case errors.Is(deadline, context.DeadlineExceeded) && r.Context().Err() == nil: // set further in, where idemhttp cannot see it
		call.failed = true
		idemhttp.Fail(r.Context(), deadline)
	case outer.Status() != http.StatusOK: // gin sets its 404 and 405 before any middleware runs
		call.writer.WriteHeaderNow()
	}
}

// Package idemfiber is package idemhttp's middleware for fiber v3.
//
// In a handler, give c.Context() to [idem.DownstreamKey], [idem.Step] and [idem.WithTx].
package idemfiber

import (
	"net/http"
	"strings"

	"github.com/gofiber/fiber/v3"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/idem/idemhttp"
)

// New returns the middleware, which follows the rules of [idemhttp.New]. Put it after
// authentication and recovery, and inside timeout.New.
//
// It has the app's ErrorHandler render a handler's error at once, so that the response can be
// saved. As with fiber's own logger, the error then goes no further.
func New(client *idem.Client, cfg idemhttp.Config) (fiber.Handler, error) {
	guard, err := idemhttp.NewGuard(client, cfg)
	if err != nil {
		return nil, err
	}
	return func(c fiber.Ctx) error {
		if !guard.Covers(c.Method()) {
			return c.Next()
		}
		return serve(c, guard)
	}, nil
}

// Handler serves h, such as the handler from [idemhttp.NewOperation], so that [Scope] and [Context]
// work in its functions. The response is sent once h has returned.
func Handler(h http.Handler) fiber.Handler {
	return func(c fiber.Ctx) error {
		reply := newReply(c)
		h.ServeHTTP(reply, newRequest(c))
		reply.send()
		return nil
	}
}

// Scope makes an [idemhttp.Config.Scope] of a function that reads the caller from fiber's context.
// It copies the scope, which may therefore be a string that fiber reuses.
func Scope(scope func(fiber.Ctx) (string, error)) func(*http.Request) (string, error) {
	if scope == nil {
		return nil
	}
	return func(r *http.Request) (string, error) {
		caller, err := scope(Context(r))
		return strings.Clone(caller), err
	}
}

// Context returns fiber's context inside any function of the [idemhttp.Config] that [New] was given.
// It returns nil for a request that has not come through [New]'s middleware or [Handler].
func Context(r *http.Request) fiber.Ctx {
	c, _ := r.Context().Value(contextKey{}).(fiber.Ctx)
	return c
}

type contextKey struct{}

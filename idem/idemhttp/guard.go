package idemhttp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/internal/engine"
)

var errEmptyScope = errors.New("idemhttp: Config.Scope returned an empty scope: put authentication before the middleware")

// A Guard is the middleware in two halves, for adapters whose handler is no [http.Handler]: claim
// the key, run the handler, and finish. It follows the rules of [New], and is safe for concurrent use.
type Guard struct {
	cfg    Config
	engine *engine.Engine
}

// NewGuard returns a Guard, or an error that names each field of cfg that is not valid.
func NewGuard(c *idem.Client, cfg Config) (*Guard, error) {
	if c == nil {
		return nil, errors.New("idemhttp: the client is nil: make one with idem.New")
	}
	cfg = cfg.withDefaults()
	if err := cfg.check(); err != nil {
		return nil, err
	}
	return &Guard{cfg: cfg, engine: engine.Of(c)}, nil
}

// safeMethods change nothing. A client that follows a 303 sends its key along with the GET.
var safeMethods = []string{http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, "QUERY"}

// Covers reports whether method is among [Config.Methods]. Pass other requests on without a claim.
func (g *Guard) Covers(method string) bool {
	if len(g.cfg.Methods) == 0 {
		return !slices.Contains(safeMethods, method)
	}
	return slices.Contains(g.cfg.Methods, method)
}

// Keys returns the lines of [Config.Header], given a function such as [http.Header.Values]. A request
// without any has no key.
func (g *Guard) Keys(values func(header string) []string) []string {
	lines := values(g.cfg.Header)
	if g.cfg.Header == defaultHeader { // net/http resends a request with either name
		lines = append(slices.Clip(lines), values("X-"+defaultHeader)...)
	}
	return lines
}

// newRequest reads the key from the lines of its header, and then asks whose it is. With no line
// the request is unrecorded.
func (g *Guard) newRequest(method string, keys []string, scope func() (string, error)) (engine.Request, *Problem) {
	request := engine.Request{Namespace: engine.HTTP, AtMostOnce: g.cfg.AtMostOnce}
	if len(keys) == 0 {
		request.Mode = engine.Unrecorded
		if g.cfg.Required && (len(g.cfg.Methods) > 0 || method == http.MethodPost || method == http.MethodPatch) {
			return request, final(http.StatusBadRequest, CodeKeyMissing, nil,
				fmt.Sprintf("This request needs the %s header. Send a new random value, such as a UUID, and the same one on every retry.", g.cfg.Header))
		}
		return request, nil
	}

	var err error
	if request.Key, err = parseKey(keys); err != nil {
		return request, final(http.StatusBadRequest, CodeKeyInvalid, fmt.Errorf("%w: %w", engine.ErrInvalidKey, err),
			fmt.Sprintf("The %s header is not valid: %v.", g.cfg.Header, err))
	}
	var problem *Problem
	request.Scope, problem = checkScope(scope())
	request.Wait, request.Retention = g.cfg.Wait, g.cfg.Retention
	return request, problem
}

func checkScope(scope string, err error) (string, *Problem) {
	if err == nil && scope == "" {
		err = errEmptyScope
	}
	if err != nil {
		return "", chosenOr(final(http.StatusUnauthorized, CodeCallerUnknown, err,
			"An idempotency key belongs to an authenticated caller, and this request has none. Send it with credentials."))
	}
	return scope, nil
}

func (g *Guard) refuse(w http.ResponseWriter, r *http.Request, p *Problem) {
	if g.cfg.ErrorHandler != nil {
		p.advise(w.Header(), r)
		g.cfg.ErrorHandler(w, r, p)
		return
	}
	g.logIfServerFault(r.Context(), operation(r, nil), p)
	p.ServeHTTP(w, r)
}

func (g *Guard) logIfServerFault(caller context.Context, operation string, p *Problem) {
	if p != nil && p.Status >= http.StatusInternalServerError && !errors.Is(caller.Err(), context.Canceled) {
		g.engine.Config().Logger.ErrorContext(caller, "pgidem: could not serve a request",
			"operation", operation, "code", string(p.Code), "error", p.Err)
	}
}

// Package unary is what idemgrpc and idemconnect share. It takes a unary call through idemhttp's
// middleware as a POST, so that the middleware alone decides what runs, is saved and is replayed.
package unary

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/protoadapt"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/idem/idemhttp"
)

// Config has the fields of each adapter's Config, where they are documented.
type Config struct {
	Scope            func(context.Context) (string, error)
	Required         bool
	Resumable        bool
	AtMostOnce       bool
	Wait             time.Duration
	Retention        time.Duration
	MaxResponseBytes int64
	Header           string
	Skip             func(procedure string) bool
	Labels           func(context.Context, proto.Message) map[string]string
	Fingerprint      func(context.Context, proto.Message) proto.Message
}

// A Guard protects calls. It is safe for concurrent use.
type Guard struct {
	cfg       Config
	protected http.Handler
}

// A Call is one try of a unary procedure.
type Call struct {
	Procedure string   // "/package.Service/Method"
	Keys      []string // the values of the key's header
	Request   any
	Handler   func(context.Context) Reply
}

// A Reply is a call's outcome in terms that both protocols have.
type Reply struct {
	Message         any
	Error           *status.Status // nil on success
	Header, Trailer http.Header
}

// New returns a Guard. Its errors begin with the adapter's name.
func New(adapter string, client *idem.Client, cfg Config) (*Guard, error) {
	if cfg.Scope == nil {
		return nil, errors.New(adapter + ": Config.Scope is nil: return the authenticated caller from it")
	}
	cfg.Header = http.CanonicalHeaderKey(cmp.Or(cfg.Header, "Idempotency-Key"))
	g := &Guard{cfg: cfg}
	wrap, err := idemhttp.New(client, idemhttp.Config{
		Required: cfg.Required, Resumable: cfg.Resumable, AtMostOnce: cfg.AtMostOnce,
		Wait: cfg.Wait, Retention: cfg.Retention, MaxResponseBytes: cfg.MaxResponseBytes, Header: cfg.Header,
		Scope: g.scope, Labels: g.labels, Fingerprint: g.fingerprint,
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", adapter, err)
	}
	g.protected = wrap(http.HandlerFunc(runHandler))
	return g, nil
}

// Header returns the name of the header that carries the key.
func (g *Guard) Header() string { return g.cfg.Header }

// Skips reports whether a procedure is left alone. Health checks are, since probes send no key.
func (g *Guard) Skips(procedure string) bool {
	return strings.HasPrefix(procedure, "/grpc.health.v1.Health/") || g.cfg.Skip != nil && g.cfg.Skip(procedure)
}

// An exchange is one call's way through the middleware. It travels in the request's context.
type exchange struct {
	Call
	ctx      context.Context // as the adapter got it
	scopeErr error
	returned bool // the handler has
}

type exchangeKey struct{}

func exchangeOf(r *http.Request) *exchange { return r.Context().Value(exchangeKey{}).(*exchange) }

// hangUpOnly hides a context's deadline, so that the middleware takes its passing for a client that
// has left. The deadline of an RPC is the caller's timeout, which is the usual reason for a retry.
type hangUpOnly struct{ context.Context }

func (hangUpOnly) Deadline() (time.Time, bool) { return time.Time{}, false }

// Serve returns nil if the handler ran and its reply stands.
func (g *Guard) Serve(ctx context.Context, call Call) (answer *Answer) {
	x := &exchange{Call: call, ctx: ctx}
	r := &http.Request{Method: http.MethodPost, URL: &url.URL{Path: call.Procedure}, RequestURI: call.Procedure}
	if len(call.Keys) > 0 {
		r.Header = http.Header{g.cfg.Header: call.Keys}
		ctx = hangUpOnly{ctx}
	}
	r = r.WithContext(context.WithValue(ctx, exchangeKey{}, x))

	// The middleware aborts an oversized response that turns out not to count. A gRPC server would die of that.
	defer func() {
		if !x.returned {
			return
		}
		switch panicked := recover(); panicked {
		case nil:
		case http.ErrAbortHandler:
			answer = refusal(http.StatusServiceUnavailable, idemhttp.CodeIncomplete, time.Second,
				"The request could not be completed. Retry with the same idempotency key.")
		default:
			panic(panicked)
		}
	}()
	w := &capture{header: http.Header{}, exchange: x}
	g.protected.ServeHTTP(w, r)
	return w.answer()
}

func runHandler(w http.ResponseWriter, r *http.Request) {
	x, ctx := exchangeOf(r), r.Context()
	reply := x.Handler(ctx)
	x.returned = true

	keyed, failure := len(x.Keys) > 0, code.Code(reply.Error.GetCode())
	switch interrupted := ctx.Err() != nil && (failure == code.Code_CANCELLED || failure == code.Code_DEADLINE_EXCEEDED); {
	case interrupted && keyed:
		// That is no response, and the middleware says what has become of the key.
	case interrupted:
		idemhttp.Fail(ctx, context.Cause(ctx))
	case keyed:
		writeReply(w, reply)
	default:
		w.WriteHeader(httpStatus(reply.Error))
	}
}

func (g *Guard) scope(r *http.Request) (scope string, err error) {
	x := exchangeOf(r)
	scope, x.scopeErr = g.cfg.Scope(x.ctx)
	return scope, x.scopeErr
}

func (g *Guard) labels(r *http.Request) map[string]string {
	if g.cfg.Labels == nil {
		return nil
	}
	x := exchangeOf(r)
	return g.cfg.Labels(x.ctx, messageOf(x.Request))
}

func (g *Guard) fingerprint(r *http.Request, _ []byte) ([]byte, error) {
	x := exchangeOf(r)
	request := messageOf(x.Request)
	if request == nil {
		return nil, misconfigured(fmt.Errorf("the request is a %T and no protobuf message: leave its procedure out with Config.Skip", x.Request))
	}
	if g.cfg.Fingerprint != nil {
		if request = g.cfg.Fingerprint(x.ctx, proto.Clone(request)); request == nil || !request.ProtoReflect().IsValid() {
			return nil, misconfigured(errors.New("Config.Fingerprint returned nil: return the part of the request that counts"))
		}
	}
	encoded, err := canonical(request.ProtoReflect())
	if err != nil {
		return nil, &idemhttp.Problem{Status: http.StatusBadRequest, Code: idemhttp.CodeRequestInvalid, Detail: "Nothing was done, because " + err.Error() + "."}
	}
	return encoded, nil
}

func misconfigured(cause error) error {
	return &idemhttp.Problem{
		Status: http.StatusInternalServerError, Code: idemhttp.CodeMisconfigured, Err: cause,
		Detail: "The server's idempotency interceptor is set up wrongly, and nothing was done. The server's log names the fix.",
	}
}

// messageOf returns nil for what is not a protobuf message.
func messageOf(value any) proto.Message {
	switch value := value.(type) {
	case proto.Message:
		return value
	case protoadapt.MessageV1:
		return protoadapt.MessageV2Of(value)
	}
	return nil
}

package idemhttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/pgidem/pgidem/internal/engine"
)

// TransportConfig configures a [Transport]. Only Hosts is required.
type TransportConfig struct {
	// Hosts are the servers that honour idempotency keys: "api.example.com" on any port,
	// "localhost:8080" on one, or a URL with no path. Letter case does not count. Requests to any
	// other host pass through untouched, because retrying them could repeat their work.
	Hosts []string

	// Base sends each try. Default: [http.DefaultTransport].
	Base http.RoundTripper

	// Methods are the methods that get a key. A request with another method passes through
	// untouched, unless it has the header already. Default: POST and PATCH.
	Methods []string

	// Header is the header that carries the key. Default: Idempotency-Key.
	Header string

	// MaxTries counts the first try too. Default: 10, which takes about 40 seconds and so
	// outlasts the default lease of a server that has crashed.
	MaxTries int

	// MaxElapsed bounds the reading of the request's body, all tries and all waits together, as
	// does the request's own deadline. Default: 2 minutes.
	MaxElapsed time.Duration

	// TryTimeout is how long one try may wait for its response. It does not limit the caller's
	// reading of a long body. Default: 30 seconds.
	TryTimeout time.Duration

	// FirstDelay is the wait before the second try. Each later wait is twice as long, up to 32
	// times FirstDelay, and all vary by half either way. Default: 250 milliseconds.
	FirstDelay time.Duration
}

// A Transport is an [http.RoundTripper] that sends every try of a request under one idempotency
// key: the one in the request's header, else the one from [WithKey], else a new version 4 UUID.
// The key that was used is in the header of [http.Response.Request].
//
// It retries after a lost connection, a timeout, 408, 409, 425, 429 and 5xx, unless the response
// is a replay. X-Should-Retry overrules the status of an error, and Retry-After lengthens the wait.
// When tries or time run out, it returns the last response, or the last error if that try had none.
//
// A body without [http.Request.GetBody] is kept in memory. If it is above 10 MiB, it is sent once.
// A gRPC call or a Connect stream gets its key and goes straight to the base transport, once.
type Transport struct {
	cfg   TransportConfig
	hosts []keyedHost
}

// NewTransport returns a Transport, which is safe for concurrent use.
func NewTransport(cfg TransportConfig) (*Transport, error) {
	hosts, err := parseKeyedHosts(cfg.Hosts)
	if err := errors.Join(err, cfg.check()); err != nil {
		return nil, err
	}
	if cfg.Base == nil {
		cfg.Base = http.DefaultTransport
	}
	if cfg.Methods = slices.Clone(cfg.Methods); len(cfg.Methods) == 0 {
		cfg.Methods = []string{http.MethodPost, http.MethodPatch}
	}
	cfg.Header = cmp.Or(cfg.Header, "Idempotency-Key")
	cfg.MaxTries = cmp.Or(cfg.MaxTries, 10)
	cfg.MaxElapsed = cmp.Or(cfg.MaxElapsed, 2*time.Minute)
	cfg.TryTimeout = cmp.Or(cfg.TryTimeout, 30*time.Second)
	cfg.FirstDelay = cmp.Or(cfg.FirstDelay, 250*time.Millisecond)
	return &Transport{cfg: cfg, hosts: hosts}, nil
}

func (cfg TransportConfig) check() error {
	var errs []error
	if cfg.MaxTries < 0 {
		errs = append(errs, fmt.Errorf("idemhttp: TransportConfig.MaxTries is %d: it must be at least 1, or zero for the default", cfg.MaxTries))
	}
	// The lower bound catches a count of seconds that lacks its unit.
	duration := func(field string, value time.Duration) {
		if value != 0 && (value < time.Millisecond || value > 365*24*time.Hour) {
			errs = append(errs, fmt.Errorf("idemhttp: TransportConfig.%s is %v: it must be between 1ms and a year, or zero for the default", field, value))
		}
	}
	duration("MaxElapsed", cfg.MaxElapsed)
	duration("TryTimeout", cfg.TryTimeout)
	duration("FirstDelay", cfg.FirstDelay)
	return errors.Join(errs...)
}

type callerKey struct{}

// WithKey returns a context whose requests a [Transport] sends under key: 1 to 255 bytes of UTF-8
// with no control character. Use it for a key that must outlive the process, such as an order's ID
// or an idem.DownstreamKey. One key stands for one request, so do not reuse the context for another.
func WithKey(ctx context.Context, key string) context.Context {
	return context.WithValue(ctx, callerKey{}, key)
}

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if !t.covers(r) {
		return t.cfg.Base.RoundTrip(r)
	}
	keyed := r.Clone(r.Context())
	if err := t.addKey(keyed); err != nil {
		if r.Body != nil {
			_ = r.Body.Close()
		}
		return nil, err
	}
	if isRPCStream(r.Header) {
		return t.cfg.Base.RoundTrip(keyed)
	}
	deadline := time.Now().Add(t.cfg.MaxElapsed)
	if err := makeRewindable(keyed, deadline); err != nil {
		return nil, fmt.Errorf("idemhttp: reading the request's body: %w", err)
	}
	return t.retry(keyed, deadline)
}

// CloseIdleConnections closes those of the base transport, for [http.Client.CloseIdleConnections].
func (t *Transport) CloseIdleConnections() {
	(&http.Client{Transport: t.cfg.Base}).CloseIdleConnections()
}

func (t *Transport) covers(r *http.Request) bool {
	if !slices.ContainsFunc(t.hosts, func(host keyedHost) bool { return host.matches(r.URL) }) {
		return false
	}
	_, hasKey := t.keyOf(r)
	return hasKey || slices.ContainsFunc(t.cfg.Methods, func(method string) bool { return strings.EqualFold(method, r.Method) })
}

// keyOf also finds a header that was put into the map in another letter case.
func (t *Transport) keyOf(r *http.Request) (key string, found bool) {
	for name, values := range r.Header {
		if strings.EqualFold(name, t.cfg.Header) && len(values) > 0 {
			return values[0], true
		}
	}
	return "", false
}

func (t *Transport) addKey(r *http.Request) error {
	if key, found := t.keyOf(r); found {
		return engine.CheckName("idemhttp: the request's "+t.cfg.Header, strings.TrimSpace(key))
	}
	key, found := r.Context().Value(callerKey{}).(string)
	// A 307 or 308 repeats the request elsewhere, so the key of an earlier hop goes with it.
	for hop := r; !found && hop.Response != nil && hop.Response.Request != nil; {
		hop = hop.Response.Request
		key, found = t.keyOf(hop)
	}
	if !found {
		key = uuid.NewString()
	}
	if r.Header == nil {
		r.Header = http.Header{}
	}
	r.Header.Set(t.cfg.Header, key)
	return engine.CheckName("idemhttp: the key given to WithKey", strings.TrimSpace(key))
}

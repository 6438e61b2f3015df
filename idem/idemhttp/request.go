package idemhttp

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/fingerprint"
)

// trustedLength is how much memory a Content-Length gets before its bytes have arrived.
const trustedLength = 64 << 10

var (
	errEmptyScope = errors.New("idemhttp: Config.Scope returned an empty scope: put authentication before the middleware")
	errBodyTaken  = errors.New("idemhttp: the request's body was read before the middleware could fingerprint it: move what reads it after the middleware, or have it put the body back")
	errNested     = errors.New("idemhttp: the middleware wraps this route twice: apply it once")
)

// A heldBody is a request body in memory.
type heldBody struct{ bytes.Reader }

func (*heldBody) Close() error { return nil }

// identify works out what r claims. It leaves a copy of the body in r, which must be our own.
func (m *middleware) identify(w http.ResponseWriter, r *http.Request) (engine.Request, *Problem) {
	request := engine.Request{
		Namespace: engine.HTTP, Operation: operation(r),
		Wait: m.Wait, Retention: m.Retention, AtMostOnce: m.AtMostOnce,
	}
	var err error
	if request.Key, err = parseKey(r.Header[m.Header]); err != nil {
		return request, final(http.StatusBadRequest, CodeKeyInvalid, fmt.Errorf("%w: %w", engine.ErrInvalidKey, err),
			fmt.Sprintf("The %s header is not valid: %v.", m.Header, err))
	}

	if request.Scope, err = m.Scope(r); err == nil && request.Scope == "" {
		err = errEmptyScope
	}
	if err != nil {
		return request, chosenOr(final(http.StatusUnauthorized, CodeCallerUnknown, err,
			"An idempotency key belongs to an authenticated caller, and this request has none. Send it with credentials."))
	}

	body, problem := m.readBody(w, r)
	if problem != nil {
		return request, problem
	}
	held := new(heldBody)
	rewind := func() {
		held.Reset(body)
		r.Body = held
	}
	rewind()
	if request.Fingerprint, problem = m.fingerprint(r, body); problem != nil {
		return request, problem
	}
	if m.Labels != nil {
		rewind()
		request.Labels = m.Labels(r)
	}
	rewind()
	return request, nil
}

// operation names r for operators: by its route, unless that is a whole subtree.
func operation(r *http.Request) string {
	route := r.URL.Path
	if at := strings.IndexByte(r.Pattern, '/'); at >= 0 && !strings.HasSuffix(r.Pattern, "/") && !strings.HasSuffix(r.Pattern, "*") {
		route = r.Pattern[at:]
	}
	return r.Method + " " + route
}

func (m *middleware) readBody(w http.ResponseWriter, r *http.Request) ([]byte, *Problem) {
	if r.Body == nil || r.Body == http.NoBody {
		return nil, nil
	}
	var body bytes.Buffer
	var err error
	if r.ContentLength > m.MaxRequestBytes {
		err = &http.MaxBytesError{Limit: m.MaxRequestBytes}
	} else {
		body.Grow(int(min(max(r.ContentLength, 0), trustedLength)) + bytes.MinRead)
		_, err = body.ReadFrom(http.MaxBytesReader(w, r.Body, m.MaxRequestBytes))
	}

	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, final(http.StatusRequestEntityTooLarge, CodeRequestTooLarge, err,
			fmt.Sprintf("The request's body is over the limit of %d bytes. Send a smaller one.", tooLarge.Limit))
	}
	if err != nil {
		return nil, transient(http.StatusBadRequest, CodeRequestInvalid, err,
			"The request's body did not arrive whole, and nothing was done. Send it again.")
	}
	return body.Bytes(), nil
}

func (m *middleware) fingerprint(r *http.Request, body []byte) ([]byte, *Problem) {
	if m.Fingerprint != nil {
		chosen, err := m.Fingerprint(r, body)
		if err != nil {
			return nil, chosenOr(final(http.StatusBadRequest, CodeRequestInvalid, err,
				"The request is malformed, and nothing was done. Correct it and send it again."))
		}
		target := &http.Request{Method: r.Method, RequestURI: r.RequestURI, URL: &url.URL{Path: r.URL.Path, RawPath: r.URL.RawPath}}
		return fingerprint.Request(target, chosen), nil
	}

	// If earlier middleware has drained the body, every request would look like a retry of the first.
	switch {
	case r.MultipartForm == nil && len(body) == 0 && len(r.PostForm) > 0:
		body = []byte(r.PostForm.Encode())
	case len(body) == 0 && (r.ContentLength > 0 || r.MultipartForm != nil):
		return nil, misconfigured(errBodyTaken)
	}
	return fingerprint.Request(r, body), nil
}

func misconfigured(cause error) *Problem {
	return final(http.StatusInternalServerError, CodeMisconfigured, cause,
		"The server's idempotency middleware is set up wrongly, and nothing was done. The server's log names the fix.")
}

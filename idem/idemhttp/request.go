package idemhttp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/fingerprint"
)

var errBodyTaken = errors.New("idemhttp: the request's body was read before the middleware could fingerprint it: move what reads it after the middleware, or have it put the body back")

func inMemory(body []byte) io.ReadCloser { return io.NopCloser(bytes.NewReader(body)) }

// identify works out what r claims. It leaves a copy of the body in r, which must be our own.
func (g *Guard) identify(w http.ResponseWriter, r *http.Request, next http.Handler) (engine.Request, *Problem) {
	request, problem := g.newRequest(r.Method, g.Keys(r.Header.Values), func() (string, error) { return g.cfg.Scope(r) })
	if problem != nil || request.Mode == engine.Unrecorded {
		return request, problem
	}
	request.Operation = operation(r, next)

	body, problem := g.readBody(w, r)
	if problem != nil {
		return request, problem
	}
	r.Body = inMemory(body)
	if request.Fingerprint, problem = g.fingerprint(r, body); problem == nil && g.cfg.Labels != nil {
		request.Labels = g.cfg.Labels(r)
		r.Body = inMemory(body) // Labels may have read it
	}
	return request, problem
}

// operation names r in rows, spans and logs: by its method, and its route's pattern if that is known.
// The path may hold an email address or a token, so it is never used.
func operation(r *http.Request, next http.Handler) string {
	pattern := r.Pattern
	if mux, ok := next.(*http.ServeMux); ok {
		_, pattern = mux.Handler(r)
	}
	if at := strings.IndexByte(pattern, '/'); at >= 0 {
		return r.Method + " " + pattern[at:]
	}
	return r.Method
}

func (g *Guard) readBody(w http.ResponseWriter, r *http.Request) ([]byte, *Problem) {
	if r.Body == nil || r.Body == http.NoBody {
		return nil, nil
	}
	var body []byte
	var err error
	if r.ContentLength > g.cfg.MaxRequestBytes {
		err = &http.MaxBytesError{Limit: g.cfg.MaxRequestBytes}
	} else {
		body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, g.cfg.MaxRequestBytes))
	}

	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, final(http.StatusRequestEntityTooLarge, CodeRequestTooLarge, err,
			fmt.Sprintf("The request's body is over the limit of %d bytes. Send a smaller one.", tooLarge.Limit))
	}
	if err != nil {
		return nil, transient(http.StatusBadRequest, CodeRequestInvalid, err,
			"The request's body did not arrive whole, and nothing was done. Send it again.")
	}
	return body, nil
}

func (g *Guard) fingerprint(r *http.Request, body []byte) ([]byte, *Problem) {
	if g.cfg.Fingerprint != nil {
		chosen, err := g.cfg.Fingerprint(r, body)
		r.Body = inMemory(body) // Fingerprint may have read it
		if err != nil {
			return nil, malformed(err)
		}
		return fingerprintOf(r.Method, r.RequestURI, url.URL{Path: r.URL.Path, RawPath: r.URL.RawPath}, chosen), nil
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

// fingerprintOf covers only a request's method and path, and the bytes that the application chose.
func fingerprintOf(method, uri string, path url.URL, chosen []byte) []byte {
	return fingerprint.Request(&http.Request{Method: method, RequestURI: uri, URL: &path}, chosen)
}

func malformed(cause error) *Problem {
	return chosenOr(final(http.StatusBadRequest, CodeRequestInvalid, cause,
		"The request is malformed, and nothing was done. Correct it and send it again."))
}

func misconfigured(cause error) *Problem {
	return final(http.StatusInternalServerError, CodeMisconfigured, cause,
		"The server's idempotency middleware is set up wrongly, and nothing was done. The server's log names the fix.")
}

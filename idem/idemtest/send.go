package idemtest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strconv"
	"time"
)

// When the client hangs up, if not after a given time.
const (
	stay    time.Duration = -1
	atReply time.Duration = math.MaxInt64
)

// send calls the handler as a server would, whose client hangs up after the given time or at the
// reply's first byte, whichever comes first.
func (c *checker) send(key string, body []byte, hangUpAfter time.Duration) (got answer) {
	ctx, hangUp := context.WithCancel(c.sample.Context())
	defer hangUp()
	r := c.sample.Clone(ctx)
	r.RequestURI = r.URL.RequestURI()
	r.Body, r.GetBody, r.ContentLength = io.NopCloser(bytes.NewReader(body)), nil, int64(len(body))
	r.Header.Set("Content-Length", strconv.Itoa(len(body)))
	r.Header.Set(c.Header, key)

	recorder := httptest.NewRecorder()
	var w http.ResponseWriter = recorder
	if hangUpAfter != stay {
		defer time.AfterFunc(hangUpAfter, hangUp).Stop()
		w = deafWriter{ResponseWriter: recorder, Flusher: recorder, hangUp: hangUp}
	}
	defer func() { got.panicked = recover() }()
	c.handler.ServeHTTP(w, r)
	return answer{status: recorder.Code, header: recorder.Header(), body: recorder.Body.Bytes()}
}

// A deafWriter's client leaves as the reply begins. Writes still succeed, as they do into a
// server's buffers.
type deafWriter struct {
	http.ResponseWriter
	http.Flusher
	hangUp func()
}

func (w deafWriter) WriteHeader(status int) {
	w.hangUp()
	w.ResponseWriter.WriteHeader(status)
}

func (w deafWriter) Write(p []byte) (int, error) {
	w.hangUp()
	return w.ResponseWriter.Write(p)
}

// An answer is a response, or a panic in its place.
type answer struct {
	status   int
	header   http.Header
	body     []byte
	panicked any
}

func (a answer) succeeded() bool {
	return a.status >= http.StatusOK && a.status < http.StatusBadRequest
}

func (a answer) replayed() bool { return a.header.Get("Idempotent-Replayed") == "true" }

func (a answer) String() string {
	if a.panicked != nil {
		return fmt.Sprintf("a panic: %v", a.panicked)
	}
	return fmt.Sprintf("%d %.200q", a.status, a.body)
}

// compare leaves out other headers, which outer middleware may rightly set anew.
func (a answer) compare(b answer) error {
	if a.status != b.status || !bytes.Equal(a.body, b.body) {
		return fmt.Errorf("one key got %v, and also %v", a, b)
	}
	for _, name := range []string{"Content-Type", "Location", "ETag"} {
		if one, other := a.header.Get(name), b.header.Get(name); one != other {
			return fmt.Errorf("one key got the %s %q, and also %q", name, one, other)
		}
	}
	return nil
}

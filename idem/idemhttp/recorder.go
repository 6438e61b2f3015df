package idemhttp

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/response"
)

// A recorder is the handler's ResponseWriter. It holds the response back until it is saved,
// unless the handler flushes or passes the limit: then it streams.
type recorder struct {
	client  http.ResponseWriter
	attempt *engine.Attempt
	keyed   bool
	limit   int64

	header http.Header // the handler's own, so that a response that does not count leaves no trace
	// resp.Body holds every byte that is yet to be sent or saved.
	resp      response.Response
	streaming bool
	feed      feed // carries the stream, if keyed

	// The signs that cutShort reads.
	written     int64
	flushed     bool
	beganInTime bool  // before the handler's context ended
	lateStatus  int   // a 5xx that came after the response had begun
	failedCopy  error // of an io.Copy into the response
}

func (rec *recorder) Header() http.Header { return rec.header }

func (rec *recorder) WriteHeader(status int) {
	if rec.resp.Status != 0 {
		if status >= http.StatusInternalServerError {
			rec.lateStatus = status
		}
		return
	}
	if status < 100 || status > 999 {
		panic(fmt.Sprintf("invalid WriteHeader code %v", status)) // as net/http would, but before it is saved
	}
	if status < 200 && status != http.StatusSwitchingProtocols {
		return // a 1xx is dropped: once any byte has left, WithTx is refused
	}
	rec.resp.Status, rec.beganInTime = status, rec.attempt.Context().Err() == nil
	noteChanges(&rec.resp, rec.client.Header(), rec.header)
}

func (rec *recorder) Write(p []byte) (int, error) {
	rec.WriteHeader(http.StatusOK)
	if status := rec.resp.Status; len(p) > 0 && (status == http.StatusNoContent || status == http.StatusNotModified) {
		return 0, http.ErrBodyNotAllowed
	}
	if rec.written += int64(len(p)); rec.written > rec.limit {
		rec.resp.TooLarge = true
		rec.stream()
	}

	if rec.streaming && (rec.resp.TooLarge || !rec.keyed) {
		rec.resp.Body = nil
	} else {
		if body := rec.resp.Body; len(p) > cap(body)-len(body) {
			rec.resp.Body = slices.Grow(body, max(len(p), len(body))) // append's gentler growth copies a large body five times
		}
		rec.resp.Body = append(rec.resp.Body, p...)
	}
	if rec.streaming {
		return rec.send(p)
	}
	return len(p), nil
}

// ReadFrom is what io.Copy calls. It notes a source that breaks off, which handlers seldom report.
func (rec *recorder) ReadFrom(source io.Reader) (int64, error) {
	n, err := io.Copy(struct{ io.Writer }{rec}, source)
	rec.failedCopy = cmp.Or(rec.failedCopy, err)
	return n, err
}

func (rec *recorder) send(p []byte) (int, error) {
	if !rec.keyed {
		return rec.client.Write(p)
	}
	rec.feed.write(p)
	return len(p), nil
}

func (rec *recorder) Flush() { _ = rec.FlushError() }

// FlushError sends nothing while writes from WithTx wait to commit with the response.
func (rec *recorder) FlushError() error {
	rec.WriteHeader(http.StatusOK)
	if rec.flushed = true; !rec.stream() {
		return nil
	}
	if !rec.keyed {
		return http.NewResponseController(rec.client).Flush()
	}
	rec.feed.flush()
	return nil
}

// stream sends what has been held back, and reports whether bytes may leave.
func (rec *recorder) stream() bool {
	if !rec.streaming && rec.attempt.ForbidTx() {
		rec.streaming = true
		sendHead(rec.client, &rec.resp)
		if len(rec.resp.Body) > 0 {
			_, _ = rec.send(rec.resp.Body) // the handler's next write fails too
		}
	}
	return rec.streaming
}

// Hijack is for requests without a key: what is written to a bare connection cannot be replayed.
func (rec *recorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if rec.keyed || !rec.attempt.ForbidTx() {
		return nil, nil, fmt.Errorf("idemhttp: a request with a key or a transaction cannot be hijacked: %w", http.ErrNotSupported)
	}
	if rec.resp.Status != 0 {
		rec.stream()
	}
	conn, buffers, err := http.NewResponseController(rec.client).Hijack()
	rec.streaming = rec.streaming || err == nil
	return conn, buffers, err
}

// Unwrap lets [http.ResponseController] set deadlines.
func (rec *recorder) Unwrap() http.ResponseWriter { return rec.client }

// cutShort returns why a successful response may lack its end, now that its handler has returned.
func (rec *recorder) cutShort() error {
	if status := rec.resp.Status; status/100 != 2 || status == http.StatusNoContent {
		return nil
	}
	if declared := rec.resp.Header.Get("Content-Length"); declared != "" {
		if length, _ := strconv.ParseInt(declared, 10, 64); rec.written < length {
			return fmt.Errorf("it wrote %d bytes, and its Content-Length is %d", rec.written, length)
		}
		return nil
	}

	cause := context.Cause(rec.attempt.Context())
	isStream := rec.flushed || strings.HasPrefix(rec.header.Get("Content-Type"), "text/event-stream")
	switch {
	case rec.lateStatus != 0:
		cause = fmt.Errorf("it gave status %d after its response had begun", rec.lateStatus)
	case !rec.keyed && errors.Is(cause, context.Canceled): // the caller has left, and no retry will ask
		return nil
	case rec.failedCopy != nil:
		cause = fmt.Errorf("copying its response failed: %w", rec.failedCopy)
	case cause == nil, !isStream && !rec.beganInTime: // a late answer is the work's outcome
		return nil
	}
	if !isStream && !rec.streaming && json.Valid(rec.resp.Body) {
		return nil // JSON shows that it is whole
	}
	return cause
}

// deliver sends what is left of the finished response.
func (rec *recorder) deliver() {
	if !rec.streaming {
		sendHead(rec.client, &rec.resp)
		sendBody(rec.client, rec.resp.Body)
	}
	sendTrailer(rec.client, rec.resp.Trailer)
}

func sendHead(w http.ResponseWriter, resp *response.Response) {
	applyChanges(resp, w.Header())
	if len(resp.Trailer) > 0 {
		w.Header()["Trailer"] = slices.Sorted(maps.Keys(resp.Trailer))
	}
	w.WriteHeader(resp.Status)
}

func sendBody(w io.Writer, body []byte) {
	if len(body) > 0 {
		_, _ = w.Write(body) // it fails only if the caller has left
	}
}

func sendTrailer(w http.ResponseWriter, trailer http.Header) {
	for name, values := range trailer {
		delete(w.Header(), name)
		w.Header()[http.TrailerPrefix+name] = values
	}
}

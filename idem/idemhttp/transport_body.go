package idemhttp

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"time"
)

const (
	maxRewoundBytes    = 10 << 20
	maxPrefetchedBytes = 1 << 20
	maxDrainedBytes    = 64 << 10
	maxDrainTime       = time.Second
)

// makeRewindable gives r a GetBody, unless its body is too large to keep. On an error the body is closed.
func makeRewindable(r *http.Request) error {
	body := r.Body
	if body == nil || body == http.NoBody || r.GetBody != nil || r.ContentLength > maxRewoundBytes {
		return nil
	}
	// Closing is the only way to interrupt a read from a pipe.
	stop := context.AfterFunc(r.Context(), func() { _ = body.Close() })
	head, err := io.ReadAll(io.LimitReader(body, maxRewoundBytes+1))
	if !stop() {
		return context.Cause(r.Context())
	}
	if err == nil && len(head) > maxRewoundBytes {
		r.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(bytes.NewReader(head), body), body}
		return nil
	}
	_ = body.Close()
	r.Body = io.NopCloser(bytes.NewReader(head))
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(head)), nil }
	return err
}

// prefetchResponse reads a short body of known length, so that a connection lost in the middle of
// it is retried like any other. A stream reaches the caller as it comes.
func prefetchResponse(res *http.Response) error {
	if res.Body == nil { // http.Client allows that of a RoundTripper
		res.Body = http.NoBody
	}
	if res.ContentLength <= 0 || res.ContentLength > maxPrefetchedBytes {
		return nil
	}
	body, err := io.ReadAll(res.Body)
	_ = res.Body.Close()
	res.Body = io.NopCloser(bytes.NewReader(body))
	return err
}

// discardResponse frees the connection for the next try, if that is cheaper than a new one.
func discardResponse(res *http.Response) {
	defer time.AfterFunc(maxDrainTime, func() { _ = res.Body.Close() }).Stop()
	_, _ = io.CopyN(io.Discard, res.Body, maxDrainedBytes)
	_ = res.Body.Close()
}

// A tryBody ends its try's context when it is closed.
type tryBody struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
}

// Close cancels first, because a read that is blocked may hold up the closing.
func (b tryBody) Close() error {
	b.cancel(nil)
	return b.ReadCloser.Close()
}

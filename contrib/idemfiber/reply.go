package idemfiber

import (
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/valyala/fasthttp"
)

// A reply is the client as the middleware sees it. It collects a response, or feeds a stream.
type reply struct {
	header http.Header
	status int
	body   []byte

	beforeStreaming func() // set while the handler's stream is read; it returns once pipe is set
	pipe            io.Writer
}

func (r *reply) Header() http.Header { return r.header }

func (r *reply) WriteHeader(status int) {
	if r.status == 0 {
		r.status = status
	}
}

func (r *reply) Write(p []byte) (int, error) {
	r.Flush()
	if r.pipe != nil {
		return r.pipe.Write(p)
	}
	r.body = append(r.body, p...)
	return len(p), nil
}

func (r *reply) Flush() {
	r.WriteHeader(http.StatusOK)
	if r.pipe == nil && r.beforeStreaming != nil {
		r.beforeStreaming()
	}
}

// send puts the reply in fiber's response, whose header is outer.
func (r *reply) send(response *fasthttp.Response, outer http.Header) {
	changeHeader(response, outer, r.header)
	if r.status != 0 { // or else an ErrorHandler has answered through fiber's context
		response.SetStatusCode(r.status)
		response.SetBodyRaw(r.body)
	}
}

// sendStream is send for a reply whose body is still to come, by way of pipe.
func (r *reply) sendStream(response *fasthttp.Response, outer http.Header, body io.Reader, pipe io.Writer) {
	r.send(response, outer)
	size, err := strconv.Atoi(r.header.Get("Content-Length"))
	if err != nil {
		size = -1
	}
	response.SetBodyStream(body, size)
	r.pipe = pipe
}

func headerOf(response *fasthttp.Response) http.Header {
	header := make(http.Header)
	copyHeader(header, response)
	return header
}

func copyHeader(header http.Header, response *fasthttp.Response) {
	for name, value := range response.Header.All() {
		header.Add(string(name), string(value))
	}
}

// changeHeader makes in response the changes that lead from one header to the other.
func changeHeader(response *fasthttp.Response, from, to http.Header) {
	for name := range from {
		if _, kept := to[name]; !kept {
			response.Header.Del(name)
		}
	}
	for name, values := range to {
		if !slices.Equal(from[name], values) {
			name = strings.TrimPrefix(name, http.TrailerPrefix) // fasthttp keeps trailers among the rest
			response.Header.Del(name)
			for _, value := range values {
				response.Header.Add(name, value)
			}
		}
	}
}

// resetResponse removes the handlers' traces, since the client may have to get another response.
func resetResponse(response *fasthttp.Response, outer http.Header) {
	response.ResetBody()
	response.SetStatusCode(http.StatusOK)
	changeHeader(response, headerOf(response), outer)
}

// takeStream moves response's body stream into a response of its own. It has to move the whole
// struct, because every method of fasthttp that lets go of a stream closes it.
func takeStream(response *fasthttp.Response) *fasthttp.Response {
	taken := new(fasthttp.Response)
	swap(taken, response)
	taken.Header.CopyTo(&response.Header)
	response.ImmediateHeaderFlush = taken.ImmediateHeaderFlush
	return taken
}

func swap[T any](a, b *T) { *a, *b = *b, *a }

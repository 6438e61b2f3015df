package idemfiber

import (
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/gofiber/fiber/v3"
	"github.com/valyala/fasthttp"
)

// A reply is the client as the guard sees it. It collects a response, or feeds a stream.
type reply struct {
	response *fasthttp.Response
	conn     net.Conn
	outer    http.Header // the response's header, as outer middleware left it

	header http.Header
	status int
	body   []byte

	mayStream atomic.Bool   // while the handler's stream is read
	streaming chan struct{} // closed once pipe is set
	pipe      *io.PipeWriter
}

func newReply(c fiber.Ctx) *reply {
	outer := headerOf(c.Response())
	return &reply{response: c.Response(), conn: c.RequestCtx().Conn(), outer: outer, header: outer.Clone()}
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

// Flush hands fiber a body that is still to come, if the handler's is a stream. After that the
// response is fiber's alone.
func (r *reply) Flush() {
	r.WriteHeader(http.StatusOK)
	if !r.mayStream.Load() || r.pipe != nil {
		return
	}
	size, err := strconv.Atoi(r.header.Get("Content-Length"))
	if err != nil {
		size = -1
	}
	body := pipedBody{conn: r.conn}
	body.PipeReader, r.pipe = io.Pipe()
	r.send()
	r.response.SetBodyStream(body, size)
	close(r.streaming)
}

// A pipedBody closes the connection if it is broken off. fasthttp's compression would end the
// response as if it were whole.
type pipedBody struct {
	*io.PipeReader
	conn net.Conn
}

func (b pipedBody) Read(p []byte) (int, error) {
	n, err := b.PipeReader.Read(p)
	if errors.Is(err, errBrokenOff) && b.conn != nil {
		_ = b.conn.Close()
	}
	return n, err
}

// send puts the reply in fiber's response.
func (r *reply) send() {
	changeHeader(r.response, r.outer, r.header)
	if r.status != 0 { // or else an ErrorHandler has answered through fiber's context
		r.response.SetStatusCode(r.status)
		r.response.SetBodyRaw(r.body)
	}
}

// reset removes the handlers' traces, since the client may have to get another response.
func (r *reply) reset() {
	r.response.ResetBody()
	r.response.SetStatusCode(http.StatusOK)
	changeHeader(r.response, headerOf(r.response), r.outer)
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

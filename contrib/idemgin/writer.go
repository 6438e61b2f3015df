package idemgin

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"

	"github.com/gin-gonic/gin"
)

// A writer gives the middleware's ResponseWriter the habits of gin's, whose status may change
// until the first byte.
type writer struct {
	http.ResponseWriter
	outer   gin.ResponseWriter
	request *http.Request
	status  int // zero until the handler chooses one
	size    int
	written bool
	flushed bool

	failedCopy error // of an io.Copy into the response
}

func (w *writer) WriteHeader(status int) {
	if status > 0 && !w.written {
		w.status = status
	} else if status >= http.StatusInternalServerError {
		w.ResponseWriter.WriteHeader(status) // a late 5xx says that the response may be cut short
	}
}

func (w *writer) WriteHeaderNow() {
	if !w.written {
		w.written, w.status = true, w.Status()
		w.ResponseWriter.WriteHeader(w.status)
	}
}

func (w *writer) Write(p []byte) (int, error) {
	w.WriteHeaderNow()
	n, err := w.ResponseWriter.Write(p)
	w.size += n
	return n, err
}

// ReadFrom is what io.Copy calls. It notes a source that breaks off, which handlers seldom report.
func (w *writer) ReadFrom(source io.Reader) (int64, error) {
	n, err := io.Copy(struct{ io.Writer }{w}, source)
	w.failedCopy = cmp.Or(w.failedCopy, err)
	return n, err
}

func (w *writer) WriteString(s string) (int, error) { return w.Write([]byte(s)) }

func (w *writer) Flush() {
	w.flushed = true
	w.WriteHeaderNow()
	_ = http.NewResponseController(w.ResponseWriter).Flush() // gin has no way to report it
}

func (w *writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(w.ResponseWriter).Hijack()
	w.written = w.written || err == nil
	return conn, buffers, err
}

func (w *writer) Status() int { return cmp.Or(w.status, w.outer.Status()) }

func (w *writer) Size() int {
	if !w.written {
		return -1
	}
	return w.size
}

func (w *writer) Written() bool { return w.written }

// CloseNotify follows the handler's context and not the connection, or c.Stream would stop at a
// hang-up and leave half a response to be saved.
func (w *writer) CloseNotify() <-chan bool {
	closed := make(chan bool, 1)
	context.AfterFunc(w.request.Context(), func() { closed <- true })
	return closed
}

func (w *writer) Pusher() http.Pusher { return w.outer.Pusher() }

func (w *writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }

var errSealed = errors.New("idemgin: the response is final, and a retry would not get this part: put middleware that renders c.Errors after idemgin's")

// A sealedWriter keeps outer middleware from giving the first caller a body that no replay has.
// gin adds its error to c.Errors, where a logger finds it.
type sealedWriter struct{ gin.ResponseWriter }

func (sealedWriter) Write([]byte) (int, error) { return 0, errSealed }

func (sealedWriter) WriteString(string) (int, error) { return 0, errSealed }

func (w sealedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

package idemhttp

import (
	"net/http"
	"slices"
	"time"
)

// pieceBytes is how much a client must take for that to count as progress.
const pieceBytes = 32 << 10

// A feed streams to a client that must not hold up the handler, since the key is held as long as
// that runs. The client's failures go unreported: a retry will want the whole response.
//
// It writes from another goroutine. A write deadline would replace the server's own, and many
// wrappers of a ResponseWriter cannot pass one on.
type feed struct {
	client   http.ResponseWriter
	patience time.Duration

	piece   []byte   // a copy, because a stalled write outlives the handler's buffer
	stalled chan any // set once the client counts as gone, and closed when its write returns
}

func (f *feed) write(p []byte) {
	for piece := range slices.Chunk(p, pieceBytes) {
		if f.stalled != nil {
			return
		}
		f.piece = append(f.piece[:0], piece...)
		f.send(func() { _, _ = f.client.Write(f.piece) })
	}
}

func (f *feed) flush() {
	if f.stalled == nil {
		f.send(func() { _ = http.NewResponseController(f.client).Flush() })
	}
}

func (f *feed) send(write func()) {
	returned := make(chan any, 1)
	go func() {
		defer close(returned)
		defer func() { returned <- recover() }()
		write()
	}()
	select {
	case panicked := <-returned:
		if panicked != nil {
			panic(panicked)
		}
	case <-time.After(f.patience):
		f.stalled = returned
		_ = http.NewResponseController(f.client).SetWriteDeadline(time.Now().Add(-time.Second)) // ends the write, if it can
	}
}

// wait returns once nothing uses the client's ResponseWriter, and reports whether it got every byte.
func (f *feed) wait() (whole bool) {
	if f.stalled != nil {
		<-f.stalled
	}
	return f.stalled == nil
}

package faultproxy

import (
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A link is a client's connection and the one to the target that goes with it.
type link struct {
	client, server net.Conn
	trap           atomic.Pointer[trap] // once set, no reply passes
	closed         chan struct{}
	close          func()
}

func newLink(client, server net.Conn) *link {
	l := &link{client: client, server: server, closed: make(chan struct{})}
	l.close = sync.OnceFunc(func() {
		_ = client.Close()
		_ = server.Close()
		close(l.closed)
	})
	return l
}

// hold cuts the client off, and offers its request for delivery until the link closes.
func (l *link) hold(request []byte, held chan<- func()) {
	_ = l.client.Close()
	held <- func() {
		_, _ = l.server.Write(request)
		<-l.closed // by the reply
	}
	<-l.closed
}

func (p *Proxy) serve(client net.Conn) {
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		_ = client.Close()
		return
	}
	l := newLink(client, server)
	p.mu.Lock()
	p.links[l] = true
	if p.down {
		l.close()
	}
	p.mu.Unlock()

	var directions sync.WaitGroup
	directions.Go(func() {
		p.relay(l, client, server, &p.requestDelay, func(request []byte) bool {
			if l.trap.Load() != nil {
				return true
			}
			t := p.takeTrap(request)
			l.trap.Store(t)
			if t != nil && t.held != nil {
				l.hold(slices.Clone(request), t.held)
			}
			return t == nil || t.deliver
		})
	})
	directions.Go(func() { p.relay(l, server, client, &p.replyDelay, func([]byte) bool { return l.trap.Load() == nil }) })
	directions.Wait()

	p.mu.Lock()
	delete(p.links, l)
	p.mu.Unlock()
	if t := l.trap.Load(); t != nil {
		close(t.sprung)
	}
}

type chunk struct {
	data []byte
	due  time.Time
}

// relay copies until either side closes or pass refuses a chunk, and then closes the link.
// It reads ahead, so that a delay costs latency and no bandwidth.
func (p *Proxy) relay(l *link, from, to net.Conn, delay *atomic.Int64, pass func([]byte) bool) {
	chunks := make(chan chunk, 256)
	p.running.Go(func() {
		defer close(chunks)
		buffer := make([]byte, 64<<10)
		for {
			n, err := from.Read(buffer)
			if err != nil || !pass(buffer[:n]) {
				return
			}
			chunks <- chunk{slices.Clone(buffer[:n]), time.Now().Add(time.Duration(delay.Load()))}
		}
	})
	for c := range chunks {
		time.Sleep(time.Until(c.due))
		if _, err := to.Write(c.data); err != nil {
			l.close()
		}
	}
	l.close()
}

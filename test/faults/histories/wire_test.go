package histories

import (
	"bytes"
	"context"
	"errors"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/jackc/pgx/v5/pgproto3"
)

var errCut = errors.New("the connection is cut")

// A wire is one process's way to Postgres. It reads the protocol, and hands each round trip that
// can touch the history's key to carry.
type wire struct {
	backends *backends
	key      []byte
	// carry returns the reply for the client, or an error to cut it off.
	carry func(*trip) (reply, error)

	serving sync.WaitGroup

	mu    sync.Mutex // guards the fields below
	links []*link
	down  bool
}

// A link is one connection.
type link struct {
	client net.Conn

	mu      sync.Mutex // guards backend, and is held while that works
	backend *backend   // nil once the session has ended
	pool    *backends
}

// A trip is a request up to the point at which its client waits for the reply.
type trip struct {
	*link
	request    []pgproto3.FrontendMessage
	statements []string
	namesKey   bool
	// delayed keeps the session open after its client has gone, until the request has arrived.
	delayed bool
}

func (w *wire) dial(context.Context, string, string) (net.Conn, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.down {
		return nil, syscall.ECONNREFUSED
	}
	near, far := net.Pipe()
	l := &link{client: far, pool: w.backends}
	w.links = append(w.links, l)
	w.serving.Go(func() {
		defer far.Close()
		w.serve(l)
	})
	return near, nil
}

// setDown cuts every connection, open or new, until it is called with false.
func (w *wire) setDown(down bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.down = down; down {
		for _, l := range w.links {
			_ = l.client.Close()
		}
	}
}

func (w *wire) isDown() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.down
}

// endTransactions ends the sessions that are idle in a transaction, as Postgres does after a lease.
func (w *wire) endTransactions() {
	w.mu.Lock()
	links := slices.Clone(w.links)
	w.mu.Unlock()
	for _, l := range links {
		if l.idleInTx() {
			l.end()
		}
	}
}

func (w *wire) serve(l *link) {
	client := pgproto3.NewBackend(l.client, l.client)
	t := &trip{link: l}
	defer func() {
		if !t.delayed {
			l.end()
		}
	}()
	if !l.greet(client) {
		return
	}
	for prepared := map[string]string{}; ; {
		t = &trip{link: l}
		if err := w.read(client, t, prepared); err != nil {
			return
		}
		carry := (*trip).send
		if len(t.statements) > 0 && (t.namesKey || l.idleInTx() || beginsTx.MatchString(t.statements[0]) && len(t.request) == 1) {
			carry = w.carry
		}
		r, err := carry(t)
		if err == nil {
			_, err = l.client.Write(r.bytes)
		}
		if err != nil {
			return
		}
	}
}

var beginsTx = regexp.MustCompile(`(?i)^begin`)

// greet answers a client's start-up. A request to cancel a statement is lost.
func (l *link) greet(client *pgproto3.Backend) bool {
	first, _ := client.ReceiveStartupMessage()
	if _, ok := first.(*pgproto3.StartupMessage); !ok {
		return false
	}
	b, err := l.pool.take()
	if err != nil {
		return false
	}
	client.Send(&pgproto3.AuthenticationOk{})
	for name, value := range b.ParameterStatuses {
		client.Send(&pgproto3.ParameterStatus{Name: name, Value: value})
	}
	// Like a pooler, the wire hides the process ID. That spares each connection a scan of pg_settings.
	client.Send(&pgproto3.BackendKeyData{SecretKey: b.SecretKey})
	client.Send(&pgproto3.ReadyForQuery{TxStatus: 'I'})
	l.mu.Lock()
	l.backend = b
	l.mu.Unlock()
	return client.Flush() == nil
}

// read fills t with the client's next request. prepared holds the client's statements by name.
func (w *wire) read(client *pgproto3.Backend, t *trip, prepared map[string]string) error {
	for {
		message, err := client.Receive()
		if err != nil {
			return err
		}
		// A message is valid only until the next is received.
		switch m := message.(type) {
		case *pgproto3.Parse:
			if w.backends.rewrite != nil {
				m.Query = w.backends.rewrite(m.Query)
			}
			prepared[m.Name] = m.Query
			message = &pgproto3.Parse{Name: m.Name, Query: m.Query, ParameterOIDs: slices.Clone(m.ParameterOIDs)}
		case *pgproto3.Bind:
			t.statements = append(t.statements, prepared[m.PreparedStatement])
			bind := *m
			bind.Parameters = nil
			for _, parameter := range m.Parameters {
				bind.Parameters = append(bind.Parameters, bytes.Clone(parameter))
				t.namesKey = t.namesKey || bytes.Contains(parameter, w.key)
			}
			message = &bind
		case *pgproto3.Describe:
			message = new(*m)
		case *pgproto3.Close:
			message = new(*m)
		case *pgproto3.Query:
			t.statements, t.request = append(t.statements, m.String), append(t.request, new(*m))
			return nil
		case *pgproto3.Sync:
			t.request = append(t.request, m)
			return nil
		case *pgproto3.Terminate:
			return errCut
		}
		t.request = append(t.request, message)
	}
}

// send delivers the request, and waits for Postgres to answer it.
func (t *trip) send() (reply, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.backend == nil {
		return reply{}, errCut
	}
	return t.backend.exchange(t.request)
}

// String names the trip's statements, for whoever reads a history.
func (t *trip) String() string {
	var names []string
	for _, sql := range t.statements {
		name, _, _ := strings.Cut(strings.TrimPrefix(sql, "-- name: "), " ")
		names = append(names, name)
	}
	return strings.Join(names, " ")
}

func (l *link) idleInTx() bool {
	if !l.mu.TryLock() {
		return false
	}
	defer l.mu.Unlock()
	return l.backend != nil && l.backend.TxStatus != 'I'
}

// end ends the session, which rolls its transaction back.
func (l *link) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.backend != nil {
		l.pool.release(l.backend)
		l.backend = nil
	}
}

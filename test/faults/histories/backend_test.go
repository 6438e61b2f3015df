package histories

import (
	"context"
	"errors"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgidem/pgidem/internal/conns"
)

// backends are connections to Postgres that outlive their clients, as behind a session pooler.
// A history cuts and opens a dozen, and a new server process for each would be most of its cost.
type backends struct {
	config *pgconn.Config
	// rewrite changes each statement on its way, to take a safeguard out. It may be nil.
	rewrite func(sql string) string

	mu   sync.Mutex
	idle []*backend
}

type backend struct {
	*pgconn.HijackedConn
	prepared map[string]bool
	spoilt   bool
}

// A reply is all that Postgres answers to one request.
type reply struct {
	bytes []byte
	// inTx says that a transaction is open, so that the request has committed nothing.
	inTx    bool
	metLock bool
}

func (p *backends) take() (*backend, error) {
	p.mu.Lock()
	if last := len(p.idle) - 1; last >= 0 {
		defer p.mu.Unlock()
		b := p.idle[last]
		p.idle = p.idle[:last]
		return b, nil
	}
	p.mu.Unlock()

	conn, err := pgconn.ConnectConfig(context.Background(), p.config)
	if err != nil {
		return nil, err
	}
	hijacked, err := conn.Hijack()
	return &backend{HijackedConn: hijacked, prepared: map[string]bool{}}, err
}

// release does what Postgres does when a client has gone, and keeps the connection.
func (p *backends) release(b *backend) {
	reset := "RESET ALL"
	if b.TxStatus != 'I' {
		reset = "ROLLBACK; " + reset
	}
	if _, err := b.exchange([]pgproto3.FrontendMessage{&pgproto3.Query{String: reset}}); err != nil || b.spoilt {
		_ = b.Conn.Close()
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, b)
}

func (p *backends) close() {
	for _, b := range p.idle {
		_ = b.Conn.Close()
	}
}

func (b *backend) exchange(request []pgproto3.FrontendMessage) (reply, error) {
	prepares := false
	for _, message := range request {
		switch m := message.(type) {
		case *pgproto3.Parse:
			// pgx names a statement by its text, so an earlier client's serves this one.
			if b.prepared[m.Name] {
				message = &pgproto3.Parse{}
			} else if m.Name != "" {
				b.prepared[m.Name], prepares = true, true
			}
		case *pgproto3.Close:
			delete(b.prepared, m.Name)
		}
		b.Frontend.Send(message)
	}

	var r reply
	for err := b.Frontend.Flush(); ; {
		var message pgproto3.BackendMessage
		if err == nil {
			message, err = b.Frontend.Receive()
		}
		if err == nil {
			r.bytes, err = message.Encode(r.bytes)
		}
		if err != nil {
			b.spoilt = true
			return r, errors.Join(errCut, err)
		}
		switch m := message.(type) {
		case *pgproto3.ErrorResponse:
			b.spoilt = b.spoilt || prepares
			r.metLock = conns.MayBeLockTimeout(pgconn.ErrorResponseToPgError(m))
		case *pgproto3.ReadyForQuery:
			b.TxStatus, r.inTx = m.TxStatus, m.TxStatus != 'I'
			return r, nil
		}
	}
}

package send

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgidem/pgidem/internal/conns"
)

var (
	begin    = Command("BEGIN ISOLATION LEVEL READ COMMITTED")
	commit   = Command("COMMIT")
	rollback = Command("ROLLBACK")
)

// Alone commits statements as one transaction, outside any group. If the connection is lost they
// are sent again, so a write must recognise its own earlier effect.
func (s *Sender) Alone(ctx context.Context, lockWait time.Duration, statements ...Statement) error {
	return s.describeWait(lockWait, s.own.Send(ctx, conns.Single, func(ctx context.Context, conn *pgx.Conn) error {
		return s.transact(ctx, conn, lockWait, statements)
	}))
}

// ReadLarge is Alone for a read of so many bytes. It waits for its turn for as long as Postgres
// answers others. Only then does its time begin.
func (s *Sender) ReadLarge(ctx context.Context, bytes int, read ...Statement) error {
	waiting, stop := s.own.WhileAnswering(ctx)
	defer stop()
	return s.describe(s.own.Send(waiting, conns.Large, func(_ context.Context, conn *pgx.Conn) error {
		ctx, cancel := WithTimeout(ctx, bytes)
		defer cancel()
		err := s.transact(ctx, conn, conns.Timeout, read)
		if ctx.Err() != nil {
			stop() // there is no time to send it again
		}
		return err
	}))
}

// transact runs statements as one transaction under the settings, on a connection of the Sender's own.
func (s *Sender) transact(ctx context.Context, conn *pgx.Conn, lockWait time.Duration, statements []Statement) error {
	data := conn.PgConn().CustomData()
	session, brief := data[sessionMark], lockWait == BriefWait
	if session == pinned && brief && len(statements) == 1 {
		return statements[0](ctx, qualifying{conn, &s.names})
	}
	all := append(make([]Statement, 0, len(statements)+3), begin)
	switch {
	case session == nil || !brief:
		all = append(all, Pin(lockWait))
	case session == pinnable:
		all = append(all, pinSession)
	}
	// pgx prepares a pipeline before any of it runs, so under the session's shorter lock timeout.
	if session == pinned && lockWait > BriefWait {
		if err := s.pipeline(ctx, conn, all...); err != nil {
			return err
		}
		all = nil
	}
	err := s.pipeline(ctx, conn, append(append(all, statements...), commit)...)
	if err == nil && session == pinnable && brief {
		data[sessionMark] = pinned
	}
	return err
}

// HookMayRedirect reports whether the pool's hook may give its connections a search_path that counts.
func (s *Sender) HookMayRedirect() bool { return s.cfg.Schema == "" && s.own.Prepares() }

// HookReadsCaller reports whether that hook has asked for a value of its context.
func (s *Sender) HookReadsCaller() bool { return s.own.PreparesByCaller() }

// ReadAsCaller is Alone for a read of the tables that the caller's transactions use. It needs none
// of the application's connections: it runs the pool's hook on its own, and rolls the hook's settings back.
func (s *Sender) ReadAsCaller(ctx context.Context, read ...Statement) error {
	if !s.HookMayRedirect() {
		return s.Alone(ctx, BriefWait, read...)
	}
	var hookErr error
	err := s.own.Send(ctx, conns.Single, func(ctx context.Context, conn *pgx.Conn) error {
		if err := begin(ctx, conn); err != nil {
			return err
		}
		if hookErr = s.own.PrepareFor(ctx, conn); hookErr != nil {
			return rollback(ctx, conn)
		}
		return s.pipeline(ctx, conn, slices.Concat([]Statement{Pin(BriefWait)}, read, []Statement{rollback})...)
	})
	if err == nil && hookErr != nil {
		return fmt.Errorf("%w: %w", ErrHookFailed, hookErr)
	}
	return s.describeWait(BriefWait, err)
}

type unattendedKey struct{}

// Unattended marks the context of a chore that no caller asked for. Under it Once leaves the
// application's pool alone, whose hooks may need a caller's values, and may send statements twice.
func Unattended(ctx context.Context) context.Context {
	return context.WithValue(ctx, unattendedKey{}, true)
}

// choreTimeout bounds a transaction of a chore.
const choreTimeout = 6 * conns.Timeout

// Once commits an operator's statements on the application's pool, since they may take long and
// the Sender's own connections are for live work. They bring their own settings. They take effect
// once at most, so that what they report is what they did.
func (s *Sender) Once(ctx context.Context, statements ...Statement) error {
	if ctx.Value(unattendedKey{}) != nil {
		ctx, cancel := context.WithTimeout(ctx, choreTimeout)
		defer cancel()
		return s.describe(s.own.Send(ctx, conns.Large, func(ctx context.Context, conn *pgx.Conn) error {
			return s.transact(ctx, conn, conns.Timeout, statements)
		}))
	}
	send := func(conn *pgxpool.Conn) error {
		defer conn.Release()
		err := s.pipeline(ctx, conn, slices.Concat([]Statement{begin}, statements, []Statement{commit})...)
		if err != nil && conns.Classify(err) != conns.Lost {
			_ = rollback(ctx, conn) // if this fails, Release closes the connection
		}
		return err
	}
	conn, err := s.app.Acquire(ctx) // a replica will do for reading
	if err != nil {
		return fmt.Errorf("no connection: %w", err)
	}
	if err = send(conn); err != nil && conns.Classify(err) == conns.Misdirected {
		if writable, borrowErr := s.own.Borrow(ctx, s.app); borrowErr == nil {
			err = send(writable.Conn)
		}
	}
	return s.describe(err)
}

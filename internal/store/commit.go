package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgidem/pgidem/db"
	"github.com/pgidem/pgidem/internal/conns"
)

const (
	// briefWait is the lock timeout of a statement that others may be queued behind.
	briefWait = 50 * time.Millisecond
	// probeWait is that of one key's write, which may have met a long transaction and can ask again.
	probeWait = 5 * time.Millisecond
)

var (
	begin    = control("BEGIN ISOLATION LEVEL READ COMMITTED")
	commit   = control("COMMIT")
	rollback = control("ROLLBACK")
)

func pinSettings(lockTimeout time.Duration) statement {
	return exec((*db.Queries).PinSettings, setting(lockTimeout))
}

// commit runs statements as one transaction, on a connection of the Store's own. If the connection
// is lost they are sent again: each recognises its own token.
func (s *Store) commit(ctx context.Context, class conns.Class, lockTimeout time.Duration, statements ...statement) error {
	return describe(s.own.Send(ctx, class, func(ctx context.Context, conn *pgx.Conn) (err error) {
		if class == conns.Grouped && len(statements) == 1 && isPinned(conn) { // a transaction by itself
			err = statements[0](ctx, qualifying{conn, s.names})
		} else {
			err = s.transact(ctx, conn, lockTimeout, statements...)
		}
		if err != nil && MayHaveCommitted(err) {
			s.unanswered.Add(1)
		}
		return err
	}))
}

func (s *Store) transact(ctx context.Context, conn *pgx.Conn, lockTimeout time.Duration, statements ...statement) error {
	all := append(make([]statement, 0, len(statements)+3), begin)
	if lockTimeout != briefWait || !isPinned(conn) {
		all = append(all, pinSettings(lockTimeout))
	}
	// pgx prepares a pipeline before any of it runs, so under the session's shorter lock timeout.
	if lockTimeout > briefWait && isPinned(conn) {
		if err := s.pipeline(ctx, conn, all...); err != nil {
			return err
		}
		all = nil
	}
	return s.pipeline(ctx, conn, append(append(all, statements...), commit)...)
}

// pinnedMark is in the custom data of a connection whose session has the settings for briefWait.
const pinnedMark = "pgidem.pinned"

func isPinned(conn *pgx.Conn) bool { return conn.PgConn().CustomData()[pinnedMark] != nil }

// setUp runs on each new connection.
func (s *Store) setUp(ctx context.Context, conn *pgx.Conn) error {
	if err := s.pipeline(ctx, conn, requireWritable, s.detectCitus); err != nil || s.citus.Load() || s.own.HooksEachUse() {
		return describe(err)
	}
	rows, err := db.New(conn).PinSession(ctx, db.PinSessionParams{LockTimeoutMs: setting(briefWait), AnnouncedPid: int64(conn.PgConn().PID())})
	if rows == 1 {
		conn.PgConn().CustomData()[pinnedMark] = true
	}
	return err
}

// commitUnbatched commits statements outside any batch.
func (s *Store) commitUnbatched(ctx context.Context, statements ...statement) error {
	return s.commit(ctx, conns.Single, briefWait, statements...)
}

package store

import (
	"context"
	"slices"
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
	ms := setting(lockTimeout)
	return func(ctx context.Context, conn db.DBTX) error {
		return db.New(conn).PinSettings(ctx, ms)
	}
}

// commit runs statements as one transaction in one round trip, on a connection of the Store's
// own. If the connection is lost they are sent again: each recognises its own token.
func (s *Store) commit(ctx context.Context, class conns.Class, lockTimeout time.Duration, statements ...statement) error {
	return describe(s.own.Send(ctx, class, func(ctx context.Context, conn *pgx.Conn) error {
		err := s.transact(ctx, conn, lockTimeout, statements...)
		if err != nil && MayHaveCommitted(err) {
			s.unanswered.Add(1)
		}
		return err
	}))
}

func (s *Store) transact(ctx context.Context, conn *pgx.Conn, lockTimeout time.Duration, statements ...statement) error {
	return s.pipeline(ctx, conn, slices.Concat([]statement{begin, pinSettings(lockTimeout)}, statements, []statement{commit})...)
}

// commitUnbatched commits statements outside any batch.
func (s *Store) commitUnbatched(ctx context.Context, statements ...statement) error {
	return s.commit(ctx, conns.Single, briefWait, statements...)
}

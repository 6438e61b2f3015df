package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgidem/pgidem/db"
)

const (
	// briefWait is the lock timeout of a statement that others may be queued behind.
	briefWait = 50 * time.Millisecond
	// probeWait is that of a claim which may have met a long transaction, and can ask again.
	probeWait = 5 * time.Millisecond
	// maxSends covers a connection that died while idle, and then a reply that is lost.
	maxSends = 3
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
// own. If the connection is lost it sends them again: each recognises its own token.
func (s *Store) commit(ctx context.Context, pool *pgxpool.Pool, lockTimeout time.Duration, statements ...statement) error {
	statements = slices.Concat([]statement{begin, pinSettings(lockTimeout)}, statements, []statement{commit})
	err := s.send(ctx, pool, statements)
	for sends := 1; sends < maxSends && err != nil && IsConnectionLoss(err) && !neverConnected(err) && ctx.Err() == nil; sends++ {
		pool.Reset() // its other connections have most likely gone too
		again := s.send(ctx, pool, statements)
		if neverConnected(again) {
			break // err is the one that says that the statements may have taken effect
		}
		err = again
	}
	return describe(err)
}

func (s *Store) send(ctx context.Context, pool *pgxpool.Pool, statements []statement) error {
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return fmt.Errorf("%w: %w", errNoConnection, err)
	}
	defer conn.Release()
	err = s.pipeline(ctx, conn, statements...)
	if err != nil && !IsConnectionLoss(err) {
		_ = rollback(ctx, conn) // if this fails, Release closes the connection
	}
	return err
}

// commitUnbatched commits statements outside any batch.
func (s *Store) commitUnbatched(ctx context.Context, statements ...statement) error {
	return s.commit(ctx, s.single, briefWait, statements...)
}

package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/pgidem/pgidem/db"
	"github.com/pgidem/pgidem/internal/conns"
)

// maxGroupedResult is the most that one key adds to a batch or to its reply. What is larger travels
// apart, with time for its size.
const maxGroupedResult = 64 << 10

// LoadResult returns the result of a row that is done, and reads it if it was too large to come
// along. It returns ErrBusy if the key has been replaced since.
func (s *Store) LoadResult(ctx context.Context, id ID, row Row) ([]byte, error) {
	return loadResult(id, row, func(read statement) error { return s.readLarge(ctx, row.resultBytes, read) })
}

// LoadResult is Store.LoadResult inside the transaction.
func (t *Tx) LoadResult(ctx context.Context, id ID, row Row) ([]byte, error) {
	return loadResult(id, row, func(read statement) error {
		ctx, cancel := WithTimeout(ctx, row.resultBytes)
		defer cancel()
		return t.send(ctx, pinned(Timeout, read)...)
	})
}

func loadResult(id ID, row Row, send func(statement) error) ([]byte, error) {
	if len(row.Result) == row.resultBytes {
		return row.Result, nil
	}
	var result []byte
	err := send(intoOptional(&result, (*db.Queries).ReadResult, db.ReadResultParams{Key: id.Key, Scope: id.Scope, Token: row.Token}))
	if err == nil && result == nil {
		return nil, ErrBusy
	}
	return result, err
}

// readLarge waits for its turn for as long as Postgres answers others. Only then does its time begin.
func (s *Store) readLarge(ctx context.Context, bytes int, read statement) error {
	waiting, stop := s.own.WhileAnswering(ctx)
	defer stop()
	return describe(s.own.Send(waiting, conns.Large, func(_ context.Context, conn *pgx.Conn) error {
		ctx, cancel := WithTimeout(ctx, bytes)
		defer cancel()
		err := s.transact(ctx, conn, Timeout, read)
		if ctx.Err() != nil {
			stop() // there is no time to send it again
		}
		return err
	}))
}

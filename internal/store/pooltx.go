package store

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// beginWithClaim returns a transaction whose BEGIN travels with its first statements, which saves
// a round trip. The Store ends it and releases the connection itself.
func (s *Store) beginWithClaim(ctx context.Context, pool *pgxpool.Pool) (*Tx, error) {
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	handle, err := txHandle(ctx, conn.Conn())
	if err != nil {
		conn.Release()
		return nil, err
	}

	unsent, ended := []statement{control("BEGIN")}, false
	end := func(ctx context.Context, command string) error {
		if ended {
			return pgx.ErrTxClosed
		}
		ended = true
		defer conn.Release() // which closes a connection that is still in its transaction
		tag, err := conn.Exec(ctx, command)
		if err == nil && command == "commit" && tag.String() == "ROLLBACK" {
			return pgx.ErrTxCommitRollback
		}
		return err
	}
	return &Tx{
		Pgx: handle, Own: true, store: s, idleLimit: s.cfg.Lease,
		Commit:   func(ctx context.Context) error { return end(ctx, "commit") },
		Rollback: func(ctx context.Context) error { return end(ctx, "rollback") },
		send: func(ctx context.Context, statements ...statement) error {
			statements, unsent = slices.Concat(unsent, statements), nil
			return describe(s.pipeline(ctx, handle, statements...))
		},
	}, nil
}

// txHandle returns a pgx.Tx for whichever transaction conn is in. pgx makes one only in a round
// trip, so each connection keeps one, begun with an empty query and never ended.
func txHandle(ctx context.Context, conn *pgx.Conn) (pgx.Tx, error) {
	const name = "pgidem.tx"
	kept := conn.PgConn().CustomData()
	if handle, ok := kept[name].(pgx.Tx); ok {
		return handle, nil
	}
	handle, err := conn.BeginTx(ctx, pgx.TxOptions{BeginQuery: ";"})
	if err == nil {
		kept[name] = handle
	}
	return handle, err
}

package send

import (
	"cmp"
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgidem/pgidem/internal/conns"
)

// beginOnPool returns a transaction that the Sender ends itself, and then releases its connection.
// With a command it begins at once. With none, BEGIN travels with its first statements, which
// saves a round trip.
func (s *Sender) beginOnPool(ctx context.Context, pool *pgxpool.Pool, command string) (*Tx, error) {
	conn, err := s.own.Borrow(ctx, pool)
	if err != nil {
		return nil, err
	}
	handle, err := prepareTx(ctx, conn, command)
	if err != nil {
		conn.Release()
		return nil, err
	}

	var unsent []Statement
	if command == "" {
		unsent = []Statement{Command("BEGIN")}
	}
	ended := false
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
		return conn.Observe(ctx, err)
	}
	return &Tx{
		Pgx: handle, Own: true, IdleLimit: s.cfg.Lease,
		Commit:   func(ctx context.Context) error { return end(ctx, "commit") },
		Rollback: func(ctx context.Context) error { return end(ctx, "rollback") },
		send: func(ctx context.Context, statements ...Statement) error {
			if ended {
				return pgx.ErrTxClosed
			}
			statements, unsent = slices.Concat(unsent, statements), nil
			return s.describe(conn.Observe(ctx, s.pipeline(ctx, handle, statements...)))
		},
	}, nil
}

// prepareTx runs command, if there is one, and returns a pgx.Tx for whichever transaction conn is
// in. pgx makes one only in a round trip, so each connection keeps its first, and never ends it.
func prepareTx(ctx context.Context, conn conns.Borrowed, command string) (pgx.Tx, error) {
	const name = "pgidem.tx"
	kept := conn.Conn.Conn().PgConn().CustomData()
	handle, _ := kept[name].(pgx.Tx)
	if handle != nil && command == "" {
		return handle, nil
	}
	ctx, cancel := WithTimeout(ctx, 0)
	defer cancel()
	if handle != nil {
		_, err := conn.Exec(ctx, command)
		return handle, conn.Observe(ctx, err)
	}
	handle, err := conn.Conn.Conn().BeginTx(ctx, pgx.TxOptions{BeginQuery: cmp.Or(command, ";")})
	if err == nil {
		kept[name] = handle
	}
	return handle, conn.Observe(ctx, err)
}

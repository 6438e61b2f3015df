package conns

import (
	"context"
	"database/sql"
	"net"

	"github.com/jackc/pgx/v5"
)

// BorrowedSQL is a connection of an application's *sql.DB, which may have it from a pgxpool.Pool.
type BorrowedSQL struct {
	*sql.Conn
	socket net.Conn // nil unless the driver is pgx's
}

// BorrowSQL returns a connection for one transaction.
func BorrowSQL(ctx context.Context, from *sql.DB) (b BorrowedSQL, err error) {
	if b.Conn, err = from.Conn(ctx); err != nil {
		return b, err
	}
	err = b.Raw(func(driverConn any) error {
		if c, ok := driverConn.(interface{ Conn() *pgx.Conn }); ok {
			b.socket = c.Conn().PgConn().Conn()
		}
		return nil
	})
	return b, err
}

// Release returns the connection. err is that of the transaction's BEGIN, COMMIT or ROLLBACK.
// pgx gives up a connection on which one of those gets no answer.
func (b BorrowedSQL) Release(err error) {
	if err != nil && SQLState(err) == "" && Classify(err) == Lost && b.socket != nil {
		hangUpSoon(b.socket)
	}
	_ = b.Close() // fails only if it is closed already
}

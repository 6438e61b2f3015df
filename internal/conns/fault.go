package conns

import (
	"cmp"
	"errors"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// ErrReadOnly reports a server that takes no writes.
var ErrReadOnly = errors.New("the connection is read-only: connect to the primary")

var errNoConnection = errors.New("no connection")

// A Fault is what an error means for a transaction and for its connection.
type Fault int

const (
	// Refused means that the transaction did not commit, for a reason of its own. The connection is good.
	Refused Fault = iota
	// Unsent means that there was no connection, so nothing took effect.
	Unsent
	// Misdirected means that the transaction did not commit because the connection is no good.
	// It is safe to send it again on another.
	Misdirected
	// Lost means that the connection is no good, and that the transaction may have committed, or
	// still may. Only what recognises its own earlier effect can be sent again.
	Lost
)

// Classify judges an error from any driver. When in doubt it says Lost, which promises nothing.
func Classify(err error) Fault {
	state := SQLState(err)
	switch {
	case errors.Is(err, errNoConnection):
		return Unsent
	case errors.Is(err, pgx.ErrTxCommitRollback):
		return Refused
	case errors.Is(err, ErrReadOnly), isStalePlan(err):
		return Misdirected
	}
	switch state {
	case pgerrcode.ReadOnlySQLTransaction,
		pgerrcode.IdleInTransactionSessionTimeout, // ends a session between statements, never in its commit
		pgerrcode.InvalidSQLStatementName,         // a pooler has changed the session behind the connection
		pgerrcode.DuplicatePreparedStatement:
		return Misdirected
	case "",
		pgerrcode.StatementCompletionUnknown,
		pgerrcode.AdminShutdown, pgerrcode.CrashShutdown, pgerrcode.CannotConnectNow, // a proxy may pass these on as plain errors
		pgerrcode.InternalError, // how Supavisor and Pgpool-II report their own failures
		pgerrcode.SystemError:   // and PgCat
		return Lost
	}
	if pgerrcode.IsConnectionException(state) || isFatal(err) {
		return Lost
	}
	return Refused
}

// SQLState returns the code that the server answered with, through any driver, or "".
func SQLState(err error) string {
	var answer interface{ SQLState() string }
	if errors.As(err, &answer) {
		return answer.SQLState()
	}
	var fields interface{ Field(byte) string } // bun's pgdriver
	if errors.As(err, &fields) {
		return fields.Field('C')
	}
	return ""
}

// MayBeLockTimeout reports a lock timeout, or a cancel. If the timeout passes just as one lock is granted
// and the statement then waits for another, Postgres forgets it and blames the user. That happens in the
// queue for a row. Only the message tells such a cancel from a statement timeout.
func MayBeLockTimeout(err error) bool {
	state := SQLState(err)
	return state == pgerrcode.LockNotAvailable || state == pgerrcode.QueryCanceled && strings.Contains(err.Error(), "due to user request")
}

// isFatal reports an answer that ends the session. It may come in place of a commit's own.
func isFatal(err error) bool {
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok {
		severity := cmp.Or(answer.SeverityUnlocalized, answer.Severity)
		return severity == "FATAL" || severity == "PANIC"
	}
	var answer interface{ Fatal() bool } // lib/pq's
	return errors.As(err, &answer) && answer.Fatal()
}

// isStalePlan reports a statement that was prepared before a migration changed its columns.
func isStalePlan(err error) bool {
	answer, ok := errors.AsType[*pgconn.PgError](err)
	return ok && answer.Code == pgerrcode.FeatureNotSupported && answer.Routine == "RevalidateCachedQuery"
}

package send

import (
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/pgidem/pgidem/internal/conns"
)

var (
	// ErrBusy means that a statement gave up waiting for another transaction's lock: ask again.
	ErrBusy = errors.New("another transaction is writing this key")
	// ErrOverloaded means that a claim was not sent, since too many jobs are waiting.
	ErrOverloaded = fmt.Errorf("overloaded: %d claims are waiting for Postgres already", maxQueued)
	// ErrHookFailed means that the application's pool would give this caller no connection.
	ErrHookFailed = errors.New("the pool's PrepareConn or BeforeAcquire failed")
)

// describe adds the fix to the errors that have one.
func (s *Sender) describe(err error) error {
	if err == nil {
		return nil
	}
	switch conns.SQLState(err) {
	case pgerrcode.LockNotAvailable:
		s.MetLock()
		return ErrBusy
	case pgerrcode.UndefinedTable, pgerrcode.UndefinedColumn, pgerrcode.UndefinedFunction, pgerrcode.InvalidSchemaName:
		return fmt.Errorf("pgidem's tables are missing or out of date: run `idemctl migrate up` or migrations.Up, with the schema that the client uses; if that changes nothing, `idemctl doctor` names what is missing: %w", err)
	case pgerrcode.InsufficientPrivilege:
		return fmt.Errorf("the database role lacks a privilege, and `idemctl doctor` prints the grant: %w", err)
	case pgerrcode.ReadOnlySQLTransaction:
		return fmt.Errorf("%w: %w", conns.ErrReadOnly, err)
	case pgerrcode.InvalidSQLStatementName, pgerrcode.DuplicatePreparedStatement:
		return fmt.Errorf("a pooler that cannot keep prepared statements needs default_query_exec_mode=exec in the URL: %w", err)
	default:
		return err
	}
}

// describeWait is describe for a transaction of the Sender's own. A caller who waits only briefly
// for locks asks again, and to it a deadlock or a cancel is one more wait that has failed.
func (s *Sender) describeWait(lockWait time.Duration, err error) error {
	err = s.describe(err)
	if err != nil && lockWait <= BriefWait && (conns.SQLState(err) == pgerrcode.DeadlockDetected || conns.MayBeLockTimeout(err)) {
		return ErrBusy
	}
	return err
}

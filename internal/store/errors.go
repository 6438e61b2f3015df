package store

import (
	"errors"
	"fmt"

	"github.com/jackc/pgerrcode"

	"github.com/pgidem/pgidem/internal/conns"
)

var (
	// ErrBusy means that another transaction is writing the key, or just has: ask again.
	// It is neither a lost lease nor proof of a running one.
	ErrBusy = errors.New("another transaction is writing this key")

	// ErrNotHeld means that the token no longer holds the key.
	ErrNotHeld = errors.New("the token no longer holds the key")

	errOverloaded = fmt.Errorf("overloaded: %d claims are waiting for Postgres already", maxQueuedClaims)
)

// IsConnectionLoss reports an error that the connection is to blame for, and not the statement.
func IsConnectionLoss(err error) bool { return conns.Classify(err) != conns.Refused }

// MayHaveCommitted reports an error after which a transaction may or may not have taken effect.
func MayHaveCommitted(err error) bool { return conns.Classify(err) == conns.Lost }

// IsSerializationFailure reports an error that asks for the whole transaction to be run again.
func IsSerializationFailure(err error) bool {
	state := conns.SQLState(err)
	return state == pgerrcode.SerializationFailure || state == pgerrcode.DeadlockDetected
}

// describe adds the fix to the errors that have one.
func describe(err error) error {
	if err == nil {
		return nil
	}
	switch conns.SQLState(err) {
	case pgerrcode.LockNotAvailable:
		return ErrBusy
	case pgerrcode.UndefinedTable, pgerrcode.UndefinedColumn, pgerrcode.UndefinedFunction, pgerrcode.InvalidSchemaName:
		return fmt.Errorf("pgidem's tables are missing or out of date: run `idemctl migrate up` or migrations.Up, with the schema that the client uses: %w", err)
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

// neverConnected reports that nothing was sent.
func neverConnected(err error) bool { return err != nil && conns.Classify(err) == conns.Unsent }

// isRefusal reports an error that one statement of a batch may be to blame for.
func isRefusal(err error) bool {
	return err != nil && (errors.Is(err, ErrBusy) || !IsConnectionLoss(err))
}

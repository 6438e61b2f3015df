package store

import (
	"errors"
	"fmt"

	"github.com/jackc/pgerrcode"
)

var (
	// ErrBusy means that another transaction is writing the key, or just has: ask again.
	// It is neither a lost lease nor proof of a running one.
	ErrBusy = errors.New("another transaction is writing this key")

	// ErrNotHeld means that the token no longer holds the key.
	ErrNotHeld = errors.New("the token no longer holds the key")

	errNoConnection = errors.New("no connection")
	errOverloaded   = fmt.Errorf("overloaded: %d claims are waiting for Postgres already", maxQueuedClaims)
)

// sqlState returns the SQLSTATE that the server answered with, through any driver, or "".
func sqlState(err error) string {
	var answer interface{ SQLState() string }
	if errors.As(err, &answer) {
		return answer.SQLState()
	}
	return ""
}

// IsConnectionLoss reports an error after which a statement may or may not have taken effect.
func IsConnectionLoss(err error) bool {
	state := sqlState(err)
	return state == "" || pgerrcode.IsConnectionException(state) ||
		state == pgerrcode.AdminShutdown || state == pgerrcode.CrashShutdown
}

// IsSerializationFailure reports an error that asks for the whole transaction to be run again.
func IsSerializationFailure(err error) bool {
	state := sqlState(err)
	return state == pgerrcode.SerializationFailure || state == pgerrcode.DeadlockDetected
}

// describe adds the fix to the errors that have one.
func describe(err error) error {
	if err == nil {
		return nil
	}
	switch sqlState(err) {
	case pgerrcode.LockNotAvailable:
		return ErrBusy
	case pgerrcode.UndefinedTable, pgerrcode.UndefinedColumn, pgerrcode.InvalidSchemaName:
		return fmt.Errorf("pgidem's tables are missing or out of date: run `idemctl migrate up` or migrations.Up, with the schema that the client uses: %w", err)
	case pgerrcode.InsufficientPrivilege:
		return fmt.Errorf("the database role lacks a privilege, and `idemctl doctor` prints the grant: %w", err)
	case pgerrcode.ReadOnlySQLTransaction:
		return fmt.Errorf("the connection is read-only: connect to the primary: %w", err)
	default:
		return err
	}
}

// neverConnected reports that nothing was sent.
func neverConnected(err error) bool { return errors.Is(err, errNoConnection) }

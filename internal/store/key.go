package store

import (
	"context"
	"time"

	"github.com/pgidem/pgidem/db"
	"github.com/pgidem/pgidem/internal/send"
)

// ID is a row's primary key. Its scope begins with the namespace.
type ID struct {
	Key, Scope string
}

func (id ID) row() send.Row { return send.Row{id.Key, id.Scope} }

// A Hold is a token's right to write a key.
type Hold struct {
	ID
	Token int64
}

// State is what the view idem_states_v3 derives.
type State string

// Status is what a writer stores.
type Status string

// The states.
const (
	StateNone     State = "" // no row is visible
	StateExpired  State = "expired"
	StateRunning  State = "running"
	StateDone     State = "done"
	StateOpen     State = "open"
	StateStuck    State = "stuck"
	StateInDoubt  State = "in_doubt"
	StateRevoked  State = "revoked"
	StateAwaiting State = "awaiting"
)

// The statuses with which an attempt ends.
const (
	StatusDone     Status = "done"
	StatusOpen     Status = "open"
	StatusStuck    Status = "stuck"
	StatusInDoubt  Status = "in_doubt"
	StatusAwaiting Status = "awaiting"
)

// statusRunning is that of an attempt that has not ended.
const statusRunning Status = "running"

// A Row is what a claim needs to know of a key.
type Row struct {
	Token       int64
	State       State
	Status      Status
	Attempts    int
	AtMostOnce  bool
	Fingerprint []byte
	Result      []byte // nil if it is large: see LoadResult
	UpdatedAt   time.Time
	Resumable   bool // it has a step, or an operation's input
	// NamedOperation is the first caller's name for the work, if it chose one.
	NamedOperation string

	resultBytes int
}

// Read returns a key's row, or the zero Row.
func (s *Store) Read(ctx context.Context, id ID) (Row, error) {
	var row Row
	err := s.readPastLocks(ctx, readKey(id, &row))
	return row, err
}

func readKey(id ID, row *Row) send.Statement {
	return func(ctx context.Context, conn db.DBTX) error {
		found, err := db.New(conn).ReadKey(ctx, db.ReadKeyParams{Key: id.Key, Scope: id.Scope, MaxResultBytes: maxGroupedResult})
		*row = parseRow(found)
		return send.Optional(err)
	}
}

func parseRow(found db.ReadKeyRow) Row {
	return Row{
		Token: found.Token, State: State(found.State), Status: Status(found.Status), Attempts: int(found.Attempts),
		AtMostOnce: found.AtMostOnce, Fingerprint: found.Fingerprint, Result: found.Result, resultBytes: int(found.ResultBytes),
		UpdatedAt: found.UpdatedAt, Resumable: found.Resumable, NamedOperation: found.NamedOperation,
	}
}

// Forget deletes a key if it still has the given token.
func (s *Store) Forget(ctx context.Context, h Hold) error {
	return s.sender.Grouped(ctx, send.Other, h.row(), 0, forgetKey(h))
}

func forgetKey(h Hold) send.Statement {
	return send.Exec((*db.Queries).ForgetKey, db.ForgetKeyParams{Key: h.Key, Scope: h.Scope, Token: h.Token})
}

func lockKey(id ID) send.Statement {
	return send.Exec((*db.Queries).LockKey, db.LockKeyParams{Key: id.Key, Scope: id.Scope})
}

func lockKeyRow(id ID) send.Statement {
	return send.Exec((*db.Queries).LockKeyRow, db.LockKeyRowParams(id))
}

func lockKeyForClaim(id ID) send.Statement {
	return send.Exec((*db.Queries).LockKey, db.LockKeyParams{Key: id.Key, Scope: id.Scope, ForClaim: true})
}

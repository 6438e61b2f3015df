package store

import (
	"context"
	"time"

	"github.com/pgidem/pgidem/db"
)

// A Schedule is what a Save does with an operation's row. With a result the row goes, and with it
// the input. In doubt it waits for an operator, and otherwise for the delay.
type Schedule struct {
	Delay           time.Duration
	ExcusedAttempts int
}

func insertOperation(c *Claim) statement {
	return exec((*db.Queries).InsertOperation, db.InsertOperationParams{Key: c.Key, Scope: c.Scope, Token: c.Token, Input: c.Input})
}

func makeRecoverable(c *Claim) statement {
	return exec((*db.Queries).MakeRecoverable, db.MakeRecoverableParams{Key: c.Key, Scope: c.Scope, Token: c.Token, Operation: c.Operation})
}

func scheduleOperation(save *Save) statement {
	if save.Status == StatusDone {
		return exec((*db.Queries).EndOperation, db.EndOperationParams{Key: save.Key, Scope: save.Scope, Token: save.Token})
	}
	return exec((*db.Queries).ScheduleOperation, db.ScheduleOperationParams{
		Key: save.Key, Scope: save.Scope, Token: save.Token, Status: string(save.Status),
		DelayMs: milliseconds(save.Schedule.Delay), ExcusedAttempts: int32(save.Schedule.ExcusedAttempts),
	})
}

func readOperation(id ID, maxBytes int32, found *db.ReadOperationRow) statement {
	return intoOptional(found, (*db.Queries).ReadOperation, db.ReadOperationParams{Key: id.Key, Scope: id.Scope, MaxBytes: maxBytes})
}

// A Due is an operation whose time has come. Its Cursor's time is when that was.
type Due struct {
	Cursor
	InputStart []byte
}

// ListDue returns up to limit of the named operation's due keys, those that have waited longest first.
func (s *Store) ListDue(ctx context.Context, name string, after Cursor, limit int) ([]Due, error) {
	var rows []db.ListDueOperationsRow
	err := s.commitUnbatched(ctx, pinWalk, into(&rows, (*db.Queries).ListDueOperations, db.ListDueOperationsParams{
		Name: name, AfterTime: after.Time, AfterKey: after.Key, AfterScope: after.Scope, MaxKeys: int64(limit),
	}))
	due := make([]Due, len(rows))
	for i, row := range rows {
		due[i] = Due{Cursor{Time: row.DueAt, ID: ID{Key: row.Key, Scope: row.Scope}}, row.InputStart}
	}
	return due, err
}

// ReadDue returns an operation's key, or the zero Row if it is no longer due.
func (s *Store) ReadDue(ctx context.Context, id ID) (Row, error) {
	var found db.ReadDueKeyRow
	read := intoOptional(&found, (*db.Queries).ReadDueKey, db.ReadDueKeyParams(id))
	if err := s.submit(ctx, &job{id: id, counts: &Batch{}, statements: []statement{read}}); err != nil {
		return Row{}, err
	}
	return Row{
		Token: found.Token, State: State(found.State), Status: Status(found.Status), Attempts: int(found.Attempts),
		UpdatedAt: found.UpdatedAt, Fingerprint: found.Fingerprint, Resumable: true,
		Retention: time.Duration(found.RetentionMs) * time.Millisecond,
	}, nil
}

// Park takes an operation off the list of due ones, and reports whether it was this call that did.
func (s *Store) Park(ctx context.Context, due Due) (bool, error) {
	var parked int64
	err := s.commitUnbatched(ctx, into(&parked, (*db.Queries).ParkOperation, db.ParkOperationParams{Key: due.Key, Scope: due.Scope, SeenDueAt: due.Time}))
	return parked == 1 && err == nil, err
}

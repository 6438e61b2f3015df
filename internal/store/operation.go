package store

import (
	"context"
	"time"

	"github.com/pgidem/pgidem/db"
	"github.com/pgidem/pgidem/internal/journal"
	"github.com/pgidem/pgidem/internal/send"
)

// A Schedule is what a Save does with an operation's row. With a result the row goes, and with it
// the input. In doubt it waits for an operator, and otherwise for the delay.
type Schedule struct {
	Delay           time.Duration
	ExcusedAttempts int
	// Waits are what an awaiting key waits for. The first one's notice, which is sealed, is kept.
	Waits []journal.Wait
}

func insertOperation(c *Claim) send.Statement {
	return send.Exec((*db.Queries).InsertOperation, db.InsertOperationParams{Key: c.Key, Scope: c.Scope, Token: c.Token, Input: c.Input})
}

func makeRecoverable(c *Claim, onlyStores bool) send.Statement {
	return send.Exec((*db.Queries).MakeRecoverable, db.MakeRecoverableParams{
		Key: c.Key, Scope: c.Scope, Token: c.Token, Operation: c.Operation, OnlyStores: onlyStores,
	})
}

func scheduleOperation(save *Save) []send.Statement {
	if save.Status == StatusDone {
		return []send.Statement{send.Exec((*db.Queries).EndOperation, db.EndOperationParams{Key: save.Key, Scope: save.Scope, Token: save.Token})}
	}
	next := save.Schedule
	schedule := send.Exec((*db.Queries).ScheduleOperation, db.ScheduleOperationParams{
		Key: save.Key, Scope: save.Scope, Token: save.Token, Status: string(save.Status),
		DelayMs: milliseconds(next.Delay), ExcusedAttempts: int32(next.ExcusedAttempts),
	})
	if save.Status != StatusAwaiting {
		return []send.Statement{schedule}
	}
	wait := db.AwaitSignalsParams{Key: save.Key, Scope: save.Scope, Token: save.Token, Awaits: next.Waits[0].Name, Notice: next.Waits[0].Notice}
	for _, w := range next.Waits {
		wait.Signals = append(wait.Signals, journal.SignalName(w.Name))
	}
	extend := db.ExtendRetentionParams{Key: save.Key, Scope: save.Scope, Token: save.Token, RetryMs: milliseconds(next.Delay) + milliseconds(save.Retention)}
	return []send.Statement{schedule, send.Exec((*db.Queries).AwaitSignals, wait), send.Exec((*db.Queries).ExtendRetention, extend)}
}

// ReadWait returns what an awaiting key waits for, with its notice sealed. It is zero once the wait is over.
func (s *Store) ReadWait(ctx context.Context, id ID) (journal.Wait, error) {
	var found db.ReadWaitRow
	err := s.readPastLocks(ctx, send.IntoOptional(&found, (*db.Queries).ReadWait, db.ReadWaitParams(id)))
	return journal.Wait{Name: found.Awaits, Until: found.AwaitsUntil, Notice: found.Notice}, err
}

func readOperation(id ID, maxBytes int32, found *db.ReadOperationRow) send.Statement {
	return send.IntoOptional(found, (*db.Queries).ReadOperation, db.ReadOperationParams{Key: id.Key, Scope: id.Scope, MaxBytes: maxBytes})
}

// A Due is an operation whose time has come, unless it is running. Its Cursor's time is when that was.
type Due struct {
	Cursor
	InputStart []byte
	LeasedFor  time.Duration // zero unless it is running
}

// ListDue returns up to limit of the named operation's due keys, those that have waited longest
// first, and the database's time.
func (s *Store) ListDue(ctx context.Context, name string, after Cursor, limit int) (due []Due, now time.Time, err error) {
	var rows []db.ListDueOperationsRow
	list := send.Into(&rows, (*db.Queries).ListDueOperations, db.ListDueOperationsParams{
		Name: name, AfterTime: after.Time, AfterKey: after.Key, AfterScope: after.Scope, MaxKeys: int64(limit),
	})
	err = s.sender.Alone(ctx, send.BriefWait, pinWalk, list, func(ctx context.Context, conn db.DBTX) (err error) {
		now, err = db.New(conn).ReadClock(ctx)
		return err
	})
	for _, row := range rows {
		cursor := Cursor{Time: row.DueAt, ID: ID{Key: row.Key, Scope: row.Scope}}
		due = append(due, Due{cursor, row.InputStart, time.Duration(row.LeasedMs) * time.Millisecond})
	}
	return due, now, err
}

// A DueRow is the key of an operation whose time has come.
type DueRow struct {
	Row
	Retention time.Duration
	HasFailed bool // or crashed, in any attempt
	Bytes     int  // of its input and its steps' results
	dueAt     time.Time
}

// ReadDue returns an operation's key, whose Row is zero if it is not due.
func (s *Store) ReadDue(ctx context.Context, id ID) (*DueRow, error) {
	var found db.ReadDueKeyRow
	read := send.IntoOptional(&found, (*db.Queries).ReadDueKey, db.ReadDueKeyParams(id))
	if err := s.sender.Grouped(ctx, send.Other, send.Row{}, 0, read); err != nil {
		return nil, err
	}
	return &DueRow{
		Row: Row{
			Token: found.Token, State: State(found.State), Status: Status(found.Status), Attempts: int(found.Attempts),
			UpdatedAt: found.UpdatedAt, Fingerprint: found.Fingerprint, Resumable: true,
		},
		Retention: time.Duration(found.RetentionMs) * time.Millisecond, HasFailed: found.HasFailed, Bytes: int(found.Bytes), dueAt: found.DueAt,
	}, nil
}

// Park takes an operation off the list of due ones, and reports whether it was this call that did.
func (s *Store) Park(ctx context.Context, id ID, seen *DueRow) (bool, error) {
	var parked int64
	err := s.sender.Alone(ctx, send.BriefWait, send.Into(&parked, (*db.Queries).ParkOperation, db.ParkOperationParams{Key: id.Key, Scope: id.Scope, SeenDueAt: seen.dueAt}))
	return parked == 1 && err == nil, err
}

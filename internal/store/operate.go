package store

import (
	"context"
	"time"

	"github.com/pgidem/pgidem/db"
	"github.com/pgidem/pgidem/internal/journal"
	"github.com/pgidem/pgidem/internal/send"
)

// keysPerCommit bounds the locks of an operator's transaction that has a statement for each key.
const keysPerCommit = 128

// inspect runs one query that is free to scan.
func inspect[P, T any](ctx context.Context, s *Store, query func(*db.Queries, context.Context, P) (T, error), params P) (answer T, err error) {
	err = s.sender.Once(ctx, planAfresh(Timeout, send.Into(&answer, query, params))...)
	return answer, err
}

// read is inspect for a query without parameters.
func read[T any](ctx context.Context, s *Store, query func(*db.Queries, context.Context) (T, error)) (answer T, err error) {
	err = s.sender.Once(ctx, planAfresh(Timeout, fetch(&answer, query))...)
	return answer, err
}

// fetch is send.Into for a query without parameters.
func fetch[T any](answer *T, query func(*db.Queries, context.Context) (T, error)) send.Statement {
	return send.Into(answer, func(q *db.Queries, ctx context.Context, _ any) (T, error) { return query(q, ctx) }, nil)
}

// planAfresh has query planned for its arguments, so that the filters which are not in use fold away.
// It needs nothing of pgidem's schema, which the doctor may find missing.
func planAfresh(lockWait time.Duration, query send.Statement) []send.Statement {
	return []send.Statement{
		send.Command("SET LOCAL plan_cache_mode = force_custom_plan"),
		send.Command("SET LOCAL jit = off"),
		send.Command("SET LOCAL lock_timeout = " + send.Setting(lockWait)),
		query,
	}
}

// A Version is a key as an operator saw it.
type Version struct {
	Hold
	State     State
	Status    Status
	UpdatedAt time.Time
}

// An Audit says who changed a key by hand, how, and why.
type Audit struct {
	Action, Step, Actor, Reason string
}

// An Override is an operator's change to a key.
type Override struct {
	Seen  Version
	Token int64 // the new one
	Audit Audit // with no action, none is recorded

	// Status is what the key is left as. With none it is deleted.
	Status    Status
	Retention time.Duration
	Result    []byte           // the key's
	Steps     []journal.Record // to write
	Now       time.Time        // by the clock of their times
	Schedule  *Schedule        // if the key is a registered operation's
}

// Override makes the change and records it. It returns false if the key is no longer as it was
// seen, or has a live lease.
func (s *Store) Override(ctx context.Context, o Override) (bool, error) {
	var seized int64
	err := s.sender.Once(ctx, append([]send.Statement{send.Pin(Timeout)}, override(o, &seized)...)...)
	return seized == 1 && err == nil, err
}

func override(o Override, seized *int64) []send.Statement {
	hold := Hold{ID: o.Seen.ID, Token: o.Token}
	seize := send.Into(seized, (*db.Queries).SeizeKey, db.SeizeKeyParams{
		Key: hold.Key, Scope: hold.Scope, Token: hold.Token, RetentionMs: milliseconds(o.Retention),
		SeenToken: o.Seen.Token, SeenStatus: string(o.Seen.Status), SeenUpdatedAt: o.Seen.UpdatedAt,
	})
	record := send.Exec((*db.Queries).RecordAudit, db.RecordAuditParams{
		Key: hold.Key, Scope: hold.Scope, Token: hold.Token, PreviousState: string(o.Seen.State),
		Action: o.Audit.Action, Step: o.Audit.Step, Actor: o.Audit.Actor, Reason: o.Audit.Reason,
	})
	statements := []send.Statement{lockKeyRow(hold.ID), seize}
	if o.Audit.Action != "" {
		statements = append(statements, record)
	}
	if o.Status == "" {
		return append(statements, forgetKey(hold))
	}
	_, steps := writeSteps(&StepWrite{Hold: hold, Records: o.Steps, Now: o.Now, Touch: len(o.Steps) > 0})
	statements = append(statements, steps...)
	save := &Save{Hold: hold, Status: o.Status, Result: o.Result, Retention: o.Retention, Schedule: o.Schedule}
	return append(statements, saveKey(save, new(bool))...) // the save finds its token if seize did, so its answer is not needed
}

// PostAudited is Post for an operator, who saw the key in that state.
func (s *Store) PostAudited(ctx context.Context, n *News, audit Audit, seen State) (Receipt, error) {
	var found db.ReadNewsRow
	record := send.Exec((*db.Queries).RecordSignalAudit, db.RecordSignalAuditParams{
		Key: n.Key, Scope: n.Scope, Name: n.Name, PreviousState: string(seen),
		Action: audit.Action, Step: audit.Step, Actor: audit.Actor, Reason: audit.Reason,
	})
	err := s.sender.Once(ctx, send.Pinned(Timeout, append(post(n, &found), record)...)...)
	return parseReceipt(found), err
}

package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgidem/pgidem/db"
	"github.com/pgidem/pgidem/internal/conns"
)

// operate commits an operator's statements on the application's pool, since they may take long
// and the Store's own connections are for live keys. They take effect once at most, so that what
// they report is what they did.
func (s *Store) operate(ctx context.Context, statements ...statement) error {
	send := func(conn *pgxpool.Conn) error {
		defer conn.Release()
		err := s.pipeline(ctx, conn, slices.Concat([]statement{begin}, statements, []statement{commit})...)
		if err != nil && !MayHaveCommitted(err) {
			_ = rollback(ctx, conn) // if this fails, Release closes the connection
		}
		return err
	}
	conn, err := s.shared.Acquire(ctx) // a replica will do for reading
	if err != nil {
		return fmt.Errorf("no connection: %w", err)
	}
	if err = send(conn); err != nil && conns.Classify(err) == conns.Misdirected {
		if writable, borrowErr := s.own.Borrow(ctx, s.shared); borrowErr == nil {
			err = send(writable.Conn)
		}
	}
	return describe(err)
}

// inspect runs one query that is free to scan.
func inspect[P, T any](ctx context.Context, s *Store, query func(*db.Queries, context.Context, P) (T, error), params P) (answer T, err error) {
	err = s.operate(ctx, planAfresh(Timeout), into(&answer, query, params))
	return answer, err
}

// read is inspect for a query without parameters.
func read[T any](ctx context.Context, s *Store, query func(*db.Queries, context.Context) (T, error)) (T, error) {
	return inspect(ctx, s, func(q *db.Queries, ctx context.Context, _ any) (T, error) { return query(q, ctx) }, nil)
}

func planAfresh(lockTimeout time.Duration) statement {
	return exec((*db.Queries).PlanAfresh, setting(lockTimeout))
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
	Result    []byte    // the key's
	Steps     []Step    // to write
	Schedule  *Schedule // if the key is a registered operation's
}

// Override makes the change and records it. It returns false if the key is no longer as it was
// seen, or has a live lease.
func (s *Store) Override(ctx context.Context, o Override) (bool, error) {
	var seized int64
	err := s.operate(ctx, append([]statement{pinSettings(Timeout)}, override(o, &seized)...)...)
	return seized == 1 && err == nil, err
}

func override(o Override, seized *int64) []statement {
	hold := Hold{ID: o.Seen.ID, Token: o.Token}
	seize := into(seized, (*db.Queries).SeizeKey, db.SeizeKeyParams{
		Key: hold.Key, Scope: hold.Scope, Token: hold.Token, RetentionMs: milliseconds(o.Retention),
		SeenToken: o.Seen.Token, SeenStatus: string(o.Seen.Status), SeenUpdatedAt: o.Seen.UpdatedAt,
	})
	record := exec((*db.Queries).RecordAudit, db.RecordAuditParams{
		Key: hold.Key, Scope: hold.Scope, Token: hold.Token, PreviousState: string(o.Seen.State),
		Action: o.Audit.Action, Step: o.Audit.Step, Actor: o.Audit.Actor, Reason: o.Audit.Reason,
	})
	statements := []statement{exec((*db.Queries).AwaitSteps, db.AwaitStepsParams(hold.ID)), seize}
	if o.Audit.Action != "" {
		statements = append(statements, record)
	}
	if o.Status == "" {
		return append(statements, forgetKey(hold))
	}
	for i, step := range o.Steps {
		statements = append(statements, writeStep(&StepWrite{Hold: hold, Step: step, First: i == 0}, new(int64))...)
	}
	save := &Save{Hold: hold, Status: o.Status, Result: o.Result, Retention: o.Retention, Schedule: o.Schedule}
	return append(statements, saveKey(save, new(bool))...) // which finds its token whenever seize has set it
}

package store

import (
	"context"
	"math"
	"time"

	"github.com/pgidem/pgidem/db"
	"github.com/pgidem/pgidem/internal/send"
)

// Progress is what earlier attempts left. Large results and inputs are missing until Load.
type Progress struct {
	ReadAt time.Time // by the database's clock
	Steps  []Step

	// These are an operation's.
	Operation       string
	Input           []byte
	DueAt           time.Time // after its last failure
	ExcusedAttempts int

	inputBytes int
}

type takeoverJob struct {
	send.Job
	statements []send.Statement
}

var takeovers = &send.Kind[*takeoverJob]{Purpose: send.Claiming, One: func(j *takeoverJob) []send.Statement { return j.statements }}

// Resume takes over the unfinished row that was seen. It returns ErrBusy if that has changed.
func (s *Store) Resume(ctx context.Context, c *Claim, seen Row) (*Progress, error) {
	c.resumed, c.SentAt = &seen, time.Now()
	var p Progress
	var operation db.ReadOperationRow
	statements, bytes := []send.Statement{s.resumeKey(c, seen, &p.ReadAt)}, 0
	if c.Reserved && c.Input != nil {
		statements, bytes = append(statements, makeRecoverable(c, false), insertOperation(c)), len(c.Input)
	}
	if seen.Resumable || c.Recoverable {
		statements = append(statements, readSteps(c.ID, maxGroupedResult, &p.Steps), readOperation(c.ID, maxGroupedResult, &operation))
	}
	j := &takeoverJob{send.Job{Row: c.row(), Bytes: bytes}, statements}
	if err := takeovers.Send(ctx, s.sender, j); err != nil {
		return nil, err
	}
	if p.ReadAt.IsZero() {
		if !j.Unanswered || !c.Recoverable { // else an earlier send may have won, and a cancel have fenced it
			c.resumed = nil
		}
		return nil, ErrBusy
	}
	p.Operation, p.Input, p.inputBytes, p.ExcusedAttempts = operation.Name, operation.Input, int(operation.InputBytes), int(operation.ExcusedAttempts)
	if seen.Attempts > 0 && seen.State != StateAwaiting {
		p.DueAt = orZero(operation.DueAt)
	}
	return &p, nil
}

// resumeKey leaves takenAt zero if it took nothing.
func (s *Store) resumeKey(c *Claim, seen Row, takenAt *time.Time) send.Statement {
	params := db.ResumeKeyParams{
		Token: c.Token, Key: c.Key, Scope: c.Scope, SeenToken: seen.Token, SeenStatus: string(seen.Status), SeenUpdatedAt: seen.UpdatedAt,
		Attempts: int32(seen.Attempts + 1), AtMostOnce: c.AtMostOnce, Owner: s.cfg.Owner, LeaseMs: milliseconds(s.cfg.Lease),
	}
	if seen.Attempts == 0 {
		params.RetryMs = milliseconds(c.Retention) // a reservation's first attempt starts the clock
	}
	return send.IntoOptional(takenAt, (*db.Queries).ResumeKey, params)
}

func handBackTakeover(c *Claim) send.Statement {
	seen := c.resumed
	return send.Exec((*db.Queries).HandBackKey, db.HandBackKeyParams{
		Key: c.Key, Scope: c.Scope, Token: c.Token, SeenToken: seen.Token, SeenStatus: string(seen.Status),
		SeenUpdatedAt: seen.UpdatedAt, SeenAttempts: int32(seen.Attempts), SeenAtMostOnce: seen.AtMostOnce,
	})
}

// Load reads what was too large to come with a takeover's answer. Each piece has time for its size.
func (s *Store) Load(ctx context.Context, id ID, p *Progress) error {
	if len(p.Input) < p.inputBytes {
		var operation db.ReadOperationRow
		if err := s.sender.ReadLarge(ctx, p.inputBytes, readOperation(id, math.MaxInt32, &operation)); err != nil {
			return err
		}
		p.Input = operation.Input
	}

	missing := 0
	for _, step := range p.Steps {
		missing += step.ResultBytes - len(step.Result)
	}
	if missing == 0 {
		return nil
	}
	return s.sender.ReadLarge(ctx, missing, readAllSteps(id, &p.Steps))
}

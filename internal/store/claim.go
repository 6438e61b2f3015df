package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pgidem/pgidem/db"
	"github.com/pgidem/pgidem/internal/send"
)

// A Claim is one try to hold a key. It remembers what was sent for it, so that it can be handed back.
type Claim struct {
	Hold
	Fingerprint []byte
	Operation   string
	Labels      string // a JSON object, or empty
	AtMostOnce  bool
	Retention   time.Duration

	OperationNamed bool   // by the caller
	Recoverable    bool   // it is a registered operation's
	Reserved       bool   // its key was made by Reserve, which stores no input
	OnlyStores     bool   // a new key is left open and due, for any instance to run
	Input          []byte // to store with a new or reserved key, if Recoverable

	// SentAt is when the statement that won first left. The lease began no earlier.
	SentAt time.Time

	insert   *insertJob // the insert, unless it is known to have inserted nothing
	resumed  *Row       // the row that a takeover was sent for, unless it is known to have failed
	replaced *Hold      // the expired row that an insert was sent to replace
}

// MayHold reports whether anything sent for the claim took effect, or still may.
func (c *Claim) MayHold() bool { return c.insert != nil || c.resumed != nil }

// freshRow is the row that the claim inserts.
func (c *Claim) freshRow() Row {
	return Row{Token: c.Token, State: StateRunning, Status: statusRunning, Attempts: 1, AtMostOnce: c.AtMostOnce}
}

// Claim inserts the key if it is new, and returns its row as it then stands. The claim has won if
// that row has its token.
func (s *Store) Claim(ctx context.Context, c *Claim) (Row, error) {
	j, err := s.claim(ctx, c, nil)
	if err != nil {
		return Row{}, err
	}
	return j.found, nil
}

// Replace is Claim in place of an expired row. The two change places in one commit, since a claim
// that was given up could otherwise arrive in between.
func (s *Store) Replace(ctx context.Context, c *Claim, expired Row) (Row, error) {
	c.replaced = &Hold{ID: c.ID, Token: expired.Token}
	j, err := s.claim(ctx, c, c.replaced)
	if err != nil {
		return Row{}, err
	}
	return j.found, nil
}

// claim keeps its frame small, since thousands of callers may be waiting in it.
func (s *Store) claim(ctx context.Context, c *Claim, replaces *Hold) (*insertJob, error) {
	j := &insertJob{Job: send.Job{Row: c.row(), Bytes: len(c.Labels) + len(c.Input)}, Claim: c, store: s, replaces: replaces}
	j.Unanswered = c.insert != nil && c.insert.Unanswered
	if !c.OnlyStores { // a key that is only stored is never handed back
		c.insert = j
	}
	return j, s.finishClaim(ctx, j, j.kind().Send(ctx, s.sender, j))
}

// finishClaim reads the key if the insert did not, and notes what there would be to hand back.
func (s *Store) finishClaim(ctx context.Context, j *insertJob, err error) error {
	c, locked := j.Claim, errors.Is(err, ErrBusy)
	switch {
	case errors.Is(err, send.ErrOverloaded):
		c.insert = nil
	case locked: // the insert met a lock, which a plain read does not wait for
		j.found, err = s.Read(ctx, c.ID)
	case err == nil && j.unread:
		var row Row
		if err = s.sender.Grouped(ctx, send.Other, send.Row{}, 0, readKey(c.ID, &row)); err == nil {
			j.found = row
		}
		j.Err = err // without the row, HandBack cannot tell whether an earlier send has won
	}
	if err != nil {
		return err
	}
	if c.SentAt.IsZero() {
		c.SentAt = j.Job.SentAt
	}
	if j.wasFenced() {
		return ErrBusy // and so it is handed back
	}
	won, state := j.found.Token == c.Token, j.found.State
	if !won && state != StateExpired { // an expired row makes way for an insert that is late
		c.insert = nil
	}
	if state == StateNone || state == StateExpired && locked {
		s.sender.MetLock()
		return ErrBusy // SentAt stays: the uncommitted row may be this claim's, sent twice
	}
	if !won {
		c.SentAt = time.Time{}
	}
	return nil
}

// HandBack leaves the key as if the claim had never been made. Only a new operation stays, open: a
// rival may have told its caller that it is stored.
func (s *Store) HandBack(ctx context.Context, c *Claim) error {
	if c.resumed != nil {
		return s.sender.Grouped(ctx, send.Other, c.row(), 0, append(c.releaseIfFenced(c.resumed.Attempts+1), handBackTakeover(c))...)
	}
	j := c.insert
	select {
	case <-j.Done():
	case <-ctx.Done():
		return ctx.Err()
	}
	if !j.Unanswered && !j.mayHaveInserted() {
		return nil
	}
	statements := []send.Statement{lockKey(c.ID)} // which waits out an insert that the server is still committing
	if c.Recoverable {
		statements = slices.Concat(statements, c.release(c.Hold, 1), c.releaseIfFenced(max(j.found.Attempts, 1)))
	} else {
		statements = append(statements, forgetKey(c.Hold))
	}
	if j.Unanswered {
		statements = append(statements, s.bar(c)...)
	}
	return s.sender.Grouped(ctx, send.Other, c.row(), 0, statements...)
}

// release leaves an operation's key open and due, with so many attempts not counted as failures.
func (c *Claim) release(h Hold, excused int) []send.Statement {
	return saveKey(&Save{Hold: h, Status: StatusOpen, Retention: c.Retention, Schedule: &Schedule{ExcusedAttempts: excused}}, new(bool))
}

// releaseIfFenced spares a cancel that has fenced the claim the wait for its lease.
func (c *Claim) releaseIfFenced(attempt int) []send.Statement {
	if !c.Recoverable {
		return nil
	}
	return c.release(c.Fenced(), attempt)
}

// bar puts a row in the way of an insert that has been given up and may still arrive. The row is
// expired, so the next caller replaces it, and prune passes it over until retry_until.
func (s *Store) bar(c *Claim) (statements []send.Statement) {
	if c.replaced != nil { // the late insert would replace that row
		statements = append(statements, forgetKey(*c.replaced))
	}
	row := s.newKey(c, StatusOpen)
	row.RetryMs = row.RetentionMs
	return append(statements, send.Into(new(int64), (*db.Queries).InsertKey, row))
}

// Reset makes a new claim of one that was handed back.
func (c *Claim) Reset(token int64) {
	c.Token, c.SentAt, c.insert, c.resumed, c.replaced = token, time.Time{}, nil, nil, nil
}

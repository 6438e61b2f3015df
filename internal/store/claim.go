package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pgidem/pgidem/db"
)

// A Claim is one try to hold a key. It remembers what was sent for it, so that Undo can take that back.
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
	Input          []byte // to store with a new or reserved key, if Recoverable

	// SentAt is when the statement that won first left. The lease began no earlier.
	SentAt time.Time

	insert   *job  // the insert, unless it is known to have inserted nothing
	resumed  *Row  // the row that a takeover was sent for, unless it is known to have failed
	replaced *Hold // the expired row that an insert was sent to replace

	unansweredBefore int64 // the Store's count when the insert was first sent
}

// MayHold reports whether anything sent for the claim took effect, or still may.
func (c *Claim) MayHold() bool { return c.insert != nil || c.resumed != nil }

// freshRow is the row that the claim inserts.
func (c *Claim) freshRow() Row {
	return Row{Token: c.Token, State: StateRunning, Status: statusRunning, Attempts: 1, AtMostOnce: c.AtMostOnce}
}

// Claim inserts the key if it is new, and returns its row as it then stands. The claim has won if
// that row has its token.
func (s *Store) Claim(ctx context.Context, c *Claim) (Row, error) { return s.claimAfter(ctx, c, nil) }

// Replace is Claim in place of an expired row. The two change places in one commit, since a claim
// that was given up could otherwise arrive in between.
func (s *Store) Replace(ctx context.Context, c *Claim, expired Row) (Row, error) {
	c.replaced = &Hold{ID: c.ID, Token: expired.Token}
	return s.claimAfter(ctx, c, []statement{lockKey(c.ID), forgetKey(*c.replaced)})
}

func (s *Store) claimAfter(ctx context.Context, c *Claim, first []statement) (Row, error) {
	j := &job{id: c.ID, claim: c, bytes: len(c.Labels) + len(c.Input)}
	if first != nil || c.Recoverable {
		j.statements, j.counts = slices.Concat(first, []statement{s.claimKey(c)}), &Batch{Claims: 1}
		if c.Recoverable {
			j.statements = append(j.statements, insertOperation(c))
		}
		j.statements = append(j.statements, readKey(c.ID, &j.row))
	}
	if c.insert == nil {
		c.unansweredBefore = s.unanswered.Load()
	}
	c.insert = j
	err := s.submit(ctx, j)
	if errors.Is(err, errOverloaded) {
		c.insert = nil
	}
	var row Row
	locked := errors.Is(err, ErrBusy)
	switch {
	case locked: // and a read waits for no row
		row, err = s.Read(ctx, c.ID)
	case err != nil:
	case j.row.State == StateNone && s.citus.Load():
		row, err = s.readInBatch(ctx, c.ID)
		j.row, j.err = row, err // for Undo
	default:
		row = j.row
	}
	if err != nil {
		return Row{}, err
	}
	if c.SentAt.IsZero() {
		c.SentAt = j.sentAt
	}
	if row.Token != c.Token && row.State != StateExpired { // which makes way for an insert that is late
		c.insert = nil
	}
	if row.State == StateNone || row.State == StateExpired && locked {
		return Row{}, ErrBusy // SentAt stays: the uncommitted row may be this claim's, sent twice
	}
	if row.Token != c.Token {
		c.SentAt = time.Time{}
	}
	return row, nil
}

func (s *Store) claimKey(c *Claim) statement {
	params := db.ClaimKeyParams{
		Token: c.Token, Key: c.Key, Scope: c.Scope, Fingerprint: c.Fingerprint, Operation: c.Operation, OperationNamed: c.OperationNamed,
		Labels: c.Labels, AtMostOnce: c.AtMostOnce, RetentionMs: milliseconds(c.Retention),
		Owner: s.cfg.Owner, LeaseMs: milliseconds(s.cfg.Lease), Format: 1,
	}
	if c.Recoverable {
		params.Format = 2
	}
	return exec((*db.Queries).ClaimKey, params)
}

func (s *Store) claimLoneKey(c *Claim, row *Row) statement {
	return func(ctx context.Context, conn db.DBTX) error {
		found, err := db.New(conn).ClaimLoneKey(ctx, db.ClaimLoneKeyParams{
			Token: c.Token, Key: c.Key, Scope: c.Scope, Fingerprint: c.Fingerprint, Operation: c.Operation, OperationNamed: c.OperationNamed,
			Labels: c.Labels, AtMostOnce: c.AtMostOnce, RetentionMs: milliseconds(c.Retention),
			Owner: s.cfg.Owner, LeaseMs: milliseconds(s.cfg.Lease), MaxResultBytes: maxGroupedResult,
		})
		*row = parseRow(db.ReadKeyRow(found))
		return optional(err)
	}
}

func (s *Store) claimKeys(jobs []*job) statement {
	n := len(jobs)
	byToken := make(map[int64]*job, n)
	params := db.ClaimKeysParams{
		Owner: s.cfg.Owner, LeaseMs: milliseconds(s.cfg.Lease), MaxResultBytes: maxGroupedResult,
		Tokens: make([]int64, n), Keys: make([]string, n), Scopes: make([]string, n), Fingerprints: make([][]byte, n),
		Operations: make([]string, n), OperationNamed: make([]bool, n), Labels: make([]string, n),
		AtMostOnce: make([]bool, n), RetentionMs: make([]int64, n),
	}
	for i, j := range jobs {
		c := j.claim
		byToken[c.Token] = j
		params.Tokens[i], params.Keys[i], params.Scopes[i], params.Fingerprints[i] = c.Token, c.Key, c.Scope, c.Fingerprint
		params.Operations[i], params.OperationNamed[i], params.Labels[i] = c.Operation, c.OperationNamed, c.Labels
		params.AtMostOnce[i], params.RetentionMs[i] = c.AtMostOnce, milliseconds(c.Retention)
	}
	return func(ctx context.Context, conn db.DBTX) error {
		rows, err := db.New(conn).ClaimKeys(ctx, params)
		for _, j := range jobs {
			j.row = Row{} // an earlier send may have been answered and then not committed
		}
		for _, found := range rows {
			byToken[found.ClaimToken].row = Row{
				Token: found.Token, State: State(found.State), Status: Status(found.Status), Attempts: int(found.Attempts),
				AtMostOnce: found.AtMostOnce, Fingerprint: found.Fingerprint, Result: found.Result, resultBytes: int(found.ResultBytes),
				UpdatedAt: found.UpdatedAt, Resumable: found.Resumable, NamedOperation: found.NamedOperation,
			}
		}
		return err
	}
}

// Undo leaves the key as if the claim had never been made. Only a new operation stays, open: a
// rival may have told its caller that it is stored.
func (s *Store) Undo(ctx context.Context, c *Claim) error {
	if c.resumed != nil {
		return s.writeKey(ctx, c.ID, undoResume(c))
	}
	select {
	case <-c.insert.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	j, mayArrive := c.insert, s.unanswered.Load() != c.unansweredBefore
	if !mayArrive && (j.sentAt.IsZero() || (j.err == nil && j.row.Token != c.Token) || neverConnected(j.err)) {
		return nil
	}
	undo := []statement{forgetKey(c.Hold)}
	if c.Recoverable {
		undo = saveKey(&Save{Hold: c.Hold, Status: StatusOpen, Retention: c.Retention, Schedule: &Schedule{ExcusedAttempts: 1}}, new(bool))
	}
	if mayArrive && c.replaced != nil { // which would not stand in that insert's way
		undo = append(undo, forgetKey(*c.replaced))
	}
	if mayArrive {
		undo = append(undo, exec((*db.Queries).BarKey, db.BarKeyParams{
			Token: c.Token, Key: c.Key, Scope: c.Scope, Fingerprint: c.Fingerprint, Operation: c.Operation,
			RetentionMs: milliseconds(c.Retention), Owner: s.cfg.Owner,
		}))
	}
	// The lock waits out an insert that the server is still committing.
	return s.writeKey(ctx, c.ID, append([]statement{lockKey(c.ID)}, undo...)...)
}

// Reset makes an undone claim a new one.
func (c *Claim) Reset(token int64) {
	c.Token, c.SentAt, c.insert, c.resumed, c.replaced = token, time.Time{}, nil, nil, nil
}

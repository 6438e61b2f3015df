package store

import (
	"context"

	"github.com/pgidem/pgidem/db"
)

// Citus cannot plan the statements that take many keys, and each one that it routes costs a trip to
// a worker. So there a claim only inserts, and reads the key afterwards if that inserted nothing.

// citusBatchItems keeps a batch shorter than briefWait, for which a twin of one of its keys waits.
const citusBatchItems = 16

// detectCitus is the statement that sets s.citus.
func (s *Store) detectCitus(ctx context.Context, conn db.DBTX) error {
	citus, err := db.New(conn).HasCitus(ctx)
	if citus {
		s.citus.Store(true)
	}
	return err
}

// weigh returns what a job takes of maxBatchBytes.
func (s *Store) weigh(j *job) int {
	if s.citus.Load() {
		return max(j.bytes, maxBatchBytes/citusBatchItems)
	}
	return j.bytes
}

// insertKey leaves row zero unless the key was new.
func (s *Store) insertKey(c *Claim, row *Row) []statement {
	insert := func(ctx context.Context, conn db.DBTX) error {
		inserted, err := db.New(conn).InsertKey(ctx, db.InsertKeyParams{
			Token: c.Token, Key: c.Key, Scope: c.Scope, Fingerprint: c.Fingerprint, Operation: c.Operation, OperationNamed: c.OperationNamed,
			Labels: c.Labels, AtMostOnce: c.AtMostOnce, RetentionMs: milliseconds(c.Retention),
			Owner: s.cfg.Owner, LeaseMs: milliseconds(s.cfg.Lease),
		})
		if *row = (Row{}); inserted == 1 {
			*row = c.freshRow()
		}
		return err
	}
	return []statement{exec((*db.Queries).ShareKeyLock, db.ShareKeyLockParams(c.ID)), insert}
}

// readInBatch is Read, with others.
func (s *Store) readInBatch(ctx context.Context, id ID) (Row, error) {
	j := &job{id: id, counts: &Batch{}}
	j.statements = []statement{readKey(id, &j.row)}
	if err := s.submit(ctx, j); err != nil {
		return Row{}, err
	}
	return j.row, nil
}

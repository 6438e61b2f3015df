package store

import (
	"context"

	"github.com/pgidem/pgidem/db"
	"github.com/pgidem/pgidem/internal/conns"
	"github.com/pgidem/pgidem/internal/send"
)

// An insertJob is a claim's try to insert its key.
type insertJob struct {
	send.Job
	*Claim
	store    *Store
	replaces *Hold // an expired row, which goes first

	found  Row  // the key as it stood afterwards, or zero if another transaction is inserting it
	unread bool // it inserted nothing, and did not read the key
}

// A set's statement takes the format, and whether the keys are only stored, from its first job.
// So jobs that differ in those have kinds of their own, even where the kinds are alike.
var (
	plainInserts     = &send.Kind[*insertJob]{Purpose: send.Claiming, One: claimKey, OnCitus: insertKey, Set: claimKeys}
	operationInserts = &send.Kind[*insertJob]{Purpose: send.Claiming, One: claimKey, OnCitus: insertKey, Set: claimOperations}
	storingInserts   = new(*operationInserts)
	replacingInserts = &send.Kind[*insertJob]{Purpose: send.Claiming, One: claimKey, OnCitus: insertKey}
)

func (j *insertJob) kind() *send.Kind[*insertJob] {
	switch {
	case j.replaces != nil:
		return replacingInserts
	case j.OnlyStores:
		return storingInserts
	case j.Recoverable:
		return operationInserts
	default:
		return plainInserts
	}
}

// start returns the columns that say whether the job's new key is running.
func (j *insertJob) start() (status string, attempts int32, leaseMs int64) {
	if j.OnlyStores {
		return string(StatusOpen), 0, 0
	}
	return string(statusRunning), 1, milliseconds(j.store.cfg.Lease)
}

// wasFenced reports that an earlier send of the claim has won, and that a cancel came before its answer.
func (j *insertJob) wasFenced() bool {
	return j.found.Token == j.Fenced().Token && j.found.Status == statusRunning
}

// mayHaveInserted judges a job that is done.
func (j *insertJob) mayHaveInserted() bool {
	if j.Err == nil {
		return j.found.Token == j.Token || j.wasFenced()
	}
	return !j.Job.SentAt.IsZero() && (j.unread || conns.Classify(j.Err) != conns.Unsent)
}

// around adds what comes before and after the statements that insert the key.
func (j *insertJob) around(statements ...send.Statement) []send.Statement {
	if j.replaces != nil {
		statements = append([]send.Statement{lockKey(j.ID), forgetKey(*j.replaces)}, statements...)
	}
	if j.Recoverable {
		statements = append(statements, insertOperation(j.Claim))
	}
	return statements
}

// format is the value of the column of that name for the claim's new key.
func (c *Claim) format() int16 {
	if c.Recoverable {
		return 3
	}
	return 1
}

func claimKey(j *insertJob) []send.Statement {
	return j.around(func(ctx context.Context, conn db.DBTX) error {
		status, attempts, leaseMs := j.start()
		found, err := db.New(conn).ClaimKey(ctx, db.ClaimKeyParams{
			Token: j.Token, Key: j.Key, Scope: j.Scope, Fingerprint: j.Fingerprint, Operation: j.Operation, OperationNamed: j.OperationNamed,
			Labels: j.Labels, AtMostOnce: j.AtMostOnce, RetentionMs: milliseconds(j.Retention), Format: j.format(),
			Status: status, Attempts: attempts, LeaseMs: leaseMs, Owner: j.store.cfg.Owner, MaxResultBytes: maxGroupedResult,
		})
		j.found = parseRow(db.ReadKeyRow(found))
		return send.Optional(err)
	})
}

// newKey returns the row that InsertKey stores for a key that has had no attempt, and has no time left.
func (s *Store) newKey(c *Claim, status Status) db.InsertKeyParams {
	return db.InsertKeyParams{
		Token: c.Token, Key: c.Key, Scope: c.Scope, Fingerprint: c.Fingerprint, Operation: c.Operation,
		RetentionMs: milliseconds(c.Retention), Format: 1, Status: string(status), Owner: s.cfg.Owner,
	}
}

// insertKey is claimKey for Citus, where a read would cost every new key a second trip to its worker.
func insertKey(j *insertJob) []send.Statement {
	row := j.store.newKey(j.Claim, statusRunning)
	row.OperationNamed, row.Labels, row.AtMostOnce, row.Format = j.OperationNamed, j.Labels, j.AtMostOnce, j.format()
	row.Status, row.Attempts, row.LeaseMs = j.start()
	row.RetryMs, row.ExpiresMs = row.RetentionMs, row.RetentionMs
	return j.around(send.Exec((*db.Queries).ShareKeyLock, db.ShareKeyLockParams(j.ID)), func(ctx context.Context, conn db.DBTX) error {
		inserted, err := db.New(conn).InsertKey(ctx, row)
		if j.found, j.unread = (Row{}), inserted == 0; inserted == 1 {
			j.found = j.freshRow()
		}
		return err
	})
}

func claimKeys(jobs []*insertJob) []send.Statement {
	n, cfg := len(jobs), jobs[0].store.cfg
	byToken := make(map[int64]*insertJob, n)
	params := db.ClaimKeysParams{
		Owner: cfg.Owner, Format: jobs[0].format(), MaxResultBytes: maxGroupedResult,
		Tokens: make([]int64, n), Keys: make([]string, n), Scopes: make([]string, n), Fingerprints: make([][]byte, n),
		Operations: make([]string, n), OperationNamed: make([]bool, n), Labels: make([]string, n),
		AtMostOnce: make([]bool, n), RetentionMs: make([]int64, n),
	}
	params.Status, params.Attempts, params.LeaseMs = jobs[0].start()
	for i, j := range jobs {
		byToken[j.Token] = j
		params.Tokens[i], params.Keys[i], params.Scopes[i], params.Fingerprints[i] = j.Token, j.Key, j.Scope, j.Fingerprint
		params.Operations[i], params.OperationNamed[i], params.Labels[i] = j.Operation, j.OperationNamed, j.Labels
		params.AtMostOnce[i], params.RetentionMs[i] = j.AtMostOnce, milliseconds(j.Retention)
	}
	params.Scopes, params.Operations, params.OperationNamed = oneIfAlike(params.Scopes), oneIfAlike(params.Operations), oneIfAlike(params.OperationNamed)
	params.Labels, params.AtMostOnce, params.RetentionMs = oneIfAlike(params.Labels), oneIfAlike(params.AtMostOnce), oneIfAlike(params.RetentionMs)
	return []send.Statement{func(ctx context.Context, conn db.DBTX) error {
		rows, err := db.New(conn).ClaimKeys(ctx, params)
		for _, j := range jobs {
			j.found = Row{} // an earlier send may have been answered and then not committed
		}
		for _, found := range rows {
			if found.InsertedTokens != nil {
				for _, token := range found.InsertedTokens {
					byToken[token].found = byToken[token].freshRow()
				}
				continue
			}
			byToken[found.ClaimToken].found = Row{
				Token: found.Token, State: State(found.State), Status: Status(found.Status), Attempts: int(found.Attempts),
				AtMostOnce: found.AtMostOnce, Fingerprint: found.Fingerprint, Result: found.Result, resultBytes: int(found.ResultBytes),
				UpdatedAt: found.UpdatedAt, Resumable: found.Resumable, NamedOperation: found.NamedOperation,
			}
		}
		return err
	}}
}

func claimOperations(jobs []*insertJob) []send.Statement {
	n := len(jobs)
	params := db.InsertOperationsParams{Tokens: make([]int64, n), Keys: make([]string, n), Scopes: make([]string, n), Inputs: make([][]byte, n)}
	for i, j := range jobs {
		params.Tokens[i], params.Keys[i], params.Scopes[i], params.Inputs[i] = j.Token, j.Key, j.Scope, j.Input
	}
	return append(claimKeys(jobs), send.Exec((*db.Queries).InsertOperations, params))
}

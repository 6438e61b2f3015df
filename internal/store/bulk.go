package store

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/pgidem/pgidem/db"
	"github.com/pgidem/pgidem/internal/send"
)

// A Bulk writes many keys in one transaction, each with its result. After ErrBusy from any of its
// methods the transaction goes on.
type Bulk struct {
	tx     *Tx
	result []byte
	guard  string           // a cursor's name
	unsent []send.Statement // they travel with the first insert
}

// A BulkKey is a claim, and the token of the expired row that it replaces, if there is one.
type BulkKey struct {
	*Claim
	Replaces int64
}

// failsAtCommit declares a cursor that makes a commit fail until it is closed, since Postgres runs
// the query of a cursor WITH HOLD when it commits. A Bulk's keys are done before their work is.
const failsAtCommit = " CURSOR WITH HOLD FOR SELECT current_setting('pgidem: DoBatchTx commits this transaction, and its function must not')"

// Bulk returns a Bulk whose keys all get result. depth counts the Bulks that it is inside.
func (t *Tx) Bulk(result []byte, depth int) *Bulk {
	b := &Bulk{tx: t, result: result, guard: "pgidem_bulk_" + strconv.Itoa(depth)}
	if t.IdleLimit > 0 {
		b.unsent = append(b.unsent, send.Exec((*db.Queries).LimitIdling, send.Setting(t.IdleLimit)))
	}
	b.unsent = append(b.unsent, send.Command("DECLARE "+b.guard+failsAtCommit))
	return b
}

// Insert returns the tokens of the keys that were new. If another transaction is writing any of
// the keys for longer than wait, it inserts none and returns ErrBusy.
func (b *Bulk) Insert(ctx context.Context, keys []BulkKey, wait time.Duration) (inserted []int64, err error) {
	n := len(keys)
	params := db.InsertDoneKeysParams{
		Result: b.result, Owner: b.tx.store.cfg.Owner,
		Tokens: make([]int64, n), Keys: make([]string, n), Scopes: make([]string, n), Fingerprints: make([][]byte, n),
		Operations: make([]string, n), OperationsNamed: make([]bool, n), Labels: make([]string, n), RetentionMs: make([]int64, n),
	}
	var statements []send.Statement
	for i, k := range keys {
		params.Tokens[i], params.Keys[i], params.Scopes[i], params.Fingerprints[i] = k.Token, k.Key, k.Scope, k.Fingerprint
		params.Operations[i], params.OperationsNamed[i] = k.Operation, k.OperationNamed
		params.Labels[i], params.RetentionMs[i] = k.Labels, milliseconds(k.Retention)
		if k.Replaces != 0 {
			statements = append(statements, forgetKey(Hold{ID: k.ID, Token: k.Replaces}))
		}
	}
	params.Scopes, params.Operations, params.Labels = oneIfAlike(params.Scopes), oneIfAlike(params.Operations), oneIfAlike(params.Labels)
	params.OperationsNamed, params.RetentionMs = oneIfAlike(params.OperationsNamed), oneIfAlike(params.RetentionMs)
	if !slices.ContainsFunc(keys, func(k BulkKey) bool { return !bytes.Equal(k.Fingerprint, keys[0].Fingerprint) }) {
		params.Fingerprints = params.Fingerprints[:1]
	}
	err = b.try(ctx, wait, append(statements, send.Into(&inserted, (*db.Queries).InsertDoneKeys, params)))
	return inserted, err
}

// oneIfAlike spares both sides an array that says the same for every key, as most of them do.
func oneIfAlike[T comparable](values []T) []T {
	if slices.ContainsFunc(values, func(value T) bool { return value != values[0] }) {
		return values
	}
	return values[:1]
}

// Read returns the rows that exist, with enough of each to replay, refuse or replace it.
func (b *Bulk) Read(ctx context.Context, ids []ID) (map[ID]Row, error) {
	keysByScope := map[string][]string{}
	for _, id := range ids {
		keysByScope[id.Scope] = append(keysByScope[id.Scope], id.Key)
	}
	rows := make(map[ID]Row, len(ids))
	var statements []send.Statement
	for scope, keys := range keysByScope {
		statements = append(statements, func(ctx context.Context, conn db.DBTX) error {
			found, err := db.New(conn).ReadKeysOfScope(ctx, db.ReadKeysOfScopeParams{Keys: keys, Scope: scope})
			for _, f := range found {
				rows[ID{Key: f.Key, Scope: scope}] = Row{
					Token: f.Token, State: State(f.State), Attempts: int(f.Attempts), Fingerprint: f.Fingerprint, NamedOperation: f.NamedOperation,
				}
			}
			return err
		})
	}
	return rows, b.try(ctx, send.BriefWait, statements)
}

// try sends statements under a savepoint, so that a lock which times out fails only them.
func (b *Bulk) try(ctx context.Context, wait time.Duration, statements []send.Statement) error {
	statements = slices.Concat(b.unsent,
		[]send.Statement{send.Command("SAVEPOINT pgidem_try")}, send.Pinned(wait, statements...), []send.Statement{send.Command("RELEASE SAVEPOINT pgidem_try")})
	b.unsent = nil
	err := b.tx.Try(ctx, statements...)
	if errors.Is(err, ErrBusy) {
		if err := b.tx.Exec(ctx, "ROLLBACK TO SAVEPOINT pgidem_try; RELEASE SAVEPOINT pgidem_try"); err != nil {
			return err
		}
	}
	return err
}

// Confirm precedes the commit, and fails unless the transaction is still the one that holds the
// keys. It takes the lock of one that was won, which Committed waits for if the reply is lost.
func (b *Bulk) Confirm(ctx context.Context, witness ID) error {
	statements := []send.Statement{send.Command("CLOSE " + b.guard)}
	if b.tx.Own {
		statements = append(statements, send.Pinned(Timeout, lockKey(witness))...)
	}
	return b.tx.sendLast(ctx, statements...)
}

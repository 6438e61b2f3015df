package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/pgidem/pgidem/db"
	"github.com/pgidem/pgidem/internal/send"
)

// A Finished key is one whose work was done elsewhere.
type Finished struct {
	Hold
	Row                 int64 // counts up through an import
	Operation           string
	Labels              map[string]string
	Fingerprint, Result []byte
	At                  time.Time
}

// Import stores those of the keys that are new or expired, and counts them. Claims of these keys wait
// for its commit, so Import waits for no lock: it returns ErrBusy if a transaction is writing one of them.
func (s *Store) Import(ctx context.Context, keys []Finished, retention time.Duration) (int64, error) {
	params := db.ImportKeysParams{Owner: s.cfg.Owner, RetentionMs: milliseconds(retention)}
	imported := make(map[ID]bool, len(keys))
	for _, key := range keys {
		imported[key.ID] = true
		params.RowNumbers = append(params.RowNumbers, key.Row)
		params.Tokens = append(params.Tokens, key.Token)
		params.Keys = append(params.Keys, key.Key)
		params.Scopes = append(params.Scopes, key.Scope)
		params.Fingerprints = append(params.Fingerprints, key.Fingerprint)
		params.Operations = append(params.Operations, key.Operation)
		params.Labels = append(params.Labels, labelsJSON(key.Labels))
		params.Results = append(params.Results, key.Result)
		params.FinishedAt = append(params.FinishedAt, key.At)
	}
	expired, err := inspect(ctx, s, (*db.Queries).FindExpiredKeys, params.Keys)
	if err != nil {
		return 0, err
	}
	statements := []send.Statement{send.Pin(send.BriefWait), flushPromptly}
	for _, key := range expired {
		if imported[ID{Key: key.Key, Scope: key.Scope}] {
			statements = append(statements, send.Into(new(int64), (*db.Queries).PruneKey, db.PruneKeyParams(key)))
		}
	}
	var stored []bool
	if err := s.sender.Once(ctx, append(statements, send.Into(&stored, (*db.Queries).ImportKeys, params))...); err != nil {
		return 0, err
	}
	return int64(len(stored)), nil
}

// labelsJSON is empty for no labels.
func labelsJSON(labels map[string]string) string {
	if len(labels) == 0 {
		return ""
	}
	encoded, _ := json.Marshal(labels) // strings cannot fail
	return string(encoded)
}

package store

import (
	"context"
	"time"

	"github.com/pgidem/pgidem/db"
)

// Reserve inserts the key as open for validFor if it is new, and returns its row as it then stands.
func (s *Store) Reserve(ctx context.Context, c *Claim, validFor time.Duration) (Row, error) {
	var row Row
	err := s.writeKey(ctx, c.ID, exec((*db.Queries).ReserveKey, db.ReserveKeyParams{
		Token: c.Token, Key: c.Key, Scope: c.Scope, Fingerprint: c.Fingerprint, Operation: c.Operation,
		Labels: c.Labels, AtMostOnce: c.AtMostOnce, RetentionMs: milliseconds(c.Retention),
		Owner: s.cfg.Owner, ValidMs: milliseconds(validFor),
	}), readKey(c.ID, &row))
	return row, err
}

// Revoke closes the open row that was seen, unless it has changed or a step has started,
// and returns the key's row as it then stands.
func (s *Store) Revoke(ctx context.Context, c *Claim, seen Row) (Row, error) {
	var row Row
	err := s.writeKey(ctx, c.ID, exec((*db.Queries).RevokeKey, db.RevokeKeyParams{
		Token: c.Token, Key: c.Key, Scope: c.Scope, SeenToken: seen.Token, RetentionMs: milliseconds(c.Retention),
	}), readKey(c.ID, &row))
	return row, err
}

package store

import (
	"context"

	"github.com/pgidem/pgidem/db"
)

// Renew extends a lease by the configured length. It returns ErrNotHeld if the holder was replaced.
func (s *Store) Renew(ctx context.Context, h Hold) error {
	j := &job{renewal: &h}
	if err := s.submit(ctx, s.renewals, j); err != nil || j.written {
		return err
	}
	return ErrNotHeld
}

func (s *Store) renewLease(h *Hold, written *bool) statement {
	return func(ctx context.Context, conn db.DBTX) error {
		rows, err := db.New(conn).RenewLease(ctx, db.RenewLeaseParams{
			Token: h.Token, Key: h.Key, Scope: h.Scope, LeaseMs: milliseconds(s.cfg.Lease),
		})
		*written = rows == 1
		return err
	}
}

func (s *Store) renewLeases(jobs []*job) statement {
	params := db.RenewLeasesParams{LeaseMs: milliseconds(s.cfg.Lease)}
	for _, j := range jobs {
		params.Tokens = append(params.Tokens, j.renewal.Token)
		params.Keys = append(params.Keys, j.renewal.Key)
		params.Scopes = append(params.Scopes, j.renewal.Scope)
	}
	return func(ctx context.Context, conn db.DBTX) error {
		renewed, err := db.New(conn).RenewLeases(ctx, params)
		markWritten(jobs, params.Tokens, renewed)
		return err
	}
}

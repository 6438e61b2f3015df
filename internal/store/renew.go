package store

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgidem/pgidem/db"
	"github.com/pgidem/pgidem/internal/conns"
)

// A renewal travels in a batch of renewals, so that it never waits behind claims and saves.
type renewal struct {
	Hold
	ctx    context.Context // if it ends while the renewal is queued, that is never sent
	answer chan error
}

// Renew extends a lease by the configured length. It returns ErrNotHeld if the holder was replaced.
func (s *Store) Renew(ctx context.Context, h Hold) error {
	r := &renewal{Hold: h, ctx: ctx, answer: make(chan error, 1)}
	s.renewals.Add(r, math.MaxInt)
	select {
	case err := <-r.answer:
		if !errors.Is(err, errResendAlone) {
			return err
		}
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	held, err := s.renew(probeWait, []*renewal{r})
	return r.outcome(held, err)
}

func (r *renewal) outcome(held []int64, err error) error {
	if err == nil && !slices.Contains(held, r.Token) {
		return ErrNotHeld
	}
	return err
}

func (s *Store) flushRenewals(renewals []*renewal) {
	renewals = slices.DeleteFunc(renewals, func(r *renewal) bool { return r.ctx.Err() != nil })
	if len(renewals) == 0 {
		return
	}
	start := time.Now()
	held, err := s.renew(briefWait, renewals)
	if s.cfg.OnBatch != nil {
		s.cfg.OnBatch(Batch{Renewals: len(renewals), Duration: time.Since(start), Err: err})
	}
	if len(renewals) > 1 && isRefusal(err) {
		err = errResendAlone
	}
	for _, r := range renewals {
		r.answer <- r.outcome(held, err)
	}
}

// renew returns the tokens that still hold their keys. A renewal leaves when a third of the lease
// has passed, so one that a dead connection swallows has time to be sent on another.
func (s *Store) renew(lockTimeout time.Duration, renewals []*renewal) ([]int64, error) {
	held, err := conns.Hedge(s.own, min(s.cfg.Lease/8, time.Second), func(ctx context.Context, conn *pgx.Conn) ([]int64, error) {
		var held []int64
		err := s.transact(ctx, conn, lockTimeout, s.renewLeases(renewals, &held)...)
		return held, err
	})
	return held, describe(err)
}

func (s *Store) renewLeases(renewals []*renewal, held *[]int64) []statement {
	leaseMs := milliseconds(s.cfg.Lease)
	if len(renewals) > 1 && !s.citus.Load() {
		params := db.RenewLeasesParams{LeaseMs: leaseMs}
		for _, r := range renewals {
			params.Tokens = append(params.Tokens, r.Token)
			params.Keys = append(params.Keys, r.Key)
			params.Scopes = append(params.Scopes, r.Scope)
		}
		return []statement{into(held, (*db.Queries).RenewLeases, params)}
	}
	statements := make([]statement, len(renewals))
	for i, r := range renewals {
		statements[i] = func(ctx context.Context, conn db.DBTX) error {
			rows, err := db.New(conn).RenewLease(ctx, db.RenewLeaseParams{Token: r.Token, Key: r.Key, Scope: r.Scope, LeaseMs: leaseMs})
			if rows == 1 {
				*held = append(*held, r.Token)
			}
			return err
		}
	}
	return statements
}

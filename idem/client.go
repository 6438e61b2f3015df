package idem

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/operator"
	"github.com/pgidem/pgidem/internal/recovery"
	"github.com/pgidem/pgidem/internal/seal"
)

var errNoClient = errors.New("pgidem: the client is nil: make one with idem.New")

type handle = engine.Handle

// A Client claims keys and saves results. It is safe for concurrent use; make one for each
// database and share it.
type Client struct {
	handle
	recovery recovery.Config
}

// New returns a Client for the database of pool. It does not connect: see [Client.Check].
//
// The Client opens up to nine connections of its own, configured like those of pool. So handlers that
// exhaust pool cannot block its claims, saves and renewals. [WithTx] and [StepTx] take their
// connections from pool. The pool's hooks run on the Client's connections too, with a context that has
// no values.
func New(pool *pgxpool.Pool, cfg Config) (*Client, error) {
	if pool == nil {
		return nil, errors.New("pgidem: the pool is nil: make one with pgxpool.New")
	}
	if err := cfg.check(); err != nil {
		return nil, err
	}
	keyring, err := seal.NewKeyring(cfg.EncryptionKeys)
	if err != nil {
		return nil, fmt.Errorf("pgidem: Config.EncryptionKeys: %w", err)
	}
	e := engine.New(pool, engine.Config{
		Schema:    cfg.Schema,
		Lease:     cmp.Or(cfg.Lease, defaultLease),
		Retention: cmp.Or(cfg.Retention, defaultRetention),
		MaxRun:    cmp.Or(cfg.MaxRun, defaultMaxRun),
		Keyring:   keyring,
		Logger:    cmp.Or(cfg.Logger, slog.Default()),
		Hooks:     cfg.Hooks,
	})
	operator.StartPruner(e, cfg.PruneEvery)
	recovering := recovery.Config{Every: cmp.Or(cfg.RecoverEvery, defaultRecoverEvery), AtOnce: cmp.Or(cfg.MaxRecovering, defaultMaxRecovering)}
	return &Client{handle: e.Handle(), recovery: recovering}, nil
}

// Check returns nil if the database answers, accepts writes, has pgidem's tables and functions, and
// grants the role what it needs. Call it at start-up and from a readiness probe. It waits for five
// seconds, plus the pool's connect_timeout if that is set.
func (c *Client) Check(ctx context.Context) error {
	return operator.Check(ctx, engine.Of(c))
}

// Close refuses new calls with [ErrClosed], waits for running work and its saves, and closes the
// Client's own connections. An operation for which no caller waits stops before its next step, and
// is due at once for another instance. Close cancels an operator's calls, and leaves the pool open.
//
// If ctx ends first, Close cancels the work and returns an error. It then takes up to five seconds to
// release the keys of work that returns. Close also gives up on unsaved results, with an error, once
// none has been saved for five seconds. Keys that Close leaves behind turn stuck, as after a crash.
func (c *Client) Close(ctx context.Context) error {
	return engine.Of(c).Close(ctx)
}

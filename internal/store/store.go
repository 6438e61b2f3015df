// Package store runs pgidem's SQL. It knows how statements reach Postgres (in groups, alone, or
// inside a user's transaction) and leaves what their answers mean to the engine.
package store

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgidem/pgidem/internal/batch"
)

// Timeout is how long anyone waits for Postgres to answer before calling it unavailable.
const Timeout = 5 * time.Second

const (
	groupLanes  = 4
	singleConns = 4

	// Each new key in a batch takes a slot in the server's lock table.
	maxBatchItems = 128
	maxBatchBytes = 4 << 20
	// maxQueuedClaims is the overload limit. Saves and renewals are always admitted: the work
	// that is running bounds them.
	maxQueuedClaims = 16384
	// maxGroupedResult is the largest result that a batch's reply carries.
	maxGroupedResult = 64 << 10
)

// Config configures a Store.
type Config struct {
	Schema  string
	Owner   string
	Lease   time.Duration
	OnBatch func(Batch) // may be nil
}

// Batch describes one round trip of grouped statements.
type Batch struct {
	Claims, Saves, Steps, Renewals int
	Duration                       time.Duration
	Err                            error
}

// A Store has connections of its own, since handlers may hold every one of the application's.
// They are in three pools, so that a wait in one delays nothing in the others.
type Store struct {
	cfg   Config
	names *qualifier

	shared   *pgxpool.Pool // the application's
	grouped  *pgxpool.Pool // claims, saves and steps
	renewing *pgxpool.Pool
	single   *pgxpool.Pool // takeovers, and whatever a batch could not do

	writes, renewals *batch.Batcher[*job]

	// citus is set on connecting. Citus cannot plan the statements that take many keys.
	citus atomic.Bool

	life context.Context // ends on Close
	stop context.CancelFunc
}

// New returns a Store that connects as pool does. It opens no connection yet.
func New(pool *pgxpool.Pool, cfg Config) (*Store, error) {
	s := &Store{cfg: cfg, names: newQualifier(cfg.Schema), shared: pool}
	s.life, s.stop = context.WithCancel(context.Background())

	var err error
	if s.grouped, err = s.newPool(groupLanes); err != nil {
		return nil, err
	}
	if s.renewing, err = s.newPool(1); err != nil {
		return nil, err
	}
	if s.single, err = s.newPool(singleConns); err != nil {
		return nil, err
	}
	s.writes = s.newBatcher(s.grouped)
	s.renewals = s.newBatcher(s.renewing)
	return s, nil
}

func (s *Store) newPool(conns int32) (*pgxpool.Pool, error) {
	cfg := s.shared.Config()
	cfg.MaxConns, cfg.MinConns, cfg.MinIdleConns = conns, 0, 0
	if cfg.ConnConfig.ConnectTimeout == 0 {
		cfg.ConnConfig.ConnectTimeout = Timeout
	}
	usersHook := cfg.AfterConnect
	cfg.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		if usersHook != nil {
			if err := usersHook(ctx, conn); err != nil {
				return err
			}
		}
		ctx, cancel := context.WithTimeout(ctx, Timeout)
		defer cancel()
		return s.detectCitus(ctx, conn)
	}
	pool, err := pgxpool.NewWithConfig(s.life, cfg)
	if err != nil {
		return nil, fmt.Errorf("copy the pool's configuration: %w", err)
	}
	return pool, nil
}

func (s *Store) newBatcher(pool *pgxpool.Pool) *batch.Batcher[*job] {
	return batch.New(batch.Config[*job]{
		Lanes:    int(pool.Config().MaxConns),
		MaxItems: maxBatchItems,
		MaxBytes: maxBatchBytes,
		Size:     (*job).size,
		Flush:    func(jobs []*job) { s.flush(pool, jobs) },
	})
}

// Pool returns the application's pool.
func (s *Store) Pool() *pgxpool.Pool { return s.shared }

// Close aborts what is in flight and closes the Store's own connections.
func (s *Store) Close() {
	s.stop()
	s.grouped.Close()
	s.renewing.Close()
	s.single.Close()
}

// setting spells a duration as the value of one of Postgres's timeouts.
func setting(d time.Duration) string {
	return strconv.FormatInt(min(milliseconds(d), math.MaxInt32), 10)
}

// milliseconds rounds up, so that nothing is kept for less than was asked.
func milliseconds(d time.Duration) int64 {
	ms := d.Milliseconds()
	if d%time.Millisecond > 0 {
		ms++
	}
	return ms
}

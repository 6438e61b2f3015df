// Package store runs pgidem's SQL. It knows how statements reach Postgres (in groups, alone, or
// inside a user's transaction) and leaves what their answers mean to the engine.
package store

import (
	"context"
	"math"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgidem/pgidem/internal/batch"
	"github.com/pgidem/pgidem/internal/conns"
)

// Timeout is how long anyone waits for Postgres to answer before calling it unavailable.
const Timeout = conns.Timeout

const (
	// Each new key in a batch takes a slot in the server's lock table.
	maxBatchItems = 128
	maxBatchBytes = 1 << 20
	// maxQueuedClaims is the overload limit. Saves and renewals are always admitted: the work
	// that is running bounds them.
	maxQueuedClaims = 16384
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
type Store struct {
	cfg   Config
	names *qualifier

	shared *pgxpool.Pool // the application's
	own    *conns.Pool

	small, large *batch.Batcher[*job]
	renewals     *batch.Batcher[*renewal]
	blocked      blockedKeys

	// citus is set on connecting.
	citus atomic.Bool
	// ownTable is known only where RequireSameTables has needed it.
	ownTable atomic.Pointer[keyTable]
	// unanswered counts the sends whose outcome is unknown. Any of them may still be on its way.
	unanswered atomic.Int64

	life context.Context // ends on Close
	stop context.CancelFunc
}

// New returns a Store that connects as pool does. It opens no connection yet.
func New(pool *pgxpool.Pool, cfg Config) *Store {
	s := &Store{cfg: cfg, names: newQualifier(cfg.Schema), shared: pool}
	s.life, s.stop = context.WithCancel(context.Background())
	s.own = conns.New(pool, s.setUp)
	s.small, s.large = s.newBatcher(conns.Grouped), s.newBatcher(conns.Large)
	s.renewals = batch.New(batch.Config[*renewal]{
		Lanes: 1, MaxItems: maxBatchItems, Size: func(*renewal) int { return 0 }, Flush: s.flushRenewals,
	})
	return s
}

func (s *Store) newBatcher(class conns.Class) *batch.Batcher[*job] {
	return batch.New(batch.Config[*job]{
		Lanes: class.Share(), MaxItems: maxBatchItems, MaxBytes: maxBatchBytes,
		Size:  s.weigh,
		Flush: func(jobs []*job) { s.flush(class, jobs) },
	})
}

// Pool returns the application's pool.
func (s *Store) Pool() *pgxpool.Pool { return s.shared }

// Close aborts what is in flight and closes the Store's own connections.
func (s *Store) Close() {
	s.own.Close()
	s.stop()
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

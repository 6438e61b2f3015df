package store

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/pgidem/pgidem/internal/conns"
)

// rememberBlocked outlasts the longest pause between two tries of a write.
const rememberBlocked = 2 * Timeout

// blockedKeys are those whose last write met another transaction's lock. Their writes stay out of
// batches, and take turns on one connection, so that each holds up other keys once at most.
type blockedKeys struct {
	mu    sync.Mutex // guards the fields below
	since map[ID]time.Time
	swept time.Time
}

func (b *blockedKeys) has(id ID) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	since, ok := b.since[id]
	return ok && time.Since(since) < rememberBlocked
}

// note takes the outcome of a write that travelled alone.
func (b *blockedKeys) note(id ID, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err == nil {
		delete(b.since, id)
	}
	if !errors.Is(err, ErrBusy) {
		return
	}
	if b.since == nil {
		b.since = map[ID]time.Time{}
	}
	if time.Since(b.swept) > rememberBlocked {
		maps.DeleteFunc(b.since, func(_ ID, since time.Time) bool { return time.Since(since) > rememberBlocked })
		b.swept = time.Now()
	}
	b.since[id] = time.Now()
}

// writeKey commits one key's statements outside any batch. It hardly waits for a lock: its caller asks again.
func (s *Store) writeKey(ctx context.Context, id ID, statements ...statement) error {
	return s.writeKeyAs(ctx, conns.Single, id, statements)
}

func (s *Store) writeKeyAs(ctx context.Context, class conns.Class, id ID, statements []statement) error {
	if class != conns.Large && s.blocked.has(id) {
		class = conns.Blocked
	}
	err := s.commit(ctx, class, probeWait, statements...)
	s.blocked.note(id, err)
	return err
}

// Package batch groups items that arrive while earlier ones are in flight.
//
// There is no timer. An item that finds the way clear leaves at once, so batches form only
// under load, and grow with it.
package batch

import (
	"slices"
	"sync"
)

// Config sets a Batcher's limits and its work.
type Config[T any] struct {
	Lanes    int // batches in flight at once
	MaxItems int // in one batch
	MaxBytes int // in one batch; a larger item travels alone
	Size     func(T) int
	Flush    func([]T) // called from up to Lanes goroutines at once
}

// A Batcher passes items to Flush in the order of their arrival. It runs no goroutine while idle.
type Batcher[T any] struct {
	cfg Config[T]

	mu       sync.Mutex // guards the fields below
	queue    []T
	lanes    int // batches in flight
	inFlight int // items in those batches
}

// New returns an idle Batcher.
func New[T any](cfg Config[T]) *Batcher[T] {
	return &Batcher[T]{cfg: cfg}
}

// Add queues an item unless limit items are waiting already, and reports whether it did.
// It never blocks.
func (b *Batcher[T]) Add(item T, limit int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.queue) >= limit {
		return false
	}
	b.queue = append(b.queue, item)
	b.depart()
	return true
}

// FlushIfIdle runs flush in the caller's goroutine, as a batch of one item, if no other is waiting
// or in flight. It reports whether it did.
func (b *Batcher[T]) FlushIfIdle(flush func()) bool {
	b.mu.Lock()
	idle := b.lanes == 0 // and so the queue is empty
	if idle {
		b.lanes, b.inFlight = 1, 1
	}
	b.mu.Unlock()
	if !idle {
		return false
	}
	defer func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.lanes--
		b.inFlight--
		b.depart()
	}()
	flush()
	return true
}

// depart starts a lane for each batch that may leave now. The caller holds mu.
func (b *Batcher[T]) depart() {
	for items := b.take(); items != nil; items = b.take() {
		go b.run(items)
	}
}

// run flushes batches until none may leave.
func (b *Batcher[T]) run(items []T) {
	for items != nil {
		b.cfg.Flush(items)

		b.mu.Lock()
		b.lanes--
		b.inFlight -= len(items)
		items = b.take()
		b.depart()
		b.mu.Unlock()
	}
}

// take removes the next batch from the queue, or returns nil if none may leave. The caller holds mu.
//
// A batch leaves beside others only if it is as large as their average. A few callers on a slow
// link thus get a lane each, while many callers share few, large batches.
func (b *Batcher[T]) take() []T {
	if len(b.queue) == 0 || b.lanes == b.cfg.Lanes || len(b.queue)*b.lanes < b.inFlight {
		return nil
	}
	count, bytes := 0, 0
	for _, item := range b.queue[:min(len(b.queue), b.cfg.MaxItems)] {
		if bytes += b.cfg.Size(item); bytes > b.cfg.MaxBytes && count > 0 {
			break
		}
		count++
	}
	items := slices.Clone(b.queue[:count])
	b.queue = slices.Delete(b.queue, 0, count)
	b.lanes++
	b.inFlight += count
	return items
}

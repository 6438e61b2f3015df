package engine

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"sync"

	"github.com/google/uuid"

	"github.com/pgidem/pgidem/internal/store"
)

var (
	errNoAttempt    = errors.New("pgidem: this context belongs to no attempt: use the one that Do, the middleware or the tool passes in")
	errAttemptEnded = errors.New("pgidem: the attempt has ended, so its steps and its transaction can no longer be used")
	errTxUnfinished = errors.New("pgidem: the work returned while its WithTx was still running, so nothing was committed")
)

type attemptKind int

const (
	leased        attemptKind = iota // Run
	unrecorded                       // Run without a key
	transactional                    // RunTx
)

// An Attempt is one run of a key's work. It travels in the work's context.
type Attempt struct {
	engine     *Engine
	kind       attemptKind
	claim      *store.Claim
	number     int
	atMostOnce bool
	tookOver   bool
	finished   map[string]store.FinishedStep // by earlier attempts
	cancel     context.CancelCauseFunc
	lease      *lease // if leased

	mu           sync.Mutex // guards the fields below
	ended        bool
	stepStarted  bool
	stepNames    map[string]bool
	stepsRunning int
	unwritten    []*store.Step // finished, but not recorded yet
	tx           *workTx       // the writes that wait for the result
	txDepth      int           // WithTx calls that are running, one inside the other
	txCalled     bool
	txForbidden  bool
}

type attemptKey struct{}

func (e *Engine) newAttempt(ctx context.Context, kind attemptKind, c *store.Claim, g grant) (context.Context, *Attempt) {
	a := &Attempt{
		engine: e, kind: kind, claim: c, number: g.attempt, atMostOnce: g.atMostOnce, tookOver: g.tookOver,
		finished: g.progress.Finished, stepStarted: g.progress.Started,
	}
	if g.tookOver {
		e.log(c.ID).Warn("pgidem: took over a stuck key", "attempt", g.attempt)
	}
	ctx, a.cancel = context.WithCancelCause(ctx)
	return context.WithValue(ctx, attemptKey{}, a), a
}

// Current returns the attempt that ctx belongs to, or nil.
func Current(ctx context.Context) *Attempt {
	a, _ := ctx.Value(attemptKey{}).(*Attempt)
	return a
}

// AtMostOnce reports whether this request or an earlier one for the key asked for it.
func (a *Attempt) AtMostOnce() bool { return a.atMostOnce }

// StepStarted reports whether this attempt or an earlier one has started a step.
func (a *Attempt) StepStarted() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.stepStarted
}

// ForbidTx makes later calls of WithTx fail, because the result is about to be shown before it is
// saved. It returns false, and changes nothing, if writes are waiting for the result already.
func (a *Attempt) ForbidTx() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.tx != nil || a.txDepth > 0 {
		return false
	}
	a.txForbidden = true
	return true
}

// DownstreamKey returns the key for the named outside call. Its value for a stored key never changes.
func (a *Attempt) DownstreamKey(name string) string {
	namespace, scope := SplitScope(a.claim.Scope)
	return DownstreamKey(namespace, scope, a.claim.Key, name)
}

// DownstreamKey hashes its length-prefixed arguments into the shape of a version 4 UUID,
// which is the one that providers' validators accept.
func DownstreamKey(namespace Namespace, scope, key, name string) string {
	var parts []byte
	for _, part := range []string{string(namespace), scope, key, name} {
		parts = append(binary.BigEndian.AppendUint64(parts, uint64(len(part))), part...)
	}
	return uuid.NewHash(sha256.New(), uuid.Nil, parts, 4).String()
}

// end closes the attempt to further use, and hands over its transaction if it has one. If a WithTx
// is still running the transaction stays with that, which rolls it back, and end returns an error.
func (a *Attempt) end() (*store.Tx, error) {
	a.cancel(errAttemptEnded)
	a.mu.Lock()
	a.ended = true
	tx, running := a.tx, a.txDepth > 0
	a.mu.Unlock()

	if tx != nil {
		tx.close()
	}
	switch {
	case running:
		return nil, errTxUnfinished
	case tx == nil:
		return nil, nil
	default:
		return tx.Tx, nil
	}
}

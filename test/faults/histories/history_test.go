package histories

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/test/faults/histories/checker"
)

// A history is one plan, played on one key. The key is its scope too.
type history struct {
	*world
	plan
	key      string
	provider provider
	clock    atomic.Int64 // counts the times that time has passed

	calm bool // nothing is left on the wire, so calls may share a client

	subject  *process
	returned chan struct{}  // closed when the subject's call has
	pending  sync.WaitGroup // what the fault has set going

	mu       sync.Mutex // guards the fields below
	events   []checker.Event
	trips    []reply // the subject's, up to the fault
	struck   bool
	late     *trip // on its way
	later    int   // round trips since it was sent
	refusals int   // those among them that met a lock

	looking sync.Mutex // guards seen
	seen    checker.Seen
	changed atomic.Bool // the key may differ from seen
}

func (w *world) newHistory(p plan) *history {
	return &history{world: w, plan: p, key: fmt.Sprintf("key-%d.", w.keys.Add(1)), returned: make(chan struct{})}
}

// play runs a plan to its end, and then retries until the key has a result.
func (w *world) play(p plan) (*history, []checker.Violation) {
	h := w.newHistory(p)
	h.make(p.entry.before...)

	h.note("the call begins")
	h.subject = h.start((*process).carryToFault)
	p.entry.subjectOrCall()(h.subject)
	close(h.returned)
	h.subject.stop()
	h.pending.Wait()
	h.look()
	if p.caller.interlude == afterTheCall {
		h.make(p.interlude.moves...)
	}
	h.deliverLate()
	return h, h.judge()
}

// judge ends a history, and returns the rules that it breaks.
func (h *history) judge() []checker.Violation {
	h.finish()
	violations := checker.Check(checker.History{Events: h.events, Committed: h.committed()})
	must(h.erase(h.key))
	return violations
}

// finish lets everything come to rest, and then does what it takes to get a result, and its replay.
func (h *history) finish() {
	h.note("the faults are over")
	h.pending.Wait()
	if h.is(idem.StateRunning) {
		h.make(leasePasses)
	}
	atRest := h.look()
	atRest.AtRest = true
	h.record(atRest)

	h.calm = true
	for range 6 {
		if h.is(idem.StateInDoubt) {
			h.make(resolve)
		}
		if h.look().Asleep {
			h.make(timeIsUp)
		}
		wasDone := h.is(idem.StateDone)
		if h.make(takeOver); wasDone {
			return
		} else if !h.is(idem.StateDone) {
			h.make(leasePasses)
		}
	}
}

func (h *history) make(moves ...move) {
	for _, move := range moves {
		move(h)
		h.look()
	}
}

// carryToFault carries the subject's round trips.
func (p *process) carryToFault(t *trip) (reply, error) {
	p.awake.Lock()
	p.mu.Lock()
	strike := !p.struck && len(p.trips) == p.trip
	p.struck = p.struck || strike
	counted := !p.struck
	p.mu.Unlock()
	if strike {
		defer p.awake.Unlock()
		return p.strike(t)
	}
	p.awake.Unlock()

	r, err := p.carry(t)
	if counted {
		p.mu.Lock()
		p.trips = append(p.trips, r)
		p.mu.Unlock()
	}
	if p.entry.abandoned && p.is(idem.StateRunning) {
		p.leave()
	}
	return r, err
}

// strike is the plan's fault, and all that happens before the subject learns of it.
func (p *process) strike(t *trip) (reply, error) {
	p.note("%s: %s", p.fault, t)
	switch p.fault {
	case lostRequest:
		t.end()
	case lostReply:
		_, _ = p.carry(t)
		t.end()
	case lateRequest:
		t.delayed = true
		p.record(checker.Delayed{})
		p.mu.Lock()
		p.late = t
		p.mu.Unlock()
	}
	p.look()
	if p.caller.interlude == duringTheFault {
		p.make(p.interlude.moves...)
	}
	p.caller.react(p)
	if p.fault == slowRequest {
		return p.carry(t)
	}
	return reply{}, errCut
}

// carry makes a round trip, and then lets the late request arrive if its turn has come.
func (p *process) carry(t *trip) (reply, error) {
	r, err := p.sendPastLocks(t)
	p.note("  %s", t)
	p.changed.Store(true)

	p.mu.Lock()
	if p.late != nil {
		p.later++
	}
	if r.metLock {
		p.refusals++
	}
	due, stalled := p.late != nil && p.later == p.arrivesAfter, r.metLock && p.refusals >= 3
	p.mu.Unlock()
	if due {
		p.deliverLate()
	} else if stalled {
		p.unblock()
	}
	return r, err
}

func (p *process) sendPastLocks(t *trip) (reply, error) {
	answered := make(chan struct{})
	defer close(answered)
	defer time.AfterFunc(100*time.Millisecond, func() {
		for {
			if p.someoneWaitsForALock() {
				p.unblock()
			}
			select {
			case <-answered:
				return
			case <-time.After(100 * time.Millisecond):
			}
		}
	}).Stop()
	return t.send()
}

// unblock ends the transaction that the fault has left open, so that nobody waits for a timeout.
func (p *process) unblock() {
	p.mu.Lock()
	late, struck := p.late, p.struck
	p.mu.Unlock()
	switch {
	case late != nil && late.idleInTx():
		p.deliverLate()
	case struck && p != p.subject:
		p.subject.wire.endTransactions()
	}
}

func (h *history) deliverLate() {
	h.mu.Lock()
	late := h.late
	h.late = nil
	h.mu.Unlock()
	if late == nil {
		return
	}
	h.look()
	h.record(checker.Arrived{})
	// It may wait for a transaction whose client waits for this very function.
	arrived := make(chan struct{})
	h.pending.Go(func() {
		defer close(arrived)
		_, _ = late.send()
		late.end()
		h.changed.Store(true)
	})
	for waiting := true; waiting; {
		select {
		case <-arrived:
			waiting = false
		case <-time.After(100 * time.Millisecond):
			waiting = !h.someoneWaitsForALock()
		}
	}
	h.look()
}

// look records the key's state, if that may have changed.
func (h *history) look() checker.Seen {
	h.looking.Lock()
	defer h.looking.Unlock()
	if !h.changed.Swap(false) {
		return h.seen
	}
	if h.seen = h.recordState(); h.seen.IsGone() {
		h.provider.closeBooks()
	}
	return h.seen
}

// recordState reads the view, since Lookup would be half of a history's cost. It lets no event in
// meanwhile, or a state would stand after the answer that has outdated it.
func (h *history) recordState() (seen checker.Seen) {
	h.mu.Lock()
	defer h.mu.Unlock()
	err := h.Pool.QueryRow(context.Background(),
		`SELECT state, left(md5((token, status, updated_at)::text), 8), EXISTS (SELECT FROM idem_operations WHERE key = $1),
			state = 'awaiting' AND EXISTS (SELECT FROM idem_operations WHERE key = $1 AND due_at > now())
		FROM idem_states_v3 WHERE key = $1`, h.key,
	).Scan(&seen.State, &seen.Revision, &seen.HasInput, &seen.Asleep)
	if !errors.Is(err, pgx.ErrNoRows) {
		must(err)
	}
	h.events = append(h.events, seen)
	return seen
}

func (h *history) is(state idem.State) bool { return h.look().State == string(state) }

// committed reads the ledger, and the audit records, whose reasons are their events.
func (h *history) committed() map[checker.ID]bool {
	rows, _ := h.Pool.Query(context.Background(),
		"SELECT event FROM ledger WHERE key = $1 UNION ALL SELECT reason::int FROM idem_audit WHERE key = $1", h.key)
	events, err := pgx.CollectRows(rows, pgx.RowTo[checker.ID])
	must(err)
	committed := map[checker.ID]bool{}
	for _, event := range events {
		committed[event] = true
	}
	return committed
}

func (h *history) record(event checker.Event) checker.ID {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.events = append(h.events, event)
	return checker.ID(len(h.events) - 1)
}

func (h *history) note(format string, args ...any) {
	h.record(checker.Note(fmt.Sprintf(format, args...)))
}

func (h *history) transcript() string {
	var text strings.Builder
	for i, event := range h.events {
		if note, ok := event.(checker.Note); ok {
			fmt.Fprintf(&text, "%4d %s\n", i, note)
		} else {
			fmt.Fprintf(&text, "%4d %s%+v\n", i, strings.TrimPrefix(fmt.Sprintf("%T", event), "checker."), event)
		}
	}
	return text.String()
}

package send_test

import (
	"context"
	"errors"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/pgidem/pgidem/internal/conns"
	"github.com/pgidem/pgidem/internal/send"
	"github.com/pgidem/pgidem/internal/testkit"
)

func TestJobsThatQueueUpShareOneTransactionAndRunByPurpose(t *testing.T) {
	g := newGate()
	r := newRig(t, g.onGroup)
	r.jam(g)
	calls := []<-chan error{enqueue(t.Context(), func(ctx context.Context) error {
		return r.sender.Grouped(ctx, send.Claiming, send.Row{}, 0, statement("INSERT INTO notes SELECT 100 + count(*), false FROM notes"))
	})}
	for n := range 3 {
		calls = append(calls, r.enqueueNote(t.Context(), &note{n: n}))
	}
	close(g.open)
	for _, ended := range calls {
		r.must(<-ended)
	}
	got := testkit.Value[string](r, r.Pool, "SELECT concat(array_agg((n, as_set) ORDER BY n), count(DISTINCT tx::text)) FROM notes")
	if want := `{"(0,t)","(1,t)","(2,t)","(103,f)"}1`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAJobThatIsRefusedFailsNoNeighbour(t *testing.T) {
	g := newGate()
	r := newRig(t, g.onGroup)
	r.jam(g)
	good, bad := r.enqueueNote(t.Context(), &note{n: 1}), r.enqueueNote(t.Context(), &note{n: -1})
	close(g.open)
	r.must(<-good)
	if err := <-bad; conns.SQLState(err) != pgerrcode.CheckViolation || r.Count("notes") != 1 {
		t.Errorf("got %v, and %d notes", err, r.Count("notes"))
	}
}

func TestAJobWhoseCallerLeavesTheQueueIsNeverSent(t *testing.T) {
	g := newGate()
	r := newRig(t, g.onGroup)
	r.jam(g)
	ctx, leave := context.WithCancel(t.Context())
	j := &note{n: 1}
	ended := r.enqueueNote(ctx, j)
	leave()
	err := <-ended
	close(g.open)
	if <-j.Done(); !errors.Is(err, context.Canceled) || !j.SentAt.IsZero() || r.Count("notes") != 0 {
		t.Errorf("got %v, sent at %v, and %d notes", err, j.SentAt, r.Count("notes"))
	}
}

func TestAFullQueueRefusesClaimsAlone(t *testing.T) {
	g := newGate()
	r := newRig(t, g.onGroup)
	r.jam(g)
	gone, leave := context.WithCancel(t.Context())
	leave()
	claim := func() error { return r.sender.Grouped(gone, send.Claiming, send.Row{}, 0, writeNote(0)) }
	admitted := 0
	for !errors.Is(claim(), send.ErrOverloaded) && admitted < 1<<20 {
		admitted++
	}
	save := r.enqueueNote(t.Context(), &note{n: 1})
	close(g.open)
	if err := <-save; err != nil || admitted != 16384 {
		t.Errorf("%d claims were admitted, and a save behind them got %v", admitted, err)
	}
}

func TestRenewalsAndLargeJobsPassAJam(t *testing.T) {
	g := newGate()
	r := newRig(t, g.onGroup)
	r.jam(g)
	defer close(g.open)
	go func() { _ = r.sender.Grouped(t.Context(), send.Renewing, send.Row{}, 0, writeNote(1)) }()
	go func() { _ = r.sender.Grouped(t.Context(), send.Saving, send.Row{}, send.MaxSmall+1, writeNote(2)) }()
	r.Await("both notes", func() bool { return r.Count("notes") == 2 })
}

func TestAJobForALockedRowStaysOutOfGroupsUntilItGetsThrough(t *testing.T) {
	groups := 0
	r := newRig(t, func(send.Group) { groups++ })
	write := func() error {
		return notes.Send(t.Context(), r.sender, &note{Job: send.Job{Row: send.Row{"one"}}, n: 1})
	}
	rival, err := r.Pool.Begin(t.Context())
	r.must(err)
	r.must(writeNote(1)(t.Context(), rival))
	for range 3 {
		if err := write(); !errors.Is(err, send.ErrBusy) {
			t.Errorf("got %v", err)
		}
	}
	r.must(rival.Rollback(t.Context()))
	if r.must(write()); groups != 1 {
		t.Errorf("it has held up %d groups", groups)
	}
	if r.must(write()); groups != 2 {
		t.Error("it still travels alone")
	}
}

func TestAJobWhoseReplyIsLostIsSentAgainAndSaysSo(t *testing.T) {
	r := newRig(t, nil)
	answered, unanswered := &note{n: 1}, &note{n: 2}
	r.must(notes.Send(t.Context(), r.sender, answered))
	r.proxy.DropReplyTo("B") // any Bind
	r.must(notes.Send(t.Context(), r.sender, unanswered))
	if answered.Unanswered || !unanswered.Unanswered || r.Count("notes") != 2 {
		t.Errorf("Unanswered is %v and %v, with %d notes", answered.Unanswered, unanswered.Unanswered, r.Count("notes"))
	}
}

// Citus cancels a statement with this error, even one that its lock timeout was about to end.
func TestADeadlockIsBusyOnlyToACallerWhoAsksAgain(t *testing.T) {
	r := newRig(t, nil)
	loses := statement("DO $$ BEGIN RAISE deadlock_detected; END $$")
	for way, err := range map[string]error{
		"grouped":      r.sender.Grouped(t.Context(), send.Other, send.Row{}, 0, loses),
		"a renewal":    r.sender.Grouped(t.Context(), send.Renewing, send.Row{}, 0, loses),
		"a brief wait": r.sender.Alone(t.Context(), send.BriefWait, loses),
	} {
		if !errors.Is(err, send.ErrBusy) {
			t.Errorf("%s: %v", way, err)
		}
	}
	for way, err := range map[string]error{
		"a long wait":   r.sender.Alone(t.Context(), conns.Timeout, loses),
		"a large read":  r.sender.ReadLarge(t.Context(), 0, loses),
		"an operator's": r.sender.Once(t.Context(), loses),
	} {
		if conns.SQLState(err) != pgerrcode.DeadlockDetected {
			t.Errorf("%s: %v", way, err)
		}
	}
}

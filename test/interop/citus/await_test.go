//go:build citus

package citus

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/internal/testkit"
)

var errCancelled = idem.FinalError{Code: "cancelled"}

// A shop has two instances. One runs the checkouts, and the other only sends them news.
type shop struct {
	*cluster
	runner, sender *idem.Operation[int, int64]
	other          *idem.Client

	mu    sync.Mutex // guards the fields below
	did   map[int]string
	holds map[int]hold
}

// A hold stops an order at one point of its work, until it is released.
type hold struct {
	point             string
	reached, released chan struct{}
}

func newShop(t *testing.T, timeout time.Duration) *shop {
	s := &shop{cluster: newCluster(t, idem.Config{RecoverEvery: 50 * time.Millisecond, Lease: 5 * time.Second}), did: map[int]string{}, holds: map[int]hold{}}
	s.other = s.Instance(idem.Config{RecoverEvery: -1})
	checkout := idem.Definition[int, int64]{Name: "checkout", RetryDelay: time.Millisecond, Run: func(ctx context.Context, order int) (int64, error) {
		call := func(name string) func(context.Context) (bool, error) {
			return func(context.Context) (bool, error) { return true, s.act(order, name) }
		}
		s.pass(order, "start")
		if _, err := idem.Step(ctx, "charge", call("charge"), idem.Undo("refund", func(context.Context, bool) error { return s.act(order, "refund") })); err != nil {
			return 0, err
		}
		s.pass(order, "charged")
		code, err := idem.Await[int64](ctx, "paid", idem.AwaitOptions{Timeout: timeout, Notice: order})
		if err != nil {
			return 0, err
		}
		s.pass(order, "signalled")
		_, err = idem.Step(ctx, "ship", call("ship"), idem.Irreversible)
		return code, err
	}}
	var err error
	s.runner, err = idem.Register(s.Client, checkout)
	s.must(err)
	s.sender, err = idem.Register(s.other, checkout)
	s.must(err)
	return s
}

// act is a provider that ignores a repeated call.
func (s *shop) act(order int, name string) error {
	s.pass(order, name)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.firstTime(name, order) {
		s.did[order] += name + ";"
	}
	return nil
}

func (s *shop) pass(order int, point string) {
	s.mu.Lock()
	h := s.holds[order]
	s.mu.Unlock()
	if h.point == point && s.firstTime("hold", order) {
		close(h.reached)
		<-h.released
	}
}

// startUntil starts an order, and returns once it is at the point.
func (s *shop) startUntil(order int, point string, signalled bool) (release func()) {
	s.Helper()
	h := hold{point, make(chan struct{}), make(chan struct{})}
	s.mu.Lock()
	s.holds[order] = h
	s.mu.Unlock()
	release = sync.OnceFunc(func() { close(h.released) })
	s.Cleanup(release)
	s.must(s.runner.Start(s.Context(), ref(order), order))
	if signalled {
		s.must(s.sender.Signal(s.Context(), ref(order), "paid", 7))
	}
	select {
	case <-h.reached:
	case <-time.After(testkit.Patience):
		s.Fatalf("order %d never got to %q: %+v", order, point, s.shown(fmt.Sprint(order)))
	}
	return release
}

// wantEnd wants the order to end with the value 7 or a FinalError's code, after these calls.
func (s *shop) wantEnd(order int, want, calls string) {
	s.Helper()
	status := s.awaitStatus(s.runner, order, idem.StateDone)
	got := fmt.Sprint(status.Value)
	if status.Final != nil {
		got = status.Final.Code
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if got != want || s.did[order] != calls {
		s.Errorf("order %d ended with %s after %q, want %s after %q", order, got, s.did[order], want, calls)
	}
}

func (s *shop) wantError(err, want error) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Errorf("got %v, want %v", err, want)
	}
}

func TestSignalsEarlyLateAndTwice(t *testing.T) {
	s, ctx := newShop(t, time.Hour), t.Context()
	s.wantError(s.sender.Signal(ctx, ref(0), "paid", 7), idem.ErrNotFound)
	for order, point := range []string{"start", "charge", "charged"} {
		release := s.startUntil(order, point, false)
		testkit.Together(2, func(int) { s.wantError(s.sender.Signal(ctx, ref(order), "paid", 7), nil) })
		s.wantError(s.sender.Signal(ctx, ref(order), "paid", 8), idem.ErrMismatch)
		release()
		s.wantEnd(order, "7", "charge;ship;")
	}

	_, err := s.runner.Do(ctx, ref(3), 3)
	s.wantError(err, idem.ErrInProgress)
	if waits := s.awaitStatus(s.sender, 3, idem.StateAwaiting).Awaiting; waits == nil || waits.Name != "paid" || string(waits.Notice) != "3" {
		t.Errorf("the order awaits %+v", waits)
	}
	s.must(s.sender.Signal(ctx, ref(3), "paid", 7))
	s.wantEnd(3, "7", "charge;ship;")
	s.wantError(s.sender.Signal(ctx, ref(3), "paid", 7), nil)
	s.wantError(s.sender.Signal(ctx, ref(3), "another", 7), idem.ErrTooLate)
}

func TestASignalOrTheTimeoutWinsAndItsSenderIsTold(t *testing.T) {
	const orders, timeout = 12, 500 * time.Millisecond
	s := newShop(t, timeout)
	for order := range orders + 1 {
		s.must(s.runner.Start(t.Context(), ref(order), order))
	}
	told := make([]error, orders)
	testkit.Together(orders, func(order int) {
		time.Sleep(2 * timeout * time.Duration(order) / orders)
		told[order] = s.sender.Signal(t.Context(), ref(order), "paid", 7)
	})
	for order, err := range told {
		if err == nil {
			s.wantEnd(order, "7", "charge;ship;")
			continue
		}
		s.wantError(err, idem.ErrTooLate)
		s.wantEnd(order, idem.ErrTimedOut.Code, "charge;refund;")
	}
	s.wantEnd(orders, idem.ErrTimedOut.Code, "charge;refund;")
	s.wantError(s.sender.Signal(t.Context(), ref(orders), "paid", 7), idem.ErrTooLate)
}

func TestCancelAtEachPoint(t *testing.T) {
	s := newShop(t, time.Hour)
	points := []struct {
		name       string
		told       error
		end, calls string
	}{
		{"start", nil, "cancelled", ""},
		{"charge", nil, "cancelled", "charge;refund;"},
		{"charged", nil, "cancelled", "charge;refund;"},
		{"signalled", nil, "cancelled", "charge;refund;"},
		{"ship", idem.ErrTooLate, "7", "charge;ship;"},
	}
	for order, point := range points {
		release := s.startUntil(order, point.name, true)
		s.wantError(s.sender.Cancel(t.Context(), ref(order), errCancelled), point.told)
		release()
	}
	for order, point := range points {
		s.wantEnd(order, point.end, point.calls)
		s.wantError(s.sender.Cancel(t.Context(), ref(order), errCancelled), point.told) // the same cancel gets the same answer
		s.wantError(s.sender.Cancel(t.Context(), ref(order), idem.FinalError{Code: "another"}), idem.ErrTooLate)
	}

	awaiting := len(points)
	s.must(s.runner.Start(t.Context(), ref(awaiting), awaiting))
	s.awaitStatus(s.runner, awaiting, idem.StateAwaiting)
	s.must(s.sender.Cancel(t.Context(), ref(awaiting), errCancelled))
	s.wantError(s.sender.Signal(t.Context(), ref(awaiting), "paid", 7), idem.ErrTooLate)
	s.wantEnd(awaiting, "cancelled", "charge;refund;")
}

func TestStartSignalAndCancelJoinATransaction(t *testing.T) {
	s := newShop(t, time.Hour)
	events := 0
	// rolledBackThenCommitted sends twice, and wants the first to leave the order in the state.
	rolledBackThenCommitted := func(order int, state string, send func(context.Context) error) {
		t.Helper()
		for _, failure := range []error{errProvider, nil} {
			if got := s.State(fmt.Sprint(order)); got != state {
				t.Fatalf("order %d is %s, want %s", order, got, state)
			}
			s.wantRows(fmt.Sprintf("idem_steps WHERE key = '%d' AND kind IN ('signal', 'cancel')", order), 0)
			_, err := idem.DoTx(t.Context(), s.other, s.Pool, idem.Request{Key: fmt.Sprint("event ", events)}, func(ctx context.Context, tx pgx.Tx) (bool, error) {
				s.must(errors.Join(send(ctx), book(ctx, tx)))
				return true, failure
			})
			s.wantError(err, failure)
		}
		events++
	}
	for order := range 2 {
		rolledBackThenCommitted(order, "none", func(ctx context.Context) error { return s.sender.Start(ctx, ref(order), order) })
	}
	s.awaitAll(s.runner, 2, idem.StateAwaiting)
	rolledBackThenCommitted(0, "awaiting", func(ctx context.Context) error { return s.sender.Signal(ctx, ref(0), "paid", 7) })
	rolledBackThenCommitted(1, "awaiting", func(ctx context.Context) error { return s.sender.Cancel(ctx, ref(1), errCancelled) })
	s.wantEnd(0, "7", "charge;ship;")
	s.wantEnd(1, "cancelled", "charge;refund;")
	s.wantRows("ledger", events)
}

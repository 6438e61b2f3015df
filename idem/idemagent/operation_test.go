package idemagent_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/idem/idemagent"
	"github.com/pgidem/pgidem/internal/testkit"
)

var errOutage = errors.New("the provider is down")

type purchase struct {
	Account string
	Order   order
}

// An instance has a client of its own, with the operation "checkout" behind the tool "upgrade".
type instance struct {
	tool      *tool
	recovered chan idem.Report
}

const neverRecovers, recovers = -1, 100 * time.Millisecond

func (s *shop) instance(recoverEvery time.Duration, maxAttempts int, work func(context.Context, purchase) (string, error)) instance {
	s.Helper()
	made := instance{recovered: make(chan idem.Report, 100)}
	client := testkit.Client(s.T, s.Pool, idem.Config{Lease: 6 * time.Second, RecoverEvery: recoverEvery, Hooks: idem.Hooks{
		OnEnd: func(_ context.Context, call idem.Call, report idem.Report) {
			if call.Recovered && report.Attempt > 0 {
				made.recovered <- report
			}
		},
	}})
	op, err := idem.Register(client, idem.Definition[purchase, string]{
		Name: "checkout", MaxAttempts: maxAttempts, RetryDelay: time.Millisecond,
		Labels: func(in purchase) map[string]string { return map[string]string{"account": in.Account} },
		Run: func(ctx context.Context, in purchase) (string, error) {
			s.runs.Add(1)
			return work(ctx, in)
		},
	})
	s.is(err, nil)
	cfg := config{Name: "upgrade", Retention: 100 * time.Hour, Confirmed: func(in order) any { return in.Cents }}
	made.tool, err = idemagent.NewOperationTool(op, cfg, func(i idemagent.Intent, in order) purchase { return purchase{i.Scope, in} })
	s.is(err, nil)
	return made
}

func describe(ctx context.Context, in purchase) (string, error) {
	return fmt.Sprint(in, idem.DownstreamKey(ctx, "charge")), nil
}

func TestACalledOperationIsFinishedWithoutTheAgent(t *testing.T) {
	for name, stop := range map[string]func() error{
		"an error":  func() error { return errOutage },
		"no effect": func() error { return idem.NotRun(errOutage) },
		"a crash":   func() error { panic("crash") },
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			var want string
			first := s.instance(neverRecovers, 0, func(ctx context.Context, in purchase) (string, error) {
				want, _ = describe(ctx, in)
				return "", stop()
			}).tool
			s.is(first.Confirm(t.Context(), intent, twenty), nil)
			func() {
				defer func() { _ = recover() }()
				_, err := first.Call(t.Context(), intent, order{2000, "first wording"})
				if advice := idemagent.Explain(err); !errors.Is(err, errOutage) || !strings.Contains(advice, "in the background") {
					t.Errorf("got %v: %s", err, advice)
				}
			}()
			s.is(first.Revoke(t.Context(), intent), idem.ErrInProgress)

			if report := <-s.instance(recovers, 0, describe).recovered; report.Outcome != idem.OutcomeSaved {
				t.Fatalf("got %+v", report)
			}
			s.is(first.Revoke(t.Context(), intent), idemagent.ErrAlreadyDone)
			s.Age(99 * time.Hour) // it is kept for the tool's retention
			got := s.call(first, intent, order{2000, "second wording"}, nil)
			if got.Value != want || !got.Replayed || !strings.Contains(want, "{acct_1 {2000 first wording}}") {
				t.Errorf("got %+v, want %s", got, want)
			}
			s.ran(2)
			const left = "SELECT labels->>'account' || ', inputs: ' || (SELECT count(*) FROM idem_operations) FROM idem_keys"
			if got := testkit.Value[string](t, s.Pool, left); got != "acct_1, inputs: 0" {
				t.Errorf("got %s", got)
			}
		})
	}
}

func TestAnOperationWaitsForItsCall(t *testing.T) {
	s := newShop(t)
	upgrade := s.instance(recovers, 0, describe).tool
	s.call(upgrade, intent, twenty, idemagent.ErrNotConfirmed)
	s.is(upgrade.Confirm(t.Context(), intent, twenty), nil)
	s.call(upgrade, intent, twoHundred, idem.ErrMismatch)
	if inputs := s.Count("idem_operations"); inputs != 0 {
		t.Errorf("%d inputs are stored", inputs)
	}
	s.is(s.tool(config{Name: "another"}, nil).Revoke(t.Context(), intent), nil)
	s.call(upgrade, intent, twenty, idemagent.ErrNotConfirmed)
	s.ran(0)
}

func TestRevokingAnOperationSucceedsOnlyIfItNeverRuns(t *testing.T) {
	s := newShop(t)
	var ran sync.Map
	upgrade := s.instance(neverRecovers, 0, func(_ context.Context, in purchase) (string, error) {
		ran.Store(in.Account, true)
		return "", errOutage
	}).tool
	for i := range 30 {
		intent := idemagent.Intent{Scope: fmt.Sprint("acct_", i), ID: "approval"}
		s.is(upgrade.Confirm(t.Context(), intent, twenty), nil)
		var revokeErr error
		var both sync.WaitGroup
		both.Go(func() { revokeErr = upgrade.Revoke(t.Context(), intent) })
		both.Go(func() { _, _ = upgrade.Call(t.Context(), intent, twenty) })
		both.Wait()
		_, started := ran.Load(intent.Scope)
		if started {
			s.is(revokeErr, idem.ErrInProgress)
		} else {
			s.is(revokeErr, nil)
		}
		if due := testkit.Value[bool](t, s.Pool, "SELECT count(*) > 0 FROM idem_operations WHERE scope = 'agent:' || $1", intent.Scope); due != started {
			t.Fatalf("it started: %t, and is to be finished: %t", started, due)
		}
	}
}

func TestAParkedOperationIsInDoubtUntilAnOperatorRetriesIt(t *testing.T) {
	s := newShop(t)
	upgrade := s.instance(neverRecovers, 1, func(context.Context, purchase) (string, error) { return "", errOutage }).tool
	s.is(upgrade.Confirm(t.Context(), intent, twenty), nil)
	for range 2 {
		if _, err := upgrade.Call(t.Context(), intent, twenty); !strings.Contains(idemagent.Explain(err), "support has to check") {
			t.Errorf("got %v", err)
		}
	}
	s.is(upgrade.Revoke(t.Context(), intent), idem.ErrInDoubt)
	s.ran(1)

	operator := s.Client
	found, err := operator.Lookup(t.Context(), intent.ID, idem.LookupOptions{Input: true})
	if err != nil || len(found) != 1 || !found[0].Parked || !strings.Contains(string(found[0].Input), intent.Scope) {
		t.Fatalf("got %+v, %v", found, err)
	}
	s.is(operator.Retry(t.Context(), found[0].KeyID, found[0].Revision, idem.Change{Actor: "jane", Reason: "the provider is back"}), nil)
	<-s.instance(recovers, 1, describe).recovered
	s.call(upgrade, intent, twenty, nil)
	s.ran(2)
}

func TestAToolThatBecomesAnOperationKeepsItsIntents(t *testing.T) {
	s := newShop(t)
	var sentKey string
	plain := s.confirmed(config{Confirmed: func(in order) any { return in.Cents }}, func(ctx context.Context, _ order) (string, error) {
		return idem.Step(ctx, "charge", func(ctx context.Context) (string, error) {
			sentKey = idem.DownstreamKey(ctx, "charge")
			return "", errOutage
		})
	})
	s.call(plain, intent, twenty, errOutage)
	s.call(s.instance(neverRecovers, 0, func(context.Context, purchase) (string, error) { return "", errOutage }).tool, intent, twenty, errOutage)

	// The operation has begun the intent, so the plain tool leaves it to that.
	s.call(plain, intent, twenty, idem.ErrInProgress)
	s.ran(2)
	<-s.instance(recovers, 0, func(ctx context.Context, in purchase) (string, error) {
		return idem.Step(ctx, "charge", func(ctx context.Context) (string, error) { return describe(ctx, in) })
	}).recovered
	if inputs := s.Count("idem_operations"); inputs != 0 {
		t.Errorf("%d inputs outlive the result", inputs)
	}
	if got := s.call(plain, intent, twenty, nil); !strings.HasSuffix(got.Value, sentKey) {
		t.Errorf("got %q, want the key %s", got.Value, sentKey)
	}
}

func TestAnOperationToolRefusesAtMostOnce(t *testing.T) {
	s := newShop(t)
	op, err := idem.Register(s.Client, idem.Definition[purchase, string]{Name: "checkout", Run: describe})
	s.is(err, nil)
	_, err = idemagent.NewOperationTool(op, config{Name: "upgrade", AtMostOnce: true}, func(idemagent.Intent, order) purchase { return purchase{} })
	if err == nil || !strings.Contains(err.Error(), "StepOnce") {
		t.Errorf("got %v", err)
	}
}

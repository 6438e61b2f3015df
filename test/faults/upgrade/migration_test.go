package upgrade

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pgidem/pgidem/internal/testkit"
	"github.com/pgidem/pgidem/migrations"
)

const (
	lease   = 4 * time.Second
	callers = 8
)

// The migration has to wait for an open DoTx for longer than a lease. Meanwhile and afterwards both
// builds take orders and are killed, and work that began on the last release keeps its lease.
func testThroughTheMigration(w *world) {
	flags := []string{"-lease", lease.String(), "-prune-every", "200ms"}
	steady := w.start(w.last, flags...)
	l := &load{world: w, shops: []*shop{w.start(w.last, flags...), w.start(w.today, flags...)}, answers: map[string]string{}}

	held := make(chan struct{}, 2)
	endTx, endWork := newGate(w), newGate(w)
	w.watchProvider(func(call providerCall) {
		switch {
		case call.key == "open-transaction":
			held <- struct{}{}
			endTx.wait()
		case call.key == "long-work" && call.name == "charge":
			held <- struct{}{}
			endWork.wait()
		default:
			l.crashIfDoomed(call)
		}
	})
	var running sync.WaitGroup
	running.Go(func() { l.note("open-transaction", w.expect(steady, "top-up", "open-transaction", "done")) })
	running.Go(func() { l.note("long-work", w.expect(steady, "checkout", "long-work", "done")) })
	<-held
	<-held
	for range callers {
		running.Go(l.placeOrders)
	}
	last, today := l.shops[0], l.shops[1]
	l.crash(last)

	migrated := make(chan error, 1)
	go func() { migrated <- migrations.Up(w.Context(), w.URL, migrations.Options{}) }()
	w.Await("the migration to wait for its lock", func() bool {
		return w.Count("pg_locks WHERE relation = 'idem_keys'::regclass AND mode = 'AccessExclusiveLock' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())") > 0
	})
	l.crash(last)
	time.Sleep(lease * 5 / 4)
	if len(migrated) > 0 {
		w.Error("the migration did not wait for the open transaction, so this shows nothing of leases")
	}
	endTx.open()
	if err := <-migrated; err != nil {
		w.Error(err)
	}

	w.expect(today, "checkout", "long-work", "in progress")
	endWork.open()
	for range 2 {
		l.crash(last)
		l.crash(today)
	}
	l.stop.Store(true)
	running.Wait()
	l.check()
}

// A load is callers who send each try of an order to any shop, until it has a result.
type load struct {
	*world
	shops  []*shop
	orders atomic.Int64
	stop   atomic.Bool
	doomed atomic.Pointer[doom]

	pending sync.WaitGroup // orders that have to wait for a lease

	mu       sync.Mutex // guards the fields below
	answers  map[string]string
	takeover int // orders that took more than one attempt
}

type doom struct {
	*shop
	done chan error
}

// crash kills a shop in the last step of some order, and starts it again.
func (l *load) crash(s *shop) {
	d := &doom{s, make(chan error)}
	l.doomed.Store(d)
	if err := <-d.done; err != nil {
		l.Error(err)
	}
}

func (l *load) crashIfDoomed(call providerCall) {
	d := l.doomed.Load()
	if d != nil && call.name == "mail" && call.pid == d.process.Load().Process.Pid && l.doomed.CompareAndSwap(d, nil) {
		d.kill()
		d.done <- d.start()
	}
}

func (l *load) placeOrders() {
	actions := []string{"checkout", "operation", "pay", "top-up"}
	for !l.stop.Load() {
		n := l.orders.Add(1)
		placed := make(chan struct{})
		l.pending.Go(func() {
			defer close(placed)
			action := actions[n%4]
			key := fmt.Sprint(action, "-", n)
			if n%12 < 2 {
				key += "-declined"
			}
			l.place(action, key)
		})
		select {
		case <-placed:
		case <-time.After(lease / 4):
		}
	}
}

func (l *load) place(action, key string) {
	var a answer
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		s := l.shops[rand.N(len(l.shops))]
		switch a = s.call(action, key); {
		case slices.Contains([]string{"done", "replayed", "declined"}, a.Outcome):
			l.note(key, a)
			return
		case s.program == l.last && strings.HasSuffix(a.Outcome, "distributed deadlock (SQLSTATE 40P01)"):
			// The last release leaves it to its caller to repeat a statement that Citus has cancelled.
		case !slices.Contains([]string{noReply, "in progress", "unavailable", "lease lost"}, a.Outcome):
			l.Errorf("%s: %s", key, a.Outcome)
			return
		}
	}
	l.Errorf("%s never got a result: %s", key, a.Outcome)
}

func (l *load) note(key string, a answer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.answers[key] = a.Value
	if a.Attempt > 1 {
		l.takeover++
	}
}

func (l *load) check() {
	l.pending.Wait()
	l.Logf("%d orders, of which %d took more than one attempt", len(l.answers), l.takeover)
	if l.takeover == 0 {
		l.Error("no crashed order was taken over")
	}

	if twice := testkit.Value[[]string](l, l.Pool, "SELECT ARRAY(SELECT key || ' ' || what FROM ledger GROUP BY key, what HAVING count(*) > 1)"); len(twice) > 0 {
		l.Errorf("written twice: %q", twice)
	}
	written := testkit.Value[map[string]string](l, l.Pool, "SELECT jsonb_object_agg(key, id::text) FROM ledger WHERE what = 'order'")
	for key, order := range l.answers {
		if written[key] != order {
			l.Errorf("%s was answered with order %q, and the ledger has %q", key, order, written[key])
		}
	}

	// A step that was cut short runs again. One that another step has followed had finished.
	mailed, downstreamKeys := map[string]bool{}, map[[2]string]string{}
	for _, call := range l.providerCalls() {
		if call.name == "charge" && mailed[call.key] {
			l.Errorf("%s: the finished charge ran again", call.key)
		}
		mailed[call.key] = mailed[call.key] || call.name == "mail"
		step := [2]string{call.key, call.name}
		if earlier, ok := downstreamKeys[step]; ok && earlier != call.downstreamKey {
			l.Errorf("%s: two downstream keys", step)
		}
		downstreamKeys[step] = call.downstreamKey
	}
	for key := range l.answers {
		if hasSteps := strings.HasPrefix(key, "checkout") || strings.HasPrefix(key, "operation"); hasSteps && !mailed[key] {
			l.Errorf("%s skipped its last step", key)
		}
		if _, refunded := downstreamKeys[[2]string{key, "refund"}]; refunded != strings.HasSuffix(key, "declined") {
			l.Errorf("%s made the calls %s", key, l.callsOf(key))
		}
	}
}

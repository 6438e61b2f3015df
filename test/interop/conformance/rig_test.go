package conformance

import (
	"context"
	"crypto/rand"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/internal/testkit"
)

// A rig is one test on one framework. The frameworks of a test share its database.
type rig struct {
	*testkit.Rig
	framework framework
}

// everywhere runs a test on all frameworks at once.
func everywhere(t *testing.T, test func(*rig)) {
	t.Parallel()
	everywhereAlone(t, test)
}

// everywhereAlone is everywhere for a test that takes so much CPU that short leases would run out beside other tests.
func everywhereAlone(t *testing.T, test func(*rig)) {
	shared := testkit.RigOn(t, testkit.URL(t), idem.Config{}, `CREATE TABLE orders (name text NOT NULL, UNIQUE (name) DEFERRABLE INITIALLY DEFERRED)`)
	testkit.Together(len(frameworks), func(i int) {
		t.Run(frameworks[i].name, func(t *testing.T) {
			own := *shared
			own.T = t
			test(&rig{Rig: &own, framework: frameworks[i]})
		})
	})
}

// A server is an app that is being served.
type server struct {
	t    *testing.T
	url  string
	runs atomic.Int64
}

// A handler is told which run of its server this is, from 1.
type handler func(ctx context.Context, run int64) reply

func always(r reply) handler { return func(context.Context, int64) reply { return r } }

// firstThenCreated leaves the first run to first. Later ones succeed.
func firstThenCreated(first handler) handler {
	return func(ctx context.Context, run int64) reply {
		if run == 1 {
			return first(ctx, run)
		}
		return created(`"later"`)
	}
}

func (t *rig) serve(a app, h handler) *server {
	s := &server{t: t.T}
	if a.client == nil {
		a.client = t.Client
	}
	a.handle = func(ctx context.Context, _ []byte) reply { return h(ctx, s.runs.Add(1)) }
	s.url = t.framework.serve(t.T, &a)
	return s
}

func (s *server) wantRuns(want int64) {
	s.t.Helper()
	if got := s.runs.Load(); got != want {
		s.t.Fatalf("the handler ran %d times, want %d", got, want)
	}
}

func (t *rig) newOrder() string { return rand.Text() }

func placeOrder(ctx context.Context, name string) error {
	return idem.WithTx(ctx, func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `INSERT INTO orders VALUES ($1)`, name)
		return err
	})
}

func (t *rig) mustPlaceOrder(ctx context.Context, name string) {
	if err := placeOrder(ctx, name); err != nil {
		t.Errorf("WithTx: %v", err)
	}
}

func (t *rig) wantOrders(name string, want int) {
	t.Helper()
	if got := t.Count("orders WHERE name = $1", name); got != want {
		t.Fatalf("%d orders, want %d", got, want)
	}
}

// A gate holds a handler until the test opens it, or ends.
type gate struct {
	t       *testing.T
	reached chan struct{}
	opened  context.Context
	open    context.CancelFunc
}

func (t *rig) newGate() *gate {
	g := &gate{t: t.T, reached: make(chan struct{}, 100)}
	g.opened, g.open = context.WithCancel(t.Context())
	return g
}

func (g *gate) hold() {
	g.reached <- struct{}{}
	<-g.opened.Done()
}

func (g *gate) thenReply(r reply) handler {
	return func(context.Context, int64) reply {
		g.hold()
		return r
	}
}

func (g *gate) await() {
	g.t.Helper()
	receive(g.t, g.reached)
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(testkit.Patience):
		t.Fatal("waited in vain")
		panic("unreachable")
	}
}

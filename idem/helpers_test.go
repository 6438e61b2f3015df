package idem_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/internal/faultproxy"
	"github.com/pgidem/pgidem/internal/testclient"
	"github.com/pgidem/pgidem/internal/testdb"
)

// patience bounds a wait for something that must happen. It is no measure of speed.
const patience = time.Minute

var errProvider = errors.New("the provider timed out")

// A rig is a database, a client on it, and a count of the work that has run.
type rig struct {
	*testing.T
	url    string
	pool   *pgxpool.Pool
	client *idem.Client
	runs   atomic.Int64
}

func newRig(t *testing.T, cfg idem.Config) *rig {
	t.Helper()
	t.Parallel()
	r := &rig{T: t, url: testdb.URL(t)}
	r.pool = testdb.Connect(t, r.url)
	r.client = testclient.New(t, r.pool, cfg)
	return r
}

// proxied returns a second instance, whose link to the database can fail.
func (r *rig) proxied(cfg idem.Config) (*idem.Client, *faultproxy.Proxy) {
	proxy, through := faultproxy.ForURL(r, r.url)
	return testclient.New(r, testdb.Connect(r, through), cfg), proxy
}

// count is work whose result is the number of its run.
func (r *rig) count(context.Context) (int64, error) { return r.runs.Add(1), nil }

func (r *rig) do(request idem.Request) (idem.Result[int64], error) {
	return idem.Do(r.Context(), r.client, request, r.count)
}

func (r *rig) wantResult(request idem.Request, want idem.Result[int64]) {
	r.Helper()
	if got, err := r.do(request); err != nil || got != want {
		r.Fatalf("Do = %+v, %v; want %+v", got, err, want)
	}
}

func (r *rig) wantRefusal(request idem.Request, want error) {
	r.Helper()
	before := r.runs.Load()
	if _, err := r.do(request); !errors.Is(err, want) || r.runs.Load() != before {
		r.Fatalf("Do = %v after %d runs; want %v and none", err, r.runs.Load()-before, want)
	}
}

// state returns the key's state, or "none".
func (r *rig) state(key string) string {
	r.Helper()
	return testdb.Value[string](r, r.pool, "SELECT coalesce(max(state), 'none') FROM idem_states WHERE key = $1", key)
}

func (r *rig) awaitState(key, want string) {
	r.Helper()
	r.await("the state "+want, func() bool { return r.state(key) == want })
}

func (r *rig) await(what string, happened func() bool) {
	r.Helper()
	for deadline := time.Now().Add(patience); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatal("gave up waiting for", what)
		}
	}
}

// age moves every time in the tables into the past.
func (r *rig) age(by time.Duration) {
	r.Helper()
	testdb.Exec(r, r.pool, `UPDATE idem_keys SET lease_until = lease_until - $1::interval,
		retry_until = retry_until - $1::interval, expires_at = expires_at - $1::interval`, by)
	testdb.Exec(r, r.pool, "UPDATE idem_leases SET lease_until = lease_until - $1::interval", by)
}

// A heldCall is a Do whose work has begun, and waits to be told how to end.
type heldCall struct {
	ctx    context.Context // the work's
	finish func(error) (idem.Result[int64], error)
}

func (r *rig) hold(client *idem.Client, request idem.Request) heldCall {
	r.Helper()
	began, verdict, ended := make(chan context.Context), make(chan error, 1), make(chan struct{})
	var result idem.Result[int64]
	var err error
	go func() {
		defer close(ended)
		result, err = idem.Do(context.Background(), client, request, func(ctx context.Context) (int64, error) {
			run := r.runs.Add(1)
			began <- ctx
			return run, <-verdict
		})
	}()
	var once sync.Once
	finish := func(with error) (idem.Result[int64], error) {
		once.Do(func() { verdict <- with })
		<-ended
		return result, err
	}
	r.Cleanup(func() { _, _ = finish(nil) })
	select {
	case ctx := <-began:
		return heldCall{ctx, finish}
	case <-ended:
		r.Fatalf("the work did not run: %+v, %v", result, err)
		return heldCall{}
	}
}

// together runs fn from n goroutines at once.
func together(n int, fn func(i int)) {
	var all sync.WaitGroup
	start := make(chan struct{})
	for i := range n {
		all.Go(func() {
			<-start
			fn(i)
		})
	}
	close(start)
	all.Wait()
}

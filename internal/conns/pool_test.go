package conns_test

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgidem/pgidem/internal/conns"
	"github.com/pgidem/pgidem/internal/testkit"
)

const places = 9

// A rig's Pool counts the connections that it has begun to open, and those that it has closed.
type rig struct {
	*testing.T
	*conns.Pool
	opens, closes atomic.Int32
	stall         atomic.Int64 // the time that the next write takes
}

type stallingConn struct {
	net.Conn
	stall *atomic.Int64
}

func (c stallingConn) Write(b []byte) (int, error) {
	time.Sleep(time.Duration(c.stall.Swap(0)))
	return c.Conn.Write(b)
}

// An opener runs before each connection is opened, with its number from one.
type opener func(ctx context.Context, number int32) error

// hangAfter lets so many connections open, and leaves the rest unanswered.
func hangAfter(allowed int32) opener {
	return func(ctx context.Context, number int32) error {
		if number > allowed {
			<-ctx.Done()
		}
		return ctx.Err()
	}
}

func allowOne(_ context.Context, number int32) error {
	if number > 1 {
		return errors.New("the server is full")
	}
	return nil
}

func newRig(t *testing.T, beforeOpen opener, prepare func(context.Context, *pgx.Conn) (bool, error)) *rig {
	t.Helper()
	r := &rig{T: t}
	cfg, err := pgxpool.ParseConfig(testkit.EmptyURL(t))
	r.must(err)
	cfg.BeforeConnect = func(ctx context.Context, _ *pgx.ConnConfig) error { return beforeOpen(ctx, r.opens.Add(1)) }
	cfg.BeforeClose = func(*pgx.Conn) { r.closes.Add(1) }
	cfg.PrepareConn = prepare
	cfg.ConnConfig.AfterNetConnect = func(_ context.Context, _ *pgconn.Config, c net.Conn) (net.Conn, error) {
		return stallingConn{c, &r.stall}, nil
	}
	app, err := pgxpool.NewWithConfig(t.Context(), cfg)
	r.must(err)
	t.Cleanup(app.Close)
	r.Pool = conns.New(app, func(context.Context, *pgx.Conn) error { return nil })
	t.Cleanup(r.Close)
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func ping(ctx context.Context, c *pgx.Conn) error { return c.Ping(ctx) }

func (r *rig) wantAConnection() {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), conns.Timeout)
	defer cancel()
	r.must(r.Send(ctx, conns.Single, ping))
}

// fillEveryPlace has one transaction for each place, of which so many get a connection at once. The
// others wait for one to open, and all end together.
func (r *rig) fillEveryPlace(served int32) {
	r.Helper()
	var sends sync.WaitGroup
	defer sends.Wait()
	end := make(chan struct{})
	defer close(end)
	var asked int32
	for _, class := range []conns.Class{conns.Grouped, conns.Single, conns.Renewal} {
		for range class.Share() {
			var began atomic.Bool
			sends.Go(func() {
				err := r.Send(r.Context(), class, func(context.Context, *pgx.Conn) error {
					began.Store(true)
					<-end
					return nil
				})
				if err != nil {
					r.Error(err)
				}
			})
			asked++
			testkit.Await(r, "a place to be taken", func() bool { return began.Load() || asked > served && r.opens.Load() >= asked })
		}
	}
}

func TestTheLastConnectionOutlastsTriesToConnectThatTakeEveryPlace(t *testing.T) {
	r := newRig(t, hangAfter(1), nil)
	r.fillEveryPlace(1)
	r.wantAConnection()
	if opens, closes := r.opens.Load(), r.closes.Load(); opens != places || closes != 0 {
		t.Errorf("%d connections were tried and %d closed", opens, closes)
	}
}

func TestTheLastConnectionOutlastsASlowPingBesideTriesToConnect(t *testing.T) {
	r := newRig(t, hangAfter(1), nil)
	r.fillEveryPlace(1)
	time.Sleep(1100 * time.Millisecond) // after which an idle connection is pinged
	r.stall.Store(int64(2500 * time.Millisecond))
	ctx, cancel := context.WithTimeout(t.Context(), conns.Timeout)
	defer cancel()
	r.must(r.Send(ctx, conns.Single, func(context.Context, *pgx.Conn) error {
		if r.stall.Load() != 0 {
			return errors.New("the connection was not pinged")
		}
		return nil
	}))
}

func TestTheLastConnectionOutlastsACallerWhoLeavesInATransaction(t *testing.T) {
	for name, transaction := range map[string]struct{ before, after string }{
		"that has failed": {before: "BEGIN; SELECT 1/0"},
		"that is open":    {before: "BEGIN", after: "COMMIT"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, allowOne, nil)
			ctx, leave := context.WithCancel(t.Context())
			defer leave()
			err := r.Send(ctx, conns.Single, func(ctx context.Context, c *pgx.Conn) error {
				_, err := c.Exec(ctx, transaction.before)
				leave()
				if err == nil {
					_, err = c.Exec(ctx, transaction.after)
				}
				return err
			})
			if err == nil {
				t.Fatal("the transaction succeeded")
			}
			r.wantAConnection()
		})
	}
}

func TestTheLastConnectionOutlastsACallerWhoLeavesDuringThePrepareHook(t *testing.T) {
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	r := newRig(t, allowOne, func(ctx context.Context, c *pgx.Conn) (bool, error) {
		leave()
		time.Sleep(time.Millisecond) // for the news to reach the hook's own context
		err := c.Ping(ctx)
		return err == nil, err
	})
	if err := r.Send(ctx, conns.Single, ping); !errors.Is(err, context.Canceled) {
		t.Fatalf("the caller who left got %v", err)
	}
	r.wantAConnection()
}

func TestAFullPoolClosesOneConnectionToLeaveRoomForARenewal(t *testing.T) {
	for name, served := range map[string]int32{"all are open": places, "one hangs as it opens": places - 1} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, hangAfter(served), nil)
			r.fillEveryPlace(served)
			testkit.Await(t, "a connection to close", func() bool { return r.closes.Load() > 0 })
			r.wantAConnection()
			if closes := r.closes.Load(); closes != 1 {
				t.Errorf("%d connections were closed", closes)
			}
		})
	}
}

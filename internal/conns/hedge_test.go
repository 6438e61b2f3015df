package conns_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgidem/pgidem/internal/conns"
)

// patience ends several times over during slowStatement.
const patience = 20 * time.Millisecond

func slowStatement(ctx context.Context, c *pgx.Conn) error {
	_, err := c.Exec(ctx, "SELECT pg_sleep(0.4)")
	return err
}

func TestASlowRenewalIsNotRepeatedOnceItHasSucceeded(t *testing.T) {
	r := newRig(t, allowOne, nil)
	r.wantAConnection()
	var sends atomic.Int32
	for range 2 { // the second cancels what the first has left under way
		r.must(r.Hedge(patience, func(ctx context.Context, c *pgx.Conn) error {
			sends.Add(1)
			return slowStatement(ctx, c)
		}))
	}
	r.wantAConnection()
	if sends := sends.Load(); sends != 2 {
		t.Errorf("two renewals were sent %d times", sends)
	}
}

func TestTheLastConnectionOutlastsASlowRenewalThatHadToWaitForIt(t *testing.T) {
	r := newRig(t, allowOne, nil)
	r.wantAConnection()
	var other sync.WaitGroup
	defer other.Wait()
	began := make(chan struct{})
	other.Go(func() {
		err := r.Send(t.Context(), conns.Single, func(ctx context.Context, c *pgx.Conn) error {
			close(began)
			return slowStatement(ctx, c)
		})
		if err != nil {
			t.Error(err)
		}
	})
	<-began
	r.must(r.Hedge(patience, slowStatement))
	r.wantAConnection()
}

func TestARenewalLeavesTheLastConnectionIfItIsSilentAndAnotherOpens(t *testing.T) {
	r := newRig(t, func(ctx context.Context, number int32) error {
		if number == 1 { // so the first send finds no connection by itself
			<-ctx.Done()
		}
		return ctx.Err()
	}, nil)
	var swallowed atomic.Bool
	r.must(r.Hedge(10*patience, func(ctx context.Context, c *pgx.Conn) error {
		if !swallowed.Swap(true) {
			<-ctx.Done()
		}
		return c.Ping(ctx)
	}))
}

//go:build unix

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"syscall"
	"time"

	"github.com/pgidem/pgidem/internal/faultproxy"
)

// A fault breaks something, and returns once it has mended it.
type fault struct {
	name   string
	reach  reach
	inject func(strike, context.Context) error
}

// A reach is what a fault needs to itself. Faults with nothing in common overlap.
type reach int

const (
	oneServer reach = iota
	postgres
	// A dropped connection cancels a commit's wait for the standby, and Postgres then shows that
	// commit before it is replicated. So a failover overlaps nothing.
	everything
)

var faults = []fault{
	{"sigkill", oneServer, strike.kill},
	{"sigstop", oneServer, strike.pause},
	{"cut", oneServer, strike.cut},
	{"partition", oneServer, strike.partition},
	{"delay", oneServer, strike.delay},
	{"lost-commit", oneServer, strike.loseCommit},
	{"lost-commit-reply", oneServer, strike.loseCommitReply},
	{"lost-response", oneServer, strike.loseResponse},
	{"postgres-crash", postgres, func(s strike, ctx context.Context) error { return s.postgres.CrashAndRestart(ctx) }},
	{"failover", everything, func(s strike, ctx context.Context) error { return s.postgres.Failover(ctx) }},
}

// A strike is one injection of a fault.
type strike struct {
	*world
	fault
	victim *server
	dice   *rand.Rand
}

// plan deals the faults like cards, so that each kind comes once in every round.
func (w *world) plan(opts options) []strike {
	dice := rand.New(rand.NewPCG(opts.seed, 0))
	var strikes []strike
	for len(strikes) < opts.faults {
		for _, i := range dice.Perm(len(opts.kinds)) {
			strikes = append(strikes, strike{w, opts.kinds[i], w.servers[dice.IntN(serverCount)], rand.New(rand.NewPCG(opts.seed, dice.Uint64()))})
		}
	}
	return strikes[:opts.faults]
}

func (s strike) locks() []*sync.Mutex {
	switch s.reach {
	case oneServer:
		return []*sync.Mutex{&s.victim.fault}
	case postgres:
		return []*sync.Mutex{&s.postgresFault}
	default:
		locks := []*sync.Mutex{&s.postgresFault}
		for _, server := range s.servers {
			locks = append(locks, &server.fault)
		}
		return locks
	}
}

func (s strike) toPrimary() *faultproxy.Proxy { return s.victim.back[s.postgres.PrimaryAddr()] }

func (s strike) kill(ctx context.Context) error {
	if err := s.victim.kill(); err != nil {
		return err
	}
	sleep(ctx, between(s.dice, 0, lease/2))
	return s.victim.start()
}

// pause stops a server past its leases. It wakes in the middle of the takeovers, or after them.
func (s strike) pause(ctx context.Context) error {
	if err := s.victim.process.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	held := s.clients.waitingOn(s.victim.index)
	sleep(ctx, between(s.dice, lease, lease*3/2))
	if s.dice.IntN(3) > 0 {
		takeovers, cancel := context.WithTimeout(ctx, 5*lease)
		defer cancel()
		for _, o := range held {
			select {
			case <-o.answered:
			case <-takeovers.Done():
			}
		}
	}
	return s.victim.process.Signal(syscall.SIGCONT)
}

func (s strike) cut(ctx context.Context) error {
	for _, proxy := range []*faultproxy.Proxy{s.toPrimary(), s.victim.front, s.toPrimary()} {
		proxy.Cut()
		sleep(ctx, between(s.dice, 0, lease/5))
	}
	return nil
}

func (s strike) partition(ctx context.Context) error {
	s.toPrimary().SetDown(true)
	sleep(ctx, between(s.dice, lease/2, lease*3/2))
	s.toPrimary().SetDown(false)
	return nil
}

// delay is at times long enough for a claim to arrive after its lease has run out.
func (s strike) delay(ctx context.Context) error {
	s.toPrimary().SetDelay(between(s.dice, lease/50, lease*3/4))
	s.victim.front.SetDelay(between(s.dice, 0, lease/10))
	sleep(ctx, between(s.dice, lease/2, lease*3/2))
	s.toPrimary().SetDelay(0)
	s.victim.front.SetDelay(0)
	return nil
}

// What a server's writes to Postgres are known by.
const (
	aCommit = "commit\x00" // of StepTx, WithTx or DoTx
	aSave   = "done"       // mostly a group's, which has its commit in the same write
	aKey    = keyPrefix    // any statement: a claim, a step, a renewal
)

func (s strike) loseCommit(ctx context.Context) error {
	return s.spring(ctx, s.toPrimary().DropRequest, aCommit, aCommit, aSave, aKey)
}

func (s strike) loseCommitReply(ctx context.Context) error {
	return s.spring(ctx, s.toPrimary().DropReplyTo, aCommit, aCommit, aCommit, aSave, aSave, aKey, aKey)
}

func (s strike) loseResponse(ctx context.Context) error {
	return s.spring(ctx, s.victim.front.DropReplyTo, inSteps.path(), inOneTx.path(), withKey.path(), atMostOnce.path())
}

// spring sets a trap for each marker, and places more orders while one has caught nothing.
func (s strike) spring(ctx context.Context, set func(marker string) <-chan struct{}, markers ...string) error {
	var traps []<-chan struct{}
	for _, marker := range markers {
		traps = append(traps, set(marker))
	}
	deadline := time.After(giveUpAfter)
	for i := 0; i < len(traps); {
		select {
		case <-traps[i]:
			i++
		case <-time.After(20 * time.Millisecond):
			s.clients.place(ctx)
		case <-deadline:
			return fmt.Errorf("no write held %q, so the fault was not injected", markers[i])
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

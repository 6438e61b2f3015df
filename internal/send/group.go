package send

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgidem/pgidem/internal/conns"
)

const (
	// MaxSmall is the most that a job adds to a group of small ones, or to its reply. What is
	// larger travels apart, with time for its size.
	MaxSmall = 64 << 10
	// maxGroupBytes bounds a group. A job that is larger is a group by itself.
	maxGroupBytes = 1 << 20
	// maxQueued is the length of a queue at which claims are refused. Other jobs are always
	// admitted: each has a caller that waits for it, so the work that is running bounds them.
	maxQueued = 16384
)

// A Group describes one round trip of grouped jobs.
type Group struct {
	Claims, Saves, Steps, Renewals int
	Duration                       time.Duration
	Err                            error
}

// A lane is a queue of jobs, and the classes of connection on which they travel.
type lane struct {
	sender         *Sender
	grouped, alone conns.Class
	queue          queue[Queued]
}

func (l *lane) init(s *Sender, grouped, alone conns.Class, maxInFlight int) {
	l.sender, l.grouped, l.alone = s, grouped, alone
	l.queue = queue[Queued]{maxInFlight: maxInFlight, maxWeight: maxGroupBytes, weigh: l.weigh, flush: l.flush}
}

// weigh returns what a job takes of maxGroupBytes. A least weight bounds the number of jobs too.
func (l *lane) weigh(queued Queued) int {
	d := cmp.Or(l.sender.dialect.Load(), postgres)
	if l.grouped == conns.Renewal {
		return maxGroupBytes / d.maxRenewals
	}
	return max(queued.job().Bytes, maxGroupBytes/d.maxJobs)
}

// flush commits the jobs whose callers are still there.
func (l *lane) flush(jobs []Queued) {
	bytes := 0
	jobs = slices.DeleteFunc(jobs, func(queued Queued) bool {
		j := queued.job()
		if err := context.Cause(j.ctx); err != nil {
			j.finish(time.Time{}, err)
			return true
		}
		bytes += j.Bytes
		return false
	})
	if len(jobs) > 0 {
		ctx, cancel := WithTimeout(l.sender.life, bytes)
		defer cancel()
		l.commitGroup(ctx, jobs)
	}
}

// commitGroup sends jobs as one transaction, and answers them.
func (l *lane) commitGroup(ctx context.Context, jobs []Queued) {
	s, start := l.sender, time.Now()
	slices.SortStableFunc(jobs, func(a, b Queued) int { return cmp.Compare(a.job().purpose, b.job().purpose) })
	err := s.commitJobs(ctx, l.grouped, BriefWait, jobs)
	if s.cfg.OnGroup != nil {
		var count [Renewing + 1]int
		for _, queued := range jobs {
			count[queued.job().purpose]++
		}
		s.cfg.OnGroup(Group{count[Claiming], count[Saving], count[Stepping], count[Renewing], time.Since(start), err})
	}
	if len(jobs) == 1 {
		s.blocked.note(jobs[0].job().Row, err)
	} else if errors.Is(err, ErrBusy) || err != nil && conns.Classify(err) == conns.Refused {
		err = errResendAlone
	}
	for _, queued := range jobs {
		queued.job().finish(start, err)
	}
}

// commitAlone sends a job outside any group. It hardly waits for a lock: its caller asks again.
func (l *lane) commitAlone(ctx context.Context, queued Queued) error {
	s, class, row := l.sender, l.alone, queued.job().Row
	if class == conns.Single && s.blocked.has(row) {
		class = conns.Blocked
	}
	err := s.commitJobs(ctx, class, probeWait, []Queued{queued})
	s.blocked.note(row, err)
	return err
}

// commitJobs spells the jobs only once it has a connection, by which time the dialect is chosen.
func (s *Sender) commitJobs(ctx context.Context, class conns.Class, lockWait time.Duration, jobs []Queued) error {
	if class == conns.Renewal {
		return s.commitRenewals(lockWait, slices.Clone(jobs))
	}
	return s.describeWait(lockWait, s.own.Send(ctx, class, func(ctx context.Context, conn *pgx.Conn) error {
		err := s.transact(ctx, conn, lockWait, spell(jobs, s.dialect.Load()))
		if err != nil && conns.Classify(err) == conns.Lost {
			for _, queued := range jobs {
				queued.job().Unanswered = true
			}
		}
		return err
	}))
}

// commitRenewals does not wait out a dead connection. A renewal leaves when a third of the lease
// has passed, so one that is swallowed has time to be sent on another.
func (s *Sender) commitRenewals(lockWait time.Duration, jobs []Queued) error {
	return s.describeWait(lockWait, s.own.Hedge(min(s.cfg.Lease/8, time.Second), func(ctx context.Context, conn *pgx.Conn) error {
		return s.transact(ctx, conn, lockWait, spell(jobs, s.dialect.Load()))
	}))
}

// spell returns the statements of jobs, kind by kind in the order of each kind's first job.
func spell(jobs []Queued, d *dialect) (statements []Statement) {
	if len(jobs) == 1 {
		return jobs[0].job().kind.spellOne(jobs[0], d)
	}
	for rest := slices.Clone(jobs); len(rest) > 0; {
		first := rest[0].job()
		alike := make([]Queued, 0, len(rest))
		rest = slices.DeleteFunc(rest, func(queued Queued) bool {
			j := queued.job()
			if j.kind != first.kind || j.purpose != first.purpose {
				return false
			}
			alike = append(alike, queued)
			return true
		})
		statements = append(statements, first.kind.spell(alike, d)...)
	}
	return statements
}

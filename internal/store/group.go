package store

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/pgidem/pgidem/internal/conns"
)

// A job is one caller's share of a batch: such as a claim, a save or a step.
// The batch owns it until done is closed.
type job struct {
	ctx context.Context // if it ends while the job is queued, the job is never sent

	id    ID
	bytes int

	// A job with statements sends those, and says what a Batch should count it as. Any other is
	// sent with its like in one statement.
	statements []statement
	counts     *Batch
	claim      *Claim
	save       *Save

	done    chan struct{}
	sentAt  time.Time
	row     Row  // what a claim found
	written bool // whether a save found its token
	err     error
}

// errResendAlone tells a job that its batch was refused, perhaps because of a neighbour.
var errResendAlone = errors.New("the batch failed")

// submit runs a job in the next batch. If ctx ends first the job may still take effect.
func (s *Store) submit(ctx context.Context, j *job) error {
	j.ctx, j.done = ctx, make(chan struct{})
	batcher, alone, limit := s.small, conns.Single, math.MaxInt
	if j.bytes > maxGroupedResult {
		batcher, alone = s.large, conns.Large
	}
	if j.claim != nil {
		limit = maxQueuedClaims
	}
	if s.blocked.has(j.id) {
		j.sentAt, j.err = time.Now(), errResendAlone
		close(j.done)
	} else if !batcher.Add(j, limit) {
		close(j.done)
		return errOverloaded
	}
	select {
	case <-j.done:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if errors.Is(j.err, errResendAlone) {
		return s.writeKeyAs(ctx, alone, j.id, s.singleKeyStatements(j))
	}
	return j.err
}

// flush commits a batch, and answers its jobs.
func (s *Store) flush(class conns.Class, jobs []*job) {
	start := time.Now()
	var g group
	for _, j := range jobs {
		if j.ctx.Err() != nil {
			j.err = context.Cause(j.ctx)
			close(j.done)
			continue
		}
		j.sentAt = start
		g.add(j)
	}
	if len(g.all) == 0 {
		return
	}

	ctx, cancel := WithTimeout(s.life, g.bytes)
	defer cancel()
	err := s.commitGroup(ctx, class, &g)
	if s.cfg.OnBatch != nil {
		batch := Batch{Claims: len(g.claims), Saves: len(g.saves), Duration: time.Since(start), Err: err}
		for _, j := range g.others {
			batch.Claims += j.counts.Claims
			batch.Saves += j.counts.Saves
			batch.Steps += j.counts.Steps
		}
		s.cfg.OnBatch(batch)
	}
	if len(g.all) == 1 {
		s.blocked.note(g.all[0].id, err)
	} else if isRefusal(err) {
		err = errResendAlone
	}
	for _, j := range g.all {
		j.err = err
		close(j.done)
	}
}

// A group is a batch's jobs by kind.
type group struct {
	all, claims, saves, others []*job
	bytes                      int
}

func (g *group) add(j *job) {
	g.all = append(g.all, j)
	g.bytes += j.bytes
	switch {
	case j.statements != nil:
		g.others = append(g.others, j)
	case j.claim != nil:
		g.claims = append(g.claims, j)
	default:
		g.saves = append(g.saves, j)
	}
}

func (s *Store) commitGroup(ctx context.Context, class conns.Class, g *group) error {
	return s.commit(ctx, class, briefWait, slices.Concat(
		s.statements(g.others, nil),
		s.statements(g.saves, saveKeys),
		s.statements(g.claims, s.claimKeys),
	)...)
}

// statements returns manyKeys(jobs) where that pays and works, and otherwise each job's own statements.
func (s *Store) statements(jobs []*job, manyKeys func([]*job) statement) []statement {
	if len(jobs) > 1 && manyKeys != nil && !s.citus.Load() {
		return []statement{manyKeys(jobs)}
	}
	var all []statement
	for _, j := range jobs {
		all = append(all, s.singleKeyStatements(j)...)
	}
	return all
}

func (s *Store) singleKeyStatements(j *job) []statement {
	switch {
	case j.statements != nil:
		return j.statements
	case j.claim != nil:
		return []statement{s.claimKey(j.claim), readKey(j.claim.ID, &j.row)}
	default:
		return saveKey(j.save, &j.written)
	}
}

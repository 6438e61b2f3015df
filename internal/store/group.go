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
	batcher, together, alone, limit := s.small, conns.Grouped, conns.Single, math.MaxInt
	if j.bytes > maxGroupedResult {
		batcher, together, alone = s.large, conns.Large, conns.Large
	}
	if j.claim != nil {
		limit = maxQueuedClaims
	}
	_, stays := ctx.(staying)
	switch {
	case s.blocked.has(j.id):
		j.sentAt, j.err = time.Now(), errResendAlone
		close(j.done)
	case stays && batcher.FlushIfIdle(func() { s.commitBatch(ctx, together, []*job{j}) }):
	case !batcher.Add(j, limit):
		close(j.done)
		return errOverloaded
	default:
		select {
		case <-j.done:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	if errors.Is(j.err, errResendAlone) {
		return s.writeKeyAs(ctx, alone, j.id, s.singleKeyStatements(j))
	}
	return j.err
}

// flush commits the jobs whose callers are still there.
func (s *Store) flush(class conns.Class, jobs []*job) {
	bytes := 0
	jobs = slices.DeleteFunc(jobs, func(j *job) bool {
		if j.err = context.Cause(j.ctx); j.err != nil {
			close(j.done)
			return true
		}
		bytes += j.bytes
		return false
	})
	if len(jobs) > 0 {
		ctx, cancel := WithTimeout(s.life, bytes)
		defer cancel()
		s.commitBatch(ctx, class, jobs)
	}
}

// commitBatch sends jobs as one transaction, and answers them.
func (s *Store) commitBatch(ctx context.Context, class conns.Class, jobs []*job) {
	start := time.Now()
	err := s.commit(ctx, class, briefWait, s.batchStatements(jobs)...)
	if s.cfg.OnBatch != nil {
		batch := count(jobs)
		batch.Duration, batch.Err = time.Since(start), err
		s.cfg.OnBatch(batch)
	}
	if len(jobs) == 1 {
		s.blocked.note(jobs[0].id, err)
	} else if isRefusal(err) {
		err = errResendAlone
	}
	for _, j := range jobs {
		j.sentAt, j.err = start, err
		close(j.done)
	}
}

func count(jobs []*job) (batch Batch) {
	for _, j := range jobs {
		switch {
		case j.statements != nil:
			batch.Claims += j.counts.Claims
			batch.Saves += j.counts.Saves
			batch.Steps += j.counts.Steps
		case j.claim != nil:
			batch.Claims++
		default:
			batch.Saves++
		}
	}
	return batch
}

func (s *Store) batchStatements(jobs []*job) []statement {
	if len(jobs) == 1 {
		return s.singleKeyStatements(jobs[0])
	}
	var others, saves, claims []*job
	for _, j := range jobs {
		switch {
		case j.statements != nil:
			others = append(others, j)
		case j.claim != nil:
			claims = append(claims, j)
		default:
			saves = append(saves, j)
		}
	}
	return slices.Concat(s.statements(others, nil), s.statements(saves, saveKeys), s.statements(claims, s.claimKeys))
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
	case j.claim == nil:
		return saveKey(j.save, &j.written)
	case s.citus.Load():
		return s.insertKey(j.claim, &j.row)
	default:
		return []statement{s.claimLoneKey(j.claim, &j.row)}
	}
}

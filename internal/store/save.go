package store

import (
	"context"
	"time"

	"github.com/pgidem/pgidem/db"
)

// A Save ends an attempt: with a result if its status is done, and otherwise with an error's text.
type Save struct {
	Hold
	Status    Status
	Result    []byte
	Error     string
	Retention time.Duration
	Schedule  *Schedule // if the key is a registered operation's
}

// Save writes the end of an attempt. It returns ErrNotHeld if the holder was replaced.
func (s *Store) Save(ctx context.Context, save *Save) error {
	j := &job{id: save.ID, save: save, bytes: len(save.Result)}
	if save.Schedule != nil {
		j.statements, j.counts = saveKey(save, &j.written), &Batch{Saves: 1}
	}
	if err := s.submit(ctx, j); err != nil || j.written {
		return err
	}
	// An earlier send, whose reply was lost, may have written it.
	var found db.ReadProgressRow
	err := s.commitUnbatched(ctx, readProgress(save.Hold, "", &found))
	switch {
	case err != nil:
		return err
	case Status(found.Status) == save.Status:
		return nil
	case Status(found.Status).Held():
		return ErrBusy // the row moved while the statement ran
	default:
		return ErrNotHeld
	}
}

func saveKey(save *Save, written *bool) []statement {
	write := func(ctx context.Context, conn db.DBTX) error {
		rows, err := db.New(conn).SaveKey(ctx, db.SaveKeyParams{
			Token: save.Token, Key: save.Key, Scope: save.Scope, Status: string(save.Status),
			Result: save.Result, Error: save.Error, RetentionMs: milliseconds(save.Retention),
		})
		*written = rows == 1
		return err
	}
	if save.Schedule == nil {
		return []statement{write}
	}
	return []statement{write, scheduleOperation(save)}
}

func saveKeys(jobs []*job) statement {
	n := len(jobs)
	params := db.SaveKeysParams{
		Tokens: make([]int64, n), Keys: make([]string, n), Scopes: make([]string, n),
		Statuses: make([]string, n), Results: make([][]byte, n), Errors: make([]string, n), RetentionMs: make([]int64, n),
	}
	for i, j := range jobs {
		save := j.save
		params.Tokens[i], params.Keys[i], params.Scopes[i] = save.Token, save.Key, save.Scope
		params.Statuses[i], params.Results[i], params.Errors[i] = string(save.Status), save.Result, save.Error
		params.RetentionMs[i] = milliseconds(save.Retention)
	}
	return func(ctx context.Context, conn db.DBTX) error {
		saved, err := db.New(conn).SaveKeys(ctx, params)
		markWritten(jobs, params.Tokens, saved)
		return err
	}
}

// markWritten tells each job whether its token, at the same index of tokens, is among those written.
func markWritten(jobs []*job, tokens, written []int64) {
	isWritten := make(map[int64]bool, len(written))
	for _, token := range written {
		isWritten[token] = true
	}
	for i, j := range jobs {
		j.written = isWritten[tokens[i]]
	}
}

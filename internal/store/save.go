package store

import (
	"context"
	"slices"
	"time"

	"github.com/pgidem/pgidem/db"
	"github.com/pgidem/pgidem/internal/send"
)

// A Save ends an attempt: with a result if its status is done, and otherwise with an error's text.
type Save struct {
	Hold
	Status    Status
	Result    []byte
	Error     string
	Retention time.Duration
	Schedule  *Schedule // if the key is a registered operation's

	unanswered bool // one of its sends was
}

type saveJob struct {
	send.Job
	*Save
	written bool // whether it found its token
}

var (
	saves          = &send.Kind[*saveJob]{Purpose: send.Saving, One: (*saveJob).statements, Set: saveKeys}
	operationSaves = &send.Kind[*saveJob]{Purpose: send.Saving, One: (*saveJob).statements, Set: saveOperations}
)

func (j *saveJob) statements() []send.Statement { return saveKey(j.Save, &j.written) }

// Save writes the end of an attempt. It returns ErrNotHeld if the holder was replaced.
func (s *Store) Save(ctx context.Context, save *Save) error {
	kind, j := saves, &saveJob{Job: send.Job{Row: save.row(), Bytes: len(save.Result)}, Save: save}
	if save.Schedule != nil {
		kind = operationSaves
	}
	err := kind.Send(ctx, s.sender, j)
	save.unanswered = save.unanswered || ctx.Err() != nil || j.Unanswered
	if err != nil || j.written {
		return err
	}
	// An earlier send, whose reply was lost, may have written it.
	var found, fenced db.ReadProgressRow
	err = s.sender.Alone(ctx, send.BriefWait, readProgress(save.Hold, "", &found), readProgress(save.Fenced(), "", &fenced))
	switch {
	case err != nil:
		return err
	case Status(found.Status) == save.Status:
		return nil
	case Status(found.Status) == statusRunning:
		return ErrBusy // the row moved while the statement ran
	case save.unanswered && save.Status != StatusDone && Status(fenced.Status) != statusRunning:
		return nil // a retry may take a released key at once, and the holder has lost nothing by that
	default:
		return ErrNotHeld
	}
}

func saveKey(save *Save, written *bool) []send.Statement {
	write := func(ctx context.Context, conn db.DBTX) error {
		rows, err := db.New(conn).SaveKey(ctx, db.SaveKeyParams{
			Token: save.Token, Key: save.Key, Scope: save.Scope, Status: string(save.Status),
			Result: save.Result, Error: save.Error, RetentionMs: milliseconds(save.Retention),
		})
		*written = rows == 1
		return err
	}
	if save.Schedule == nil {
		return []send.Statement{write}
	}
	return append([]send.Statement{write}, scheduleOperation(save)...)
}

func saveKeys(jobs []*saveJob) []send.Statement {
	n := len(jobs)
	params := db.SaveKeysParams{
		Tokens: make([]int64, n), Keys: make([]string, n), Scopes: make([]string, n),
		Statuses: make([]string, n), Results: make([][]byte, n), Errors: make([]string, n), RetentionMs: make([]int64, n),
	}
	for i, save := range jobs {
		params.Tokens[i], params.Keys[i], params.Scopes[i] = save.Token, save.Key, save.Scope
		params.Statuses[i], params.Results[i], params.Errors[i] = string(save.Status), save.Result, save.Error
		params.RetentionMs[i] = milliseconds(save.Retention)
	}
	params.Scopes, params.Statuses = oneIfAlike(params.Scopes), oneIfAlike(params.Statuses)
	params.Errors, params.RetentionMs = oneIfAlike(params.Errors), oneIfAlike(params.RetentionMs)
	return []send.Statement{func(ctx context.Context, conn db.DBTX) error {
		saved, err := db.New(conn).SaveKeys(ctx, params)
		slices.Sort(saved)
		for _, j := range jobs {
			_, j.written = slices.BinarySearch(saved, j.Token)
		}
		return err
	}}
}

// saveOperations ends the operations that are done as a set, and schedules the others one by one.
func saveOperations(jobs []*saveJob) []send.Statement {
	statements := saveKeys(jobs)
	var done db.EndOperationsParams
	for _, j := range jobs {
		if j.Status == StatusDone {
			done.Tokens, done.Keys, done.Scopes = append(done.Tokens, j.Token), append(done.Keys, j.Key), append(done.Scopes, j.Scope)
		} else {
			statements = append(statements, scheduleOperation(j.Save)...)
		}
	}
	return append(statements, send.Exec((*db.Queries).EndOperations, done))
}

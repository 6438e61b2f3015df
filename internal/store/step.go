package store

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"time"

	"github.com/pgidem/pgidem/db"
)

// A Step is the record of a step's start or, with a result, of its end.
type Step struct {
	Hold
	Name   string
	Result []byte
}

// Progress is what earlier attempts left of their steps.
type Progress struct {
	Started  bool
	Finished map[string]FinishedStep
}

// FinishedStep is a member of the column steps_finished.
type FinishedStep struct {
	At     time.Time `json:"at"`
	Result []byte    `json:"result"`
}

// RecordStep writes a step's record. It returns ErrNotHeld if the holder was replaced.
func (s *Store) RecordStep(ctx context.Context, step *Step) error {
	j := &job{step: step}
	if err := s.submit(ctx, s.writes, j); err != nil || j.written {
		return err
	}
	return ErrNotHeld
}

func recordStep(step *Step, written *bool) statement {
	result := base64.StdEncoding.EncodeToString(step.Result)
	return func(ctx context.Context, conn db.DBTX) (err error) {
		var rows int64
		if step.Result == nil {
			rows, err = db.New(conn).StartStep(ctx, db.StartStepParams{
				Token: step.Token, Key: step.Key, Scope: step.Scope, Name: step.Name,
			})
		} else {
			rows, err = db.New(conn).FinishStep(ctx, db.FinishStepParams{
				Token: step.Token, Key: step.Key, Scope: step.Scope, Name: step.Name, ResultBase64: result,
			})
		}
		*written = rows == 1
		return err
	}
}

// parseProgress reads a takeover's answer, which is the zero row if it took nothing.
func parseProgress(found db.ResumeKeyRow) (Progress, error) {
	if found.StepsFinished == "" {
		return Progress{}, ErrBusy
	}
	progress := Progress{Started: found.StepStarted}
	if err := json.Unmarshal([]byte(found.StepsFinished), &progress.Finished); err != nil {
		return Progress{}, fmt.Errorf("the key's steps are in a format that this version does not know: %w", err)
	}
	return progress, nil
}

// readProgress finds the zero row unless the key still has the hold's token.
func readProgress(h Hold, step string, found *db.ReadProgressRow) statement {
	return func(ctx context.Context, conn db.DBTX) (err error) {
		*found, err = db.New(conn).ReadProgress(ctx, db.ReadProgressParams{Token: h.Token, Key: h.Key, Scope: h.Scope, Step: step})
		return optional(err)
	}
}

// Committed reports whether a transaction whose commit went unanswered saved the holder's result
// or, if step is not empty, that step's. It returns ErrBusy while that transaction is still open.
func (s *Store) Committed(ctx context.Context, h Hold, step string) (bool, error) {
	var found db.ReadProgressRow
	err := s.readAsCaller(ctx, lockKey(h.ID), readProgress(h, step, &found))
	if step != "" {
		return found.StepFinished, err
	}
	return Status(found.Status) == StatusDone, err
}

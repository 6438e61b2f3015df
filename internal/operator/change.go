package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/store"
)

// A Change is what an operator asks to have done to one key.
type Change struct {
	store.Audit
	ID       store.ID
	Revision string // of the key as the operator saw it
	Result   []byte // to record: encoded and not yet sealed, or nil
	Declines bool   // that result is a FinalError
	Replace  bool   // it corrects one that is recorded already
	DryRun   bool
}

// Apply makes the change if the rules allow it.
func (c Change) Apply(ctx context.Context, e *engine.Engine) error {
	keys, history, err := Find(ctx, e, store.Search{
		Region: regionOf(c.ID), Key: c.ID.Key, Limit: 1, WithDetail: true, WithResult: c.Replace, WithInput: c.Result != nil,
	})
	if err != nil {
		return err
	}
	if len(keys) == 0 {
		return engine.ErrNotFound
	}
	if c.Action == AuditSignal {
		return c.signal(ctx, e, keys[0])
	}
	override, err := c.plan(e, keys[0], history)
	if err != nil || c.DryRun {
		return err
	}
	var made bool
	err = write(ctx, e, func(ctx context.Context, db *store.Store) error {
		made, err = db.Override(ctx, override)
		return err
	})
	if err == nil && !made {
		return ErrChanged
	}
	return err
}

// write is Engine.Operate for a change that leaves an audit record.
func write(ctx context.Context, e *engine.Engine, change func(context.Context, *store.Store) error) error {
	switch err := e.Operate(ctx, change); {
	case errors.Is(err, store.ErrBusy):
		return errKeyLocked
	case err != nil:
		return fmt.Errorf("%w (look at the key's audit records to see whether the change was made)", err)
	}
	return nil
}

func (c Change) plan(e *engine.Engine, key store.Record, history []store.AuditRow) (store.Override, error) {
	replaced, openErr := c.openReplaced(e, key)
	status, err := c.judge(key, history, replaced)
	if err != nil {
		// An operator's own result may be replaced unread, since it may be under the wrong key.
		return store.Override{}, cmp.Or(openErr, err)
	}
	sealed, err := c.seal(e, key, c.Step)
	override := store.Override{
		Seen: key.Version, Token: engine.NewToken(), Audit: c.Audit, Status: status, Retention: key.Retention,
		Steps: c.records(key, sealed), Now: key.ReadAt,
	}
	if status == store.StatusDone {
		override.Result = sealed
	}
	if key.Registered != nil {
		override.Schedule = &store.Schedule{ExcusedAttempts: key.Attempts}
	}
	return override, err
}

func (c Change) openReplaced(e *engine.Engine, key store.Record) ([]byte, error) {
	stored := key.Result
	if c.Step != "" {
		stored = key.Step(c.Step).Result
	}
	if !c.Replace || stored == nil {
		return nil, nil
	}
	return e.Open(key.ID, c.Step, stored)
}

// seal returns the stored form of the change's result. It first opens what the application has stored
// for the key. That fails if the operator has other encryption keys, under which the application
// could not read the result, or none, which would leave the result unencrypted.
func (c Change) seal(e *engine.Engine, key store.Record, name string) ([]byte, error) {
	if c.Result == nil {
		return nil, nil
	}
	for _, step := range key.Steps {
		if step.Result == nil || (c.Step != "" && step.Name == c.Step) {
			continue
		}
		if _, err := e.Open(key.ID, step.Name, step.Result); err != nil {
			return nil, err
		}
	}
	if key.Registered != nil {
		if _, err := e.OpenInput(key.ID, key.Registered.Input); err != nil {
			return nil, err
		}
	}
	return e.Seal(key.ID, name, c.Result)
}

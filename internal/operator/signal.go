package operator

import (
	"context"
	"errors"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/journal"
	"github.com/pgidem/pgidem/internal/store"
)

// signal sends the change's result to the Await that its step names. It takes the key from nobody,
// so it needs no revision and may meet a live lease.
func (c Change) signal(ctx context.Context, e *engine.Engine, key store.Record) error {
	if err := checkSignal(key); err != nil {
		return err
	}
	name := journal.SignalName(c.Step)
	sealed, err := c.seal(e, key, name)
	if err != nil {
		return err
	}
	first := storedSignal(key, c.Step)
	if first == nil && !isDecided(key) && key.State != store.StateDone {
		first = sealed
	}
	if !c.DryRun {
		err = write(ctx, e, func(ctx context.Context, db *store.Store) error {
			news := &store.News{Hold: store.Hold{ID: key.ID}, Kind: journal.KindSignal, Name: name, Result: sealed}
			receipt, err := db.PostAudited(ctx, news, c.Audit, key.State)
			first = receipt.Result
			return err
		})
	}
	if err == nil && first != nil {
		first, err = e.Open(key.ID, name, first)
	}
	if err != nil {
		return err
	}
	return engine.JudgeSignal(c.Step, c.Result, first)
}

func checkSignal(key store.Record) error {
	switch {
	case key.State == store.StateExpired:
		return engine.ErrNotFound
	case key.Registered == nil && key.State != store.StateDone:
		return errors.New("pgidem: the key is no registered operation's, so it has no Await to signal")
	}
	return nil
}

// storedSignal returns the sealed signal or timeout that an Await has got, or nil.
func storedSignal(key store.Record, name string) []byte {
	return key.Step(journal.SignalName(name)).Result
}

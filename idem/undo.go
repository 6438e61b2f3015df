package idem

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/typed"
)

// OnUndo registers fn to run, as a [Step] of that name, if the work ends with a [FinalError] or an
// operator aborts it. It works in [Do], in an [Operation] and in an agent's tool, outside any step.
//
// Register an undo before the [Step] or [StepOnce] that it reverses, whose outcome may stay unknown,
// and have it do nothing if there is nothing to reverse. It must ask the provider: a step that
// returned no value may still have had its effect. Register it after a [StepTx].
//
// Once the work is to be undone, [WithTx] is rolled back and nothing goes forward. The undos run in
// reverse, when running steps have ended and each StepOnce is found or settled. Until all have
// finished the call returns an [ErrInProgress], and a later attempt carries on: it runs the work
// again, with finished steps replayed and others failing, only to collect the undos. The key is in
// doubt if that misses one, or if an undo returns a FinalError.
func OnUndo(ctx context.Context, name string, fn func(context.Context) error) error {
	if fn == nil {
		return errNilUndo(name)
	}
	return engine.OnUndo(ctx, name, func(ctx context.Context) engine.Ending { return typed.WithoutValue(fn(ctx)) })
}

// OnUndoTx is [OnUndo] for an undo that runs as a [StepTx], so that its writes happen exactly once.
func OnUndoTx(ctx context.Context, name string, fn func(context.Context, pgx.Tx) error) error {
	if fn == nil {
		return errNilUndo(name)
	}
	return engine.OnUndoTx(ctx, name, func(ctx context.Context, tx pgx.Tx) engine.Ending { return typed.WithoutValue(fn(ctx, tx)) })
}

func errNilUndo(name string) error { return fmt.Errorf("pgidem: the function of undo %q is nil", name) }

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/pgidem/pgidem/idem"
)

// order NAME SCOPE KEY makes the only attempt of an operation that charges and then ships, and
// prints what ran and what came back. Shipping fails if $APP_DOWN is set.
func (w *world) order(ts *testscript.TestScript, args []string) {
	ran := func(what string) { fmt.Fprintln(ts.Stdout(), "ran", what) }
	definition := idem.Definition[string, string]{
		Name: args[0], RetryDelay: time.Hour, MaxAttempts: 1,
		Labels: func(string) map[string]string { return map[string]string{"customer": args[1]} },
		Run: func(ctx context.Context, item string) (string, error) {
			if err := idem.OnUndo(ctx, "refund", func(context.Context) error { ran("refund"); return nil }); err != nil {
				return "", err
			}
			if _, err := idem.Step(ctx, "charge", func(context.Context) (string, error) { ran("charge"); return "ch_1", nil }); err != nil {
				return "", err
			}
			return idem.Step(ctx, "ship", func(context.Context) (string, error) {
				if ran("ship"); ts.Getenv("APP_DOWN") != "" {
					return "", errors.New("the warehouse is down")
				}
				return item, nil
			})
		},
	}
	client := w.client(ts)
	operation, err := idem.Register(client, definition)
	ts.Check(err)
	result, err := operation.Do(w.Context(), idem.Ref{Scope: args[1], Key: args[2]}, "a kettle")
	fmt.Fprintf(ts.Stdout(), "value=%s error=%v\n", result.Value, err)
	ts.Check(client.Close(w.Context()))
}

package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
)

// ranKey is the context key of a *bool that the workflow sets, since DBOS does not say whether it replayed.
type ranKey struct{}

// dbosWorkflow returns the workflow on DBOS Transact, with its defaults, and with the site's pool and schema.
func (b *bench) dbosWorkflow(ctx context.Context, s *site) (call, error) {
	var ran tally
	workflow := func(ctx dbos.Context, _ order) (receipt, error) {
		*ctx.Value(ranKey{}).(*bool) = true
		for _, name := range workflowSteps {
			if _, err := dbos.RunAsStep(ctx, ran.step, dbos.WithStepName(name)); err != nil {
				return receipt{}, err
			}
		}
		return paid, nil
	}

	app, err := dbos.NewContext(ctx, dbos.Config{
		AppName: "bench", SystemDBPool: s.pool, DatabaseSchema: s.schema,
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
	})
	if err != nil {
		return nil, err
	}
	b.onClose(func() error { return dbos.Shutdown(app, time.Minute) })
	dbos.RegisterWorkflow(app, workflow, dbos.WithWorkflowName("checkout"))

	return b.counted("DBOS", &ran, func(_ context.Context, key string) (bool, error) {
		var isNew bool
		handle, err := dbos.RunWorkflow(dbos.WithValue(app, ranKey{}, &isNew), workflow, twentyDollars, dbos.WithWorkflowID(key))
		if err != nil {
			return false, err
		}
		result, err := handle.GetResult()
		if err == nil && result != paid {
			err = fmt.Errorf("key %s gave %+v", key, result)
		}
		return !isNew, err
	}), dbos.Launch(app)
}

func compareDBOS(t traffic) func(context.Context, *bench) error {
	return func(ctx context.Context, b *bench) error {
		s, err := b.newSite(ctx, siteConfig{})
		if err != nil {
			return err
		}
		operation, err := b.operation(s)
		if err != nil {
			return err
		}
		workflow, err := b.dbosWorkflow(ctx, s)
		if err != nil {
			return err
		}
		return b.compare(ctx, t, contender{"pgidem", s, operation}, contender{"DBOS", s, workflow})
	}
}

package main

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/pgidem/pgidem/idem"
)

var workflowSteps = []string{"reserve", "charge", "ship"}

// A tally counts the steps that one side's workflows ran, and the calls that it reported as new.
type tally struct{ steps, newCalls atomic.Int64 }

// step is the work of each step.
func (t *tally) step(context.Context) (string, error) {
	t.steps.Add(1)
	return stepResult, nil
}

// counted returns c, and fails the scenario unless each new call ran every step and no replay ran any.
func (b *bench) counted(name string, t *tally, c call) call {
	b.onClose(func() error {
		if steps, calls := t.steps.Load(), t.newCalls.Load(); steps != calls*int64(len(workflowSteps)) {
			return fmt.Errorf("%s ran %d steps for %d new keys", name, steps, calls)
		}
		return nil
	})
	return func(ctx context.Context, key string) (bool, error) {
		replayed, err := c(ctx, key)
		if err == nil && !replayed {
			t.newCalls.Add(1)
		}
		return replayed, err
	}
}

// operation returns the workflow as an operation of the site's client.
func (b *bench) operation(s *site) (call, error) {
	var ran tally
	operation, err := register(s.client, "checkout", func(ctx context.Context) (receipt, error) {
		for _, name := range workflowSteps {
			if _, err := idem.Step(ctx, name, ran.step); err != nil {
				return receipt{}, err
			}
		}
		return paid, nil
	})
	return b.counted("pgidem", &ran, func(ctx context.Context, key string) (bool, error) {
		result, err := operation.Do(ctx, idem.Ref{Scope: scope, Key: key}, twentyDollars)
		if err == nil && (result.Unsaved || result.Value != paid) {
			err = fmt.Errorf("key %s gave %+v", key, result)
		}
		return result.Replayed, err
	}), err
}

func compareOperation(t traffic) func(context.Context, *bench) error {
	return func(ctx context.Context, b *bench) error {
		s, err := b.newSite(ctx, siteConfig{})
		if err != nil {
			return err
		}
		operation, err := b.operation(s)
		if err != nil {
			return err
		}
		return b.compare(ctx, t, contender{"operation", s, operation}, contender{"plain Do", s, s.do})
	}
}

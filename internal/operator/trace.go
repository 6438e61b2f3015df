package operator

import (
	"context"
	"errors"
	"slices"

	"github.com/google/uuid"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/store"
)

const traceBatchSize = 10_000

var errFound = errors.New("found")

// Trace finds the key and the name that a downstream key was made from, or returns ErrNotFound.
// A downstream key is a hash, so Trace tries every key with the names of its own steps and with otherNames. If a
// step has taken the downstream key under yet another name, it returns the name of that step.
func Trace(ctx context.Context, e *engine.Engine, downstreamKey uuid.UUID, in store.Region, otherNames []string) (id store.ID, name string, _ error) {
	try := func(keys []store.Candidate) error {
		for _, key := range keys {
			namespace, scope := engine.SplitScope(key.Scope)
			for _, candidate := range slices.Concat(key.StepNames, otherNames) {
				if engine.DownstreamKey(namespace, scope, key.Key, candidate) == downstreamKey {
					id, name = key.ID, candidate
					return errFound
				}
			}
			if step, taken := key.StepThatTook(downstreamKey); taken {
				id, name = key.ID, step
				return errFound
			}
		}
		return nil
	}
	err := e.Operate(ctx, func(ctx context.Context, db *store.Store) error {
		return db.Walk(ctx, store.Walk{Region: in, Until: endOfTime, Size: traceBatchSize, WithSteps: true}, try)
	})
	switch {
	case errors.Is(err, errFound):
		return id, name, nil
	case err == nil:
		err = engine.ErrNotFound
	}
	return store.ID{}, "", err
}

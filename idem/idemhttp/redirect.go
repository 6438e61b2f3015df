package idemhttp

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/response"
	"github.com/pgidem/pgidem/internal/store"
)

// A redirect leaves its key to the request that follows it. A retry starts from the first address
// again, where the key is now another request's. So the redirect is kept under a key of its own.

// redirectOf returns the request under which a redirect of r is kept. Its key is stored, and so frozen.
func redirectOf(r engine.Request) engine.Request {
	r.Key = fmt.Sprintf("redirect:%x", sha256.Sum256(slices.Concat(r.Fingerprint, []byte(r.Key))))
	return r
}

func (a *attempt) keepRedirect(resp *response.Response) error {
	_, err := a.guard.engine.Run(context.WithoutCancel(a.caller), redirectOf(a.request), func(context.Context) engine.Ending {
		return engine.Success(encodeReplayable(resp))
	})
	if errors.Is(err, engine.ErrInProgress) {
		return nil // a duplicate is keeping it
	}
	return err
}

// findRedirect returns the redirect that this request got before, or else ErrMismatch.
func (a *attempt) findRedirect(ctx context.Context) (engine.Result, error) {
	found, err := a.guard.engine.Status(ctx, redirectOf(a.request))
	if errors.Is(err, engine.ErrNotFound) || err == nil && found.State != store.StateDone {
		err = engine.ErrMismatch
	}
	return found.Result, err
}

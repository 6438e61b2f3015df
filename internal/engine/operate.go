package engine

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/pgidem/pgidem/internal/store"
)

// Check refuses a namespace that no entry point has.
func (n Namespace) Check() error {
	name, isOperation := strings.CutPrefix(string(n), string(Operations)+"/")
	if isOperation && CheckName("", name) == nil && !strings.Contains(name, ":") {
		return nil
	}
	if fixed := []Namespace{Do, HTTP, Webhook, Agent}; !slices.Contains(fixed, n) {
		return fmt.Errorf("%w: there is no namespace %q: use one of %v, or operation/NAME", ErrInvalidKey, n, fixed)
	}
	return nil
}

// Operate runs an operator's call to the database, and words its failure. The call has no deadline,
// so Close cancels it and then waits for it.
func (e *Engine) Operate(ctx context.Context, call func(context.Context, *store.Store) error) error {
	if err := e.enter(ctx); err != nil {
		return err
	}
	defer e.leave()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		if await(ctx, e.closing) {
			cancel(ErrClosed)
		}
	}()
	return unavailable(ctx, call(ctx, e.store))
}

// Every runs a chore in the background until Close. Each wait is between half the interval and all
// of it, which spreads out instances that started together.
func (e *Engine) Every(interval time.Duration, chore func(context.Context)) {
	go func() {
		for {
			select {
			case <-time.After(interval - rand.N(interval/2+1)):
				chore(e.life)
			case <-e.closing:
				return
			}
		}
	}()
}

// CheckFilter holds the texts that an operator searches by to the rules of those that are stored.
// Any of them may be empty.
func CheckFilter(operation string, scopes []string, labels map[string]string) error {
	errs := []error{
		(&Request{Key: "any", Labels: labels}).checkTexts(),
		checkText("the operation", operation, maxNameBytes),
	}
	for _, scope := range scopes {
		errs = append(errs, checkText("the scope", scope, maxNameBytes))
	}
	if err := cmp.Or(errs...); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalidKey, err)
	}
	return nil
}

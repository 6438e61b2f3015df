package engine

import (
	"context"
	"errors"
	"strings"
	"testing"
)

func TestAStepPastTheLimitsIsRefusedBeforeItRuns(t *testing.T) {
	for want, limits := range map[string]Config{"at most 2 steps": {MaxSteps: 2}, "the limit is 20": {MaxStepBytes: 20}} {
		ctx, end := Offline(t.Context(), "", "k")
		defer end()
		Current(ctx).engine.cfg = limits.withLimits()
		runs := 0
		var err error
		for _, name := range []string{"a", "b", "c"} {
			_, err = Step(ctx, name, func(context.Context) Ending {
				runs++
				return Success(make([]byte, 10))
			})
		}
		if runs != 2 || err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, ErrUnavailable) {
			t.Errorf("%v after %d runs, want %q", err, runs, want)
		}
	}
}

package main

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/pgidem/pgidem/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// A round fails if a call does, or replays when it should run. Speed is not judged here.
func TestBothDesignsDoTheWorkThatIsMeasured(t *testing.T) {
	for name, run := range map[string]scenario{
		"Do":        {run: compareDo(traffic{callers: 4}, slowLink)},
		"DoTx":      {run: compareTx(traffic{callers: 4}, 0)},
		"HTTP":      {run: compareHTTP(traffic{callers: 4, replays: true})},
		"size":      {run: compareTables},
		"steps":     {run: compareSteps(traffic{callers: 4})},
		"operation": {run: compareOperation(traffic{callers: 4})},
		"DBOS":      {run: compareDBOS(traffic{callers: 4, replays: true})},
		"batch":     {run: compareBatches(20)},
		"long":      {run: longKey},
		"recovery":  {run: compareRecovery},
		"idle":      {run: compareIdle},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var out strings.Builder
			b := &bench{options: options{rounds: 1, round: time.Millisecond, poolSize: 4, replayedKeys: 20, tableKeys: 100, idleKeys: 1000, steps: 10, operations: 30}, serverURL: testkit.EmptyURL(t), out: &out}
			if err := errors.Join(run.run(t.Context(), b), b.close()); err != nil || !strings.Contains(out.String(), "ratio") {
				t.Errorf("%v\n%s", err, &out)
			}
		})
	}
}

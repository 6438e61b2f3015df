package engine

import (
	"testing"

	"github.com/pgidem/pgidem/internal/store"
)

func TestHowAnAttemptLeavesItsKey(t *testing.T) {
	for _, c := range []struct {
		how               ending
		usual, atMostOnce store.Status
	}{
		{succeeded, store.StatusDone, store.StatusDone},
		{failed, store.StatusOpen, store.StatusInDoubt},
		{notRun, store.StatusOpen, store.StatusOpen},
		{crashed, store.StatusStuck, store.StatusInDoubt},
	} {
		if usual, atMostOnce := statusAfter(c.how, false), statusAfter(c.how, true); usual != c.usual || atMostOnce != c.atMostOnce {
			t.Errorf("ending %d: %s and %s, want %s and %s", c.how, usual, atMostOnce, c.usual, c.atMostOnce)
		}
	}
}

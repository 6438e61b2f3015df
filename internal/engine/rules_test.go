package engine

import (
	"testing"

	"github.com/pgidem/pgidem/internal/store"
)

func TestHowAnAttemptLeavesItsKey(t *testing.T) {
	for _, c := range []struct {
		how                         ending
		usual, atMostOnce, takeover store.Status
	}{
		{succeeded, store.StatusDone, store.StatusDone, store.StatusDone},
		{failed, store.StatusOpen, store.StatusInDoubt, store.StatusStuck},
		{notRun, store.StatusOpen, store.StatusOpen, store.StatusStuck},
		{crashed, store.StatusStuck, store.StatusInDoubt, store.StatusStuck},
	} {
		got := [3]store.Status{statusAfter(c.how, false, false), statusAfter(c.how, true, false), statusAfter(c.how, false, true)}
		if want := [3]store.Status{c.usual, c.atMostOnce, c.takeover}; got != want {
			t.Errorf("ending %d: %s, want %s", c.how, got, want)
		}
	}
}

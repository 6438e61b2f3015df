package batch_test

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"

	"github.com/pgidem/pgidem/internal/batch"
)

// flushes adds items, each its own size, while no flush may end. It returns the batches in the
// order of their departure, how many of them left at once, and the items that were refused.
func flushes(t *testing.T, cfg batch.Config[int], limit int, items ...int) (batches [][]int, atOnce int, refused []int) {
	t.Helper()
	synctest.Test(t, func(*testing.T) {
		departed, land := make(chan []int, len(items)), make(chan struct{})
		cfg.Size = func(item int) int { return item }
		cfg.Flush = func(items []int) {
			departed <- items
			<-land
		}
		b := batch.New(cfg)
		for _, item := range items {
			if !b.Add(item, limit) {
				refused = append(refused, item)
			}
			synctest.Wait()
		}
		atOnce = len(departed)
		for len(departed) > 0 {
			batches = append(batches, <-departed)
			land <- struct{}{}
			synctest.Wait()
		}
	})
	return batches, atOnce, refused
}

func TestALoneItemLeavesAtOnceAndLaterOnesTogether(t *testing.T) {
	got, atOnce, _ := flushes(t, batch.Config[int]{Lanes: 1, MaxItems: 3, MaxBytes: 100}, 10, 1, 2, 3, 4, 5, 500, 60, 41)
	if diff := cmp.Diff([][]int{{1}, {2, 3, 4}, {5}, {500}, {60}, {41}}, got); diff != "" || atOnce != 1 {
		t.Errorf("%d left at once; batches:\n%s", atOnce, diff)
	}
}

func TestAFewItemsGetALaneEach(t *testing.T) {
	got, atOnce, _ := flushes(t, batch.Config[int]{Lanes: 3, MaxItems: 10, MaxBytes: 100}, 10, 1, 2, 3, 4, 5)
	if diff := cmp.Diff([][]int{{1}, {2}, {3}, {4, 5}}, got); diff != "" || atOnce != 3 {
		t.Errorf("%d left at once; batches:\n%s", atOnce, diff)
	}
}

func TestAFullQueueRefusesItems(t *testing.T) {
	got, _, refused := flushes(t, batch.Config[int]{Lanes: 1, MaxItems: 10, MaxBytes: 100}, 2, 1, 2, 3, 4, 5)
	if !slices.Equal(slices.Concat(got...), []int{1, 2, 3}) || !slices.Equal(refused, []int{4, 5}) {
		t.Errorf("flushed %v and refused %v", got, refused)
	}
}

func TestItemsThatArriveDuringACallersOwnFlushLeaveAfterIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		departed := make(chan []int, 1)
		b := batch.New(batch.Config[int]{Lanes: 1, MaxItems: 10, Size: func(int) int { return 0 }, Flush: func(items []int) { departed <- items }})
		flushed := b.FlushIfIdle(func() {
			b.Add(1, 10)
			b.Add(2, 10)
			synctest.Wait()
			if b.FlushIfIdle(func() {}) || len(departed) > 0 {
				t.Error("a second batch took the only lane")
			}
		})
		if got := <-departed; !flushed || !slices.Equal(got, []int{1, 2}) {
			t.Errorf("flushed %v, and then %v", flushed, got)
		}
	})
}

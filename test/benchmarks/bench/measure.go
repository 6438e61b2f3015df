package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"
)

// A call does one piece of protected work.
type call func(ctx context.Context, key string) (replayed bool, err error)

// A contender is one side of a comparison.
type contender struct {
	name string
	site *site
	call call
}

type traffic struct {
	callers int
	replays bool
}

// A sample is one round's figures.
type sample struct {
	rate, p50, p99   float64 // calls a second, and milliseconds
	walBytes, allocs float64 // for each call
}

// compare runs both sides in turn, and prints how the first did against the second.
func (b *bench) compare(ctx context.Context, t traffic, sides ...contender) error {
	var keys []string
	if t.replays {
		for range b.replayedKeys {
			keys = append(keys, uuid.NewString())
		}
	}
	for _, side := range sides {
		if err := saveKeys(ctx, side.call, keys); err != nil {
			return err
		}
		if _, err := measure(ctx, side, t.callers, keys, b.round/4); err != nil { // connects and prepares
			return err
		}
	}

	samples, err := alternate(b.rounds, len(sides), func(i int) (sample, error) {
		return measure(ctx, sides[i], t.callers, keys, b.round)
	})
	if err != nil {
		return err
	}

	rate, p50 := func(s sample) float64 { return s.rate }, func(s sample) float64 { return s.p50 }
	figures := newTable("calls/s", "p50 ms", "p99 ms", "WAL B/call", "allocs/call")
	for i, side := range sides {
		m := medianSample(samples[i])
		figures.add(side.name, m.rate, m.p50, m.p99, m.walBytes, m.allocs)
	}
	figures.add("ratio",
		median(ratios(each(samples[0], rate), each(samples[1], rate))), median(ratios(each(samples[0], p50), each(samples[1], p50))))
	return b.show(figures)
}

// alternate measures each side in every round, each time with another going first.
// It returns the samples by side, and then by round.
func alternate[S any](rounds, sides int, measure func(side int) (S, error)) ([][]S, error) {
	samples := make([][]S, sides)
	for round := range rounds {
		for turn := range sides {
			side := (round + turn) % sides
			s, err := measure(side)
			if err != nil {
				return nil, err
			}
			samples[side] = append(samples[side], s)
		}
	}
	return samples, nil
}

// ratios divides round by round, since the machine's speed drifts from one to the next.
func ratios(first, second []float64) []float64 {
	quotients := make([]float64, len(first))
	for round := range first {
		quotients[round] = first[round] / second[round]
	}
	return quotients
}

func saveKeys(ctx context.Context, c call, keys []string) error {
	var group errgroup.Group
	group.SetLimit(64)
	for _, key := range keys {
		group.Go(func() error {
			_, err := c(ctx, key)
			return err
		})
	}
	return group.Wait()
}

// measure runs one round: of replays of saved keys if there are any, and else of new keys.
func measure(ctx context.Context, side contender, callers int, saved []string, length time.Duration) (sample, error) {
	runtime.GC()
	walBefore, err := side.site.walBytes(ctx)
	if err != nil {
		return sample{}, err
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)

	start, latencies := time.Now(), make([][]float64, callers)
	var group errgroup.Group
	for i := range callers {
		group.Go(func() error {
			for len(latencies[i]) == 0 || time.Since(start) < length {
				key := nextKey(saved)
				sent := time.Now()
				replayed, err := side.call(ctx, key)
				if err != nil {
					return fmt.Errorf("%s: %w", side.name, err)
				}
				if replayed != (len(saved) > 0) {
					return fmt.Errorf("%s: replayed is %v for key %s", side.name, replayed, key)
				}
				latencies[i] = append(latencies[i], time.Since(sent).Seconds()*1000)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return sample{}, err
	}
	elapsed := time.Since(start)

	runtime.ReadMemStats(&after)
	walAfter, err := side.site.walBytes(ctx)
	all := slices.Concat(latencies...)
	calls := float64(len(all))
	return sample{
		rate: calls / elapsed.Seconds(), p50: median(all), p99: quantile(all, 0.99),
		walBytes: (walAfter - walBefore) / calls, allocs: float64(after.Mallocs-before.Mallocs) / calls,
	}, err
}

func nextKey(saved []string) string {
	if len(saved) > 0 {
		return saved[rand.IntN(len(saved))]
	}
	return uuid.NewString()
}

func medianSample(samples []sample) sample {
	of := func(figure func(sample) float64) float64 { return median(each(samples, figure)) }
	return sample{
		rate:     of(func(s sample) float64 { return s.rate }),
		p50:      of(func(s sample) float64 { return s.p50 }),
		p99:      of(func(s sample) float64 { return s.p99 }),
		walBytes: of(func(s sample) float64 { return s.walBytes }),
		allocs:   of(func(s sample) float64 { return s.allocs }),
	}
}

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"text/tabwriter"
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

// replayedKeys is the number of keys that a round of replays draws from.
const replayedKeys = 5000

// A sample is one round's figures.
type sample struct {
	rate, p50, p99   float64 // calls a second, and milliseconds
	walBytes, allocs float64 // for each call
}

// compare runs both sides in turn, and prints how the first did against the second.
func (b *bench) compare(ctx context.Context, t traffic, sides ...contender) error {
	var keys []string
	if t.replays {
		for range replayedKeys {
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

	samples := make([][]sample, len(sides))
	var rateRatios, p50Ratios []float64
	for round := range b.rounds {
		for turn := range sides {
			i := (round + turn) % len(sides)
			s, err := measure(ctx, sides[i], t.callers, keys, b.round)
			if err != nil {
				return err
			}
			samples[i] = append(samples[i], s)
		}
		rateRatios = append(rateRatios, samples[0][round].rate/samples[1][round].rate)
		p50Ratios = append(p50Ratios, samples[0][round].p50/samples[1][round].p50)
	}

	table := tabwriter.NewWriter(b.out, 0, 0, 3, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "\tcalls/s\tp50 ms\tp99 ms\tWAL B/call\tallocs/call\t")
	for i, side := range sides {
		m := medianSample(samples[i])
		fmt.Fprintf(table, "%s\t%.0f\t%.2f\t%.2f\t%.0f\t%.0f\t\n", side.name, m.rate, m.p50, m.p99, m.walBytes, m.allocs)
	}
	fmt.Fprintf(table, "ratio\t%.2fx\t%.2fx\t\t\t\t (rates of %.2fx to %.2fx)\n",
		median(rateRatios), median(p50Ratios), slices.Min(rateRatios), slices.Max(rateRatios))
	return table.Flush()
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
	of := func(figure func(sample) float64) float64 {
		var values []float64
		for _, s := range samples {
			values = append(values, figure(s))
		}
		return median(values)
	}
	return sample{
		rate:     of(func(s sample) float64 { return s.rate }),
		p50:      of(func(s sample) float64 { return s.p50 }),
		p99:      of(func(s sample) float64 { return s.p99 }),
		walBytes: of(func(s sample) float64 { return s.walBytes }),
		allocs:   of(func(s sample) float64 { return s.allocs }),
	}
}

func median(values []float64) float64 { return quantile(values, 0.5) }

// quantile sorts values.
func quantile(values []float64, q float64) float64 {
	slices.Sort(values)
	return values[int(q*float64(len(values)))]
}

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pgidem/pgidem/idem"
)

const (
	fleetSize = 20
	// The fleet prunes for so many periods, with half as many of no pruning before, and again after.
	// Both sides thus have the same time in which to meet a stall of the machine.
	fleetPeriods = 12
)

// pruneInFleet measures default pruning on many instances at once, under steady traffic whose
// keys expire after a period. If pruning keeps up, the table stays level.
func (b *bench) pruneInFleet(ctx context.Context) error {
	if err := b.truncate(ctx); err != nil {
		return err
	}
	before, _, err := b.runFleet(ctx, -1, fleetPeriods/2)
	if err != nil {
		return err
	}
	pruning, sizes, err := b.runFleet(ctx, 0, fleetPeriods)
	if err != nil {
		return err
	}
	after, _, err := b.runFleet(ctx, -1, fleetPeriods/2)
	if err != nil {
		return err
	}
	p99, usual := percentile(pruning, 99), percentile(slices.Concat(before, after), 99)
	fmt.Fprintf(b.out, "%d calls/s, default pruning on %d instances: p99 %v, and %v without; %.2fx the usual p99 (the aim is 1.3x at most)\n",
		b.rate, fleetSize, p99, usual, float64(p99)/float64(usual))
	fmt.Fprintf(b.out, "keys in the table:%s, every %v, while %d were written\n", sizes, b.fleet/fleetPeriods, len(pruning))
	return nil
}

// runFleet returns the latencies of new instances, and the table's size after each period.
func (b *bench) runFleet(ctx context.Context, pruneEvery time.Duration, periods int) (latencies []time.Duration, sizes string, err error) {
	period := b.fleet / fleetPeriods
	if _, err := b.pool.Exec(ctx, "CHECKPOINT"); err != nil {
		return nil, "", err
	}
	var clients []*idem.Client
	defer func() {
		for _, client := range clients {
			err = errors.Join(err, client.Close(ctx))
		}
	}()
	for range fleetSize {
		client, err := idem.New(b.pool, idem.Config{Schema: b.schema, Retention: period, PruneEvery: pruneEvery})
		if err != nil {
			return nil, "", err
		}
		clients = append(clients, client)
	}
	callFor := func(length time.Duration) ([]time.Duration, error) {
		calling, stop := context.WithTimeout(ctx, length)
		defer stop()
		return b.callUntil(ctx, calling.Done(), clients...)
	}
	if _, err := callFor(period / 5); err != nil { // opens the connections
		return nil, "", err
	}
	for range periods {
		more, err := callFor(period)
		var keys int
		if err == nil {
			err = b.pool.QueryRow(ctx, "SELECT count(*) FROM "+b.schema+".idem_keys").Scan(&keys)
		}
		if err != nil {
			return nil, "", err
		}
		latencies, sizes = append(latencies, more...), fmt.Sprint(sizes, " ", keys)
	}
	return latencies, sizes, nil
}

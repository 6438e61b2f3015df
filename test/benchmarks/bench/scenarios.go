package main

import (
	"context"
	"fmt"
	"time"
)

type scenario struct {
	name, about string
	run         func(context.Context, *bench) error
}

const slowLink = 2 * time.Millisecond

var (
	fresh256  = traffic{callers: 256}
	replay256 = traffic{callers: 256, replays: true}
)

var scenarios = []scenario{
	{"fresh", "Do, 256 callers, new keys", compareDo(fresh256, 0)},
	{"replay", "Do, 256 callers, saved keys", compareDo(replay256, 0)},
	{"analysed-fresh", "as fresh, on tables that were analysed while empty", compareAnalysed(fresh256)},
	{"analysed-replay", "as replay, on tables that were analysed while empty", compareAnalysed(replay256)},
	{"lone", "Do, one caller, new keys", compareDo(traffic{callers: 1}, 0)},
	{"lone-replay", "Do, one caller, saved keys", compareDo(traffic{callers: 1, replays: true}, 0)},
	{"link-fresh", "Do, 256 callers, new keys, 2 ms round trip", compareDo(fresh256, slowLink)},
	{"link-replay", "Do, 256 callers, saved keys, 2 ms round trip", compareDo(replay256, slowLink)},
	{"link-few", "Do, 4 callers, new keys, 2 ms round trip", compareDo(traffic{callers: 4}, slowLink)},
	{"http-fresh", "middleware, 64 connections, new keys", compareHTTP(traffic{callers: 64})},
	{"http-replay", "middleware, 64 connections, saved keys", compareHTTP(traffic{callers: 64, replays: true})},
	{"bare-fresh", "middleware under wrk, 64 connections, new keys, against the bare handler", compareBare(traffic{callers: 64})},
	{"bare-replay", "as bare-fresh, saved keys", compareBare(traffic{callers: 64, replays: true})},
	{"tx", "DoTx with one insert, 16 callers, against the same transaction by hand", compareTx(traffic{callers: 16}, 0)},
	{"link-tx", "as tx, 2 ms round trip", compareTx(traffic{callers: 16}, slowLink)},
	{"sql", "middleware with one insert, 16 connections, database/sql against pgx", compareDrivers(traffic{callers: 16})},
	{"batch", "DoBatchTx, 500 keys, against an inbox table", compareBatches(500)},
	{"batch-overlap", "eight DoBatchTx of 5,000 of the same 10,000 keys, at once against in a row", compareOverlaps},
	{"batch-large", "as batch, 50,000 keys", compareBatches(50_000)},
	{"steps", "Do with three steps, 64 callers, against Do with none", compareSteps(traffic{callers: 64})},
	{"operation", "an operation of three steps, 256 callers, new keys, against a plain Do", compareOperation(fresh256)},
	{"operation-replay", "as operation, saved keys", compareOperation(replay256)},
	{"dbos-1", "an operation of three steps, one caller, new keys, against a workflow of DBOS Transact", compareDBOS(traffic{callers: 1})},
	{"dbos-16", "as dbos-1, 16 callers", compareDBOS(traffic{callers: 16})},
	{"dbos-256", "as dbos-1, 256 callers", compareDBOS(fresh256)},
	{"dbos-replay-1", "as dbos-1, saved keys", compareDBOS(traffic{callers: 1, replays: true})},
	{"dbos-replay-16", "as dbos-16, saved keys", compareDBOS(traffic{callers: 16, replays: true})},
	{"dbos-replay-256", "as dbos-256, saved keys", compareDBOS(replay256)},
	{"long", "the early and the late steps of one key", longKey},
	{"recovery", "three instances finish abandoned operations, against fresh ones from 256 callers", compareRecovery},
	{"hanging", "one operation's recovery beside another whose provider hangs, against alone", compareHanging},
	{"flood", "a million Starts on one instance", flood},
	{"restart", "a rolling restart of three instances under load", rollingRestart},
	{"awaiting", "an instance beside a million awaiting keys, against none", compareAwaiting},
	{"parallel", "one key's parallel steps, against a tenth as many", compareParallel},
	{"beside-fresh", "Do, 256 callers, new keys, against 9a90127", beside(releaseWithOperations, "do", fresh256)},
	{"beside-replay", "as beside-fresh, saved keys", beside(releaseWithOperations, "do", replay256)},
	{"beside-lone", "as beside-fresh, one caller", beside(releaseWithOperations, "do", traffic{callers: 1})},
	{"beside-lone-replay", "as beside-lone, saved keys", beside(releaseWithOperations, "do", traffic{callers: 1, replays: true})},
	{"beside-tx", "DoTx with one insert, 16 callers, against 9a90127", beside(releaseWithOperations, "tx", traffic{callers: 16})},
	{"beside-operation", "an operation of three steps, 256 callers, against 9a90127", beside(releaseWithOperations, "operation", fresh256)},
	{"beside-operation-replay", "as beside-operation, saved keys", beside(releaseWithOperations, "operation", replay256)},
	{"beside-crowd", "Do, 10,000 callers, against b509b7e", beside(releaseWithoutThem, "do", traffic{callers: 10_000})},
	{"idle", "an idle completer's poll, on a large table against one of a thousandth the size", compareIdle},
	{"table", "Do, 256 callers, new keys, a large table against one of a tenth the size", compareTables},
	{"crowd", "Do, thousands of callers at once", crowds},
	{"bodies", "middleware, large requests and responses", largeBodies},
}

func compareDo(t traffic, roundTrip time.Duration) func(context.Context, *bench) error {
	return func(ctx context.Context, b *bench) error {
		s, err := b.newSite(ctx, siteConfig{roundTrip: roundTrip})
		if err != nil {
			return err
		}
		return b.compare(ctx, t, contender{"pgidem", s, s.do}, contender{"usual", s, s.usual.do})
	}
}

// compareAnalysed gives pgidem the statistics that mislead the planner. The baseline is spared
// them, since it would scan its table and flatter the ratio.
func compareAnalysed(t traffic) func(context.Context, *bench) error {
	return func(ctx context.Context, b *bench) error {
		s, err := b.newSite(ctx, siteConfig{})
		if err != nil {
			return err
		}
		if _, err := s.pool.Exec(ctx, "VACUUM ANALYZE idem_keys, idem_leases"); err != nil {
			return err
		}
		return b.compare(ctx, t, contender{"pgidem", s, s.do}, contender{"usual", s, s.usual.do})
	}
}

func compareTx(t traffic, roundTrip time.Duration) func(context.Context, *bench) error {
	return func(ctx context.Context, b *bench) error {
		s, err := b.newSite(ctx, siteConfig{roundTrip: roundTrip})
		if err != nil {
			return err
		}
		return b.compare(ctx, t, contender{"pgidem", s, s.doTx}, contender{"by hand", s, s.usual.doTx})
	}
}

func compareHTTP(t traffic) func(context.Context, *bench) error {
	return func(ctx context.Context, b *bench) error {
		s, err := b.newSite(ctx, siteConfig{})
		if err != nil {
			return err
		}
		middleware, err := s.middleware()
		if err != nil {
			return err
		}
		return b.compare(ctx, t,
			contender{"pgidem", s, b.serve(middleware, "application/json", orderJSON, receiptJSON)},
			contender{"usual", s, b.serve(s.usual.middleware, "application/json", orderJSON, receiptJSON)})
	}
}

func compareTables(ctx context.Context, b *bench) error {
	var sides []contender
	for _, keys := range []int{b.tableKeys, b.tableKeys / 10} {
		s, err := b.newSite(ctx, siteConfig{})
		if err != nil {
			return err
		}
		if err := s.load(ctx, keys, randomKeys); err != nil {
			return err
		}
		var size string
		if err := s.pool.QueryRow(ctx, "SELECT pg_size_pretty(pg_total_relation_size('idem_keys'))").Scan(&size); err != nil {
			return err
		}
		fmt.Fprintf(b.out, "   %d keys take %s with their indexes\n", keys, size)
		sides = append(sides, contender{fmt.Sprint(keys, " keys"), s, s.do})
	}
	// The load's dirty pages must not be flushed in the middle of one side's round.
	if _, err := sides[0].site.pool.Exec(ctx, "CHECKPOINT"); err != nil {
		return err
	}
	return b.compare(ctx, fresh256, sides...)
}

// Command opsbench measures idemctl on a large table, and what pruning costs live traffic.
//
// It works in a schema of its own, on the server that the tests use: see docs/design.md.
// Five million keys take about 3 GB.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"time"

	"github.com/pgidem/pgidem/internal/testkit"
)

const fewestKeys = 10_000

type options struct {
	keys, rounds, rate  int
	round, flood, fleet time.Duration
	only, beside        string
}

func main() {
	var opts options
	flag.IntVar(&opts.keys, "keys", 5_000_000, "keys in the table, nine tenths of them expired")
	flag.IntVar(&opts.rounds, "rounds", 5, "rounds of live traffic for each pace of prune")
	flag.DurationVar(&opts.round, "round", 10*time.Second, "the longest that a round lasts")
	flag.IntVar(&opts.rate, "rate", 1000, "live calls a second")
	flag.DurationVar(&opts.flood, "flood", time.Minute, "how long Do writes at full speed beside PruneEvery")
	flag.DurationVar(&opts.fleet, "fleet", 2*time.Minute, "how long 20 instances take calls with default pruning")
	flag.StringVar(&opts.beside, "beside", "b509b7e", "the commit whose prune runs beside this one's; empty for none")
	flag.StringVar(&opts.only, "only", "", "run one scenario: table, fleet or beside")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "opsbench: %q is not a flag: see -help\n", flag.Arg(0))
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, opts, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "opsbench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, opts options, out io.Writer) (err error) {
	if opts.keys < fewestKeys || opts.rounds < 1 || opts.round <= 0 || opts.rate < 1 || opts.flood <= 0 || opts.fleet <= 0 {
		return fmt.Errorf("-keys must be at least %d, and -rounds, -round, -rate, -flood and -fleet positive", fewestKeys)
	}
	if !slices.Contains([]string{"", "table", "fleet", "beside"}, opts.only) {
		return fmt.Errorf("there is no scenario %q: -only takes table, fleet or beside", opts.only)
	}
	serverURL, stopServer, err := testkit.Start(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stopServer()) }()
	b := &bench{options: opts, serverURL: serverURL, out: out}
	defer func() { err = errors.Join(err, b.close()) }()

	fmt.Fprintf(out, "%d cores, %s, %d keys\n", runtime.NumCPU(), runtime.Version(), opts.keys)
	stages := []func(context.Context) error{b.open}
	if opts.only == "" || opts.only == "table" {
		stages = append(stages, b.load, b.show, b.stuck, b.traffic, b.prune, b.keepUp)
	}
	if opts.only == "" || opts.only == "fleet" {
		stages = append(stages, b.pruneInFleet)
	}
	if (opts.only == "" || opts.only == "beside") && opts.beside != "" {
		stages = append(stages, b.pruneBeside)
	}
	for _, stage := range stages {
		if err := stage(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Command bench measures pgidem beside the usual two-statement design.
//
// Both run in alternating rounds on one server, and each figure is the median of its rounds.
// All of that is run several times, and a summary gives the median and the range of the runs.
// The server is the one that the tests use: see docs/design.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"

	"github.com/pgidem/pgidem/internal/testkit"
)

type options struct {
	only         string
	runs         int
	rounds       int
	round        time.Duration
	poolSize     int
	replayedKeys int
	tableKeys    int
	idleKeys     int
	steps        int
	operations   int
	starts       int
	awaitingKeys int
	beside       string
	workDir      string // for what the scenarios build
	citus        bool
	cpuProfile   string
}

func main() {
	var opts options
	flag.StringVar(&opts.only, "only", "", "run the scenarios whose names match this `regexp`")
	flag.IntVar(&opts.runs, "runs", 3, "runs of each scenario, each with new tables and connections")
	flag.IntVar(&opts.rounds, "rounds", 3, "rounds for each design in a run")
	flag.DurationVar(&opts.round, "round", time.Second, "length of a round")
	flag.IntVar(&opts.poolSize, "pool", 16, "connections in the application's pool")
	flag.IntVar(&opts.replayedKeys, "replayed-keys", 5000, "saved keys that a round of replays draws from")
	flag.IntVar(&opts.tableKeys, "keys", 10_000_000, "keys in the large table; the small one has a tenth")
	flag.IntVar(&opts.idleKeys, "idle-keys", 5_000_000, "keys in the large table of the scenario idle")
	flag.IntVar(&opts.operations, "operations", 10_000, "operations in a round of the scenarios recovery and hanging")
	flag.IntVar(&opts.steps, "steps", 1000, "steps of the key in the scenarios long and parallel")
	flag.IntVar(&opts.starts, "starts", 1_000_000, "operations in the scenario flood")
	flag.IntVar(&opts.awaitingKeys, "awaiting-keys", 1_000_000, "keys that wait in the scenario awaiting")
	flag.StringVar(&opts.beside, "beside", "", "the `commit` for the scenarios that begin with beside, in place of the one that each names")
	flag.BoolVar(&opts.citus, "citus", false, "the server is a Citus coordinator: distribute both designs' tables")
	flag.StringVar(&opts.cpuProfile, "cpuprofile", "", "write a CPU profile to this `file`")
	flag.Usage = usage
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "bench: %q is not a flag: see -help\n", flag.Arg(0))
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, opts)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func usage() {
	flag.PrintDefaults()
	fmt.Fprintln(os.Stderr, "\nScenarios:")
	for _, s := range scenarios {
		fmt.Fprintf(os.Stderr, "  %-24s %s\n", s.name, s.about)
	}
}

func run(ctx context.Context, opts options) (err error) {
	only, err := regexp.Compile(opts.only)
	if err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	chosen := slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool { return !only.MatchString(s.name) })
	switch {
	case len(chosen) == 0:
		return fmt.Errorf("-only %q matches no scenario: -help lists them", opts.only)
	case opts.runs < 1 || opts.rounds < 1 || opts.round <= 0 || opts.operations < 1 || opts.starts < 1 || opts.replayedKeys < 1:
		return errors.New("-runs, -rounds, -round, -operations, -starts and -replayed-keys must be positive")
	case opts.steps < 10:
		return errors.New("-steps must be at least 10")
	}
	serverURL, stopServer, err := testkit.Start(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stopServer()) }()

	if opts.workDir, err = os.MkdirTemp("", "pgidem-bench"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(opts.workDir)) }()

	if opts.cpuProfile != "" {
		profile, err := os.Create(opts.cpuProfile)
		if err != nil {
			return err
		}
		defer profile.Close()
		if err := pprof.StartCPUProfile(profile); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	fmt.Printf("%d cores, %s, a pool of %d, %d rounds of %v\n", runtime.NumCPU(), runtime.Version(), opts.poolSize, opts.rounds, opts.round)
	shown, err := runAll(ctx, opts, serverURL, chosen)
	if opts.runs > 1 {
		err = errors.Join(err, summarize(chosen, shown))
	}
	return err
}

// runAll goes through all scenarios before it repeats one, so that a slow minute spoils only one
// run of each. It returns their tables by scenario, and then by run. One that fails stops no other.
func runAll(ctx context.Context, opts options, serverURL string, chosen []scenario) (shown map[string][][]*table, failures error) {
	shown = map[string][][]*table{}
	for run := range opts.runs {
		for _, s := range chosen {
			fmt.Printf("\n%s, run %d: %s\n", s.name, run+1, s.about)
			b := &bench{options: opts, serverURL: serverURL, out: os.Stdout}
			if err := errors.Join(s.run(ctx, b), b.close()); err != nil {
				fmt.Println("   failed:", err)
				failures = errors.Join(failures, fmt.Errorf("%s: %w", s.name, err))
			} else if len(b.tables) > 0 {
				shown[s.name] = append(shown[s.name], b.tables)
			}
			if ctx.Err() != nil {
				return shown, failures
			}
		}
	}
	return shown, failures
}

func summarize(chosen []scenario, shown map[string][][]*table) error {
	fmt.Println("\nThe median of the runs, and their range")
	for _, s := range chosen {
		runs := shown[s.name]
		if len(runs) == 0 {
			continue
		}
		fmt.Printf("\n%s, %d runs: %s\n", s.name, len(runs), s.about)
		for i := range runs[0] {
			var same []*table
			for _, tables := range runs {
				same = append(same, tables[i])
			}
			if err := printTables(os.Stdout, same...); err != nil {
				return err
			}
		}
	}
	return nil
}

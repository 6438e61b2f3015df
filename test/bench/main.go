// Command bench measures pgidem beside the usual two-statement design.
//
// Both run in alternating rounds on one server, and each figure is the median of its rounds.
// The server is the one that the tests use: see docs/development.md.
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
	"time"

	"github.com/pgidem/pgidem/internal/testdb"
)

type options struct {
	only       string
	rounds     int
	round      time.Duration
	poolSize   int
	tableKeys  int
	citus      bool
	cpuProfile string
}

func main() {
	var opts options
	flag.StringVar(&opts.only, "only", "", "run the scenarios whose names match this `regexp`")
	flag.IntVar(&opts.rounds, "rounds", 5, "rounds for each design")
	flag.DurationVar(&opts.round, "round", 2*time.Second, "length of a round")
	flag.IntVar(&opts.poolSize, "pool", 16, "connections in the application's pool")
	flag.IntVar(&opts.tableKeys, "keys", 10_000_000, "keys in the large table; the small one has a tenth")
	flag.BoolVar(&opts.citus, "citus", false, "the server is a Citus coordinator: distribute both designs' tables")
	flag.StringVar(&opts.cpuProfile, "cpuprofile", "", "write a CPU profile to this `file`")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, opts)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, opts options) (err error) {
	only, err := regexp.Compile(opts.only)
	if err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	if opts.rounds < 1 || opts.round <= 0 {
		return errors.New("-rounds and -round must be positive")
	}
	serverURL, stopServer, err := testdb.Start(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stopServer()) }()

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
	for _, s := range scenarios {
		if !only.MatchString(s.name) {
			continue
		}
		fmt.Printf("\n%s: %s\n", s.name, s.about)
		b := &bench{options: opts, serverURL: serverURL, out: os.Stdout}
		if err := errors.Join(s.run(ctx, b), b.close()); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}

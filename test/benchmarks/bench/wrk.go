package main

import (
	"context"
	_ "embed"
	"fmt"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
)

//go:embed wrk.lua
var wrkScript []byte

// compareBare holds the middleware against no middleware. The load comes from wrk, since a client
// in Go would cost more than the bare handler, and so flatter the ratio.
func compareBare(t traffic) func(context.Context, *bench) error {
	return func(ctx context.Context, b *bench) error {
		if _, err := exec.LookPath("wrk"); err != nil {
			fmt.Fprintln(b.out, "   left out: wrk is not installed")
			return nil
		}
		s, err := b.newSite(ctx, siteConfig{})
		if err != nil {
			return err
		}
		middleware, err := s.middleware()
		if err != nil {
			return err
		}
		load, err := b.newWrk(t)
		if err != nil {
			return err
		}
		var runs atomic.Int64
		handler := respondWith("application/json", receiptJSON)
		protected := b.listen(middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			runs.Add(1)
			handler.ServeHTTP(w, r)
		})))
		bare := b.listen(handler)
		if err := saveKeys(ctx, post(protected, "application/json", orderJSON, len(receiptJSON)), load.saved); err != nil {
			return err
		}

		rates, err := alternate(b.rounds, 2, func(side int) (float64, error) {
			runs.Store(0)
			if side == 1 {
				_, rate, err := load.round(ctx, bare.URL)
				return rate, err
			}
			answers, rate, err := load.round(ctx, protected.URL)
			if ran := runs.Load(); err == nil && (t.replays && ran > 0 || !t.replays && ran < answers) {
				err = fmt.Errorf("the handler ran %d times for %d answers", ran, answers)
			}
			return rate, err
		})
		if err != nil {
			return err
		}
		share := median(ratios(rates[0], rates[1]))
		figures := newTable("calls/s")
		figures.add("pgidem", median(rates[0]))
		figures.add("bare", median(rates[1]))
		figures.add("share, %", 100*share)
		return b.show(figures)
	}
}

// A wrk is a load for that program to make.
type wrk struct {
	traffic
	length time.Duration
	script string
	prefix string   // of the saved keys
	saved  []string // none unless it replays
}

func (b *bench) newWrk(t traffic) (wrk, error) {
	dir, err := os.MkdirTemp("", "pgidem-bench-")
	if err != nil {
		return wrk{}, err
	}
	b.onClose(func() error { return os.RemoveAll(dir) })
	w := wrk{traffic: t, length: b.round, script: filepath.Join(dir, "load.lua"), prefix: uuid.NewString()}
	for number := 0; t.replays && number < b.replayedKeys; number++ {
		w.saved = append(w.saved, w.prefix+strconv.Itoa(number))
	}
	return w, os.WriteFile(w.script, wrkScript, 0o600)
}

// round lasts whole seconds, which is all that wrk takes.
func (w wrk) round(ctx context.Context, url string) (answers int64, rate float64, err error) {
	if !w.replays {
		w.prefix = uuid.NewString()
	}
	cmd := exec.CommandContext(ctx, "wrk", "--threads", "1", "--connections", strconv.Itoa(w.callers),
		"--duration", fmt.Sprint(math.Ceil(w.length.Seconds())), "--timeout", "10", "--script", w.script, url,
		"--", string(orderJSON), w.prefix, strconv.Itoa(len(w.saved)))
	var summary strings.Builder
	cmd.Stderr = &summary
	if err := cmd.Run(); err != nil {
		return 0, 0, fmt.Errorf("wrk: %w: %s", err, &summary)
	}
	var microseconds, failures int64
	if _, err := fmt.Sscan(summary.String(), &answers, &microseconds, &failures); err != nil {
		return 0, 0, fmt.Errorf("wrk wrote %q: %w", &summary, err)
	}
	if failures > 0 {
		return 0, 0, fmt.Errorf("%d of wrk's %d requests failed", failures, answers)
	}
	return answers, float64(answers) * 1e6 / float64(microseconds), nil
}

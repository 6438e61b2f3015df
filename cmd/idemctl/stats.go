package main

import (
	"io"
	"maps"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/pgidem/pgidem/idem"
)

func (a *app) statsCommand() *cobra.Command {
	var prometheus bool
	cmd := &cobra.Command{
		Use:   "stats",
		Short: "Count keys by state, and measure the table and the prune backlog",
		Long:  "Count keys by state, and measure the table and the prune backlog. The counts are exact, and cost one scan of the table.",
		Example: `  idemctl stats
  idemctl stats --prometheus > pgidem.tmp && mv pgidem.tmp pgidem.prom`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			write := writeStats
			if prometheus {
				if a.json {
					return usageErrorf("give --json or --prometheus, not both")
				}
				write = writePrometheus
			}
			return a.withClient(cmd.Context(), func(client *idem.Client) error {
				stats, err := client.Stats(cmd.Context())
				if err != nil {
					return err
				}
				return a.print(stats, func(w io.Writer) { write(w, stats) })
			})
		},
	}
	cmd.Flags().BoolVar(&prometheus, "prometheus", false, "print Prometheus's text format")
	return cmd
}

func writeStats(w io.Writer, stats idem.Stats) {
	rows := [][]string{{"STATE", "KEYS", "OLDEST"}}
	for _, state := range slices.Sorted(maps.Keys(stats.States)) {
		s, oldest := stats.States[state], ""
		if s.Keys > 0 {
			oldest = formatAge(s.OldestAgeSeconds)
		}
		rows = append(rows, []string{string(state), strconv.FormatInt(s.Keys, 10), oldest})
	}
	table(w, rows)
	var waits [][]string
	for _, wait := range stats.Waits {
		waits = append(waits, []string{wait.Operation, wait.Name, strconv.FormatInt(wait.Keys, 10), formatTime(wait.NextTimeout)})
	}
	section(w, []string{"OPERATION", "WAITS FOR", "KEYS", "NEXT TIMEOUT"}, waits)
	line(w, "")
	table(w, [][]string{
		{"Half done", countOfKeys(stats.HalfDone)},
		{"Prune backlog", countOfKeys(stats.PruneBacklog)},
		{"Table size", formatBytes(stats.TableBytes)},
	})
}

// writePrometheus labels by state alone, so no user's text is in it.
func writePrometheus(w io.Writer, stats idem.Stats) {
	gauge := func(name, help string) string {
		line(w, "# HELP pgidem_%s %s", name, help)
		line(w, "# TYPE pgidem_%s gauge", name)
		return "pgidem_" + name
	}
	states := slices.Sorted(maps.Keys(stats.States))
	keys := gauge("keys", "Stored keys, by state.")
	for _, state := range states {
		line(w, "%s{state=%q} %d", keys, state, stats.States[state].Keys)
	}
	oldest := gauge("oldest_key_age_seconds", "Time since the oldest key in a state was created, or 0 if it has none.")
	for _, state := range states {
		line(w, "%s{state=%q} %.3f", oldest, state, stats.States[state].OldestAgeSeconds)
	}
	line(w, "%s %d", gauge("half_done_keys", "Keys that are stuck, in doubt, or open with a started step."), stats.HalfDone)
	line(w, "%s %d", gauge("prune_backlog_keys", "Expired keys that wait to be pruned."), stats.PruneBacklog)
	line(w, "%s %d", gauge("table_bytes", "Size of the table of keys, with its indexes."), stats.TableBytes)
}

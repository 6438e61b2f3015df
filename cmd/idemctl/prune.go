package main

import (
	"github.com/spf13/cobra"

	"github.com/pgidem/pgidem/idem"
)

type pruneFlags struct {
	scopeFlags
	auditFlags
	opts idem.PruneOptions
}

func (a *app) pruneCommand() *cobra.Command {
	var f pruneFlags
	cmd := &cobra.Command{
		Use:   "prune",
		Short: "Delete keys that are past their retention",
		Long: `Delete keys that are past their retention, in short batches, and say what was kept and why.

The application sets each key's retention: 24 hours by default, and 35 days for webhooks. A key
with a live lease is never deleted. Several pruners may run at once, and Ctrl-C stops one after
its batch.`,
		Example: `  idemctl prune
  idemctl prune --older-than 7d --dry-run
  idemctl prune --scope load-test --older-than 1h --before-retention`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			opts, err := f.options(cmd.Flags().Changed("pause"))
			if err != nil {
				return err
			}
			return a.withClient(cmd.Context(), func(client *idem.Client) error {
				progress := a.newProgressLine("deleted")
				if opts.DryRun {
					progress.verb = "counted"
				}
				opts.Progress = func(report idem.PruneReport) { progress.update(report.Deleted) }
				report, err := client.Prune(cmd.Context(), opts)
				progress.erase()
				return a.printReport(report, opts.DryRun, "written more recently than --older-than", err)
			})
		},
	}
	f.scopeFlags.addTo(cmd)
	f.auditFlags.addTo(cmd)
	flags := cmd.Flags()
	flags.Var(durationVar(&f.opts.OlderThan), "older-than", "only keys last written at least this long ago, such as 24h or 7d")
	flags.BoolVar(&f.opts.BeforeRetention, "before-retention", false, "also delete keys within their retention, whose retries then run again (needs --older-than)")
	flags.BoolVar(&f.opts.HalfDone, "half-done", false, "also delete stuck, in-doubt and half-done open keys, with an audit record each (needs --reason)")
	flags.Var(durationVar(&f.opts.AuditOlderThan), "audit-older-than", "also delete audit records that are older than this, such as 365d")
	flags.IntVar(&f.opts.BatchSize, "batch-size", 1000, "the most keys in one transaction, up to 100000")
	flags.Var(durationVar(&f.opts.Pause), "pause", "a fixed rest after each batch; 0 for full speed (default: 200ms, and less to keep up with expiring keys)")
	return cmd
}

func (f *pruneFlags) options(pauseGiven bool) (opts idem.PruneOptions, err error) {
	opts = f.opts
	opts.Within, opts.DryRun = f.within(), f.DryRun
	if pauseGiven && opts.Pause == 0 {
		opts.Pause = -1 // zero would be the library's default
	}
	switch {
	case opts.BatchSize < 1:
		err = usageErrorf("--batch-size must be at least 1")
	case opts.BeforeRetention && opts.OlderThan == 0:
		err = usageErrorf("--before-retention needs --older-than, or it would delete every key")
	case opts.HalfDone:
		opts.Change, err = f.change()
	}
	return opts, err
}

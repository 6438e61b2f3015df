package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pgidem/pgidem/idem"
)

const sameDownstreamKeys = "A deleted key keeps its downstream keys, so a provider that remembers them answers a retry with the old charge. For a new one, use a new key."

func (a *app) deleteCommand() *cobra.Command {
	var flags changeFlags
	var all bool
	cmd := &cobra.Command{
		Use:   "delete {KEY | --all --scope SCOPE}",
		Short: "Delete a key, or all of a scope's keys",
		Long: `Delete a key, or all of a scope's keys. A retry of a deleted key runs its work from the start.
Its downstream keys stay the same, so a provider that remembers them answers with the old charge.

It refuses a key that has a live lease or has changed since it was shown. The old holder can no
longer save, and "idemctl show" prints the audit record.`,
		Example: `  idemctl delete order-1001 --reason "refunded, and may be ordered again"
  idemctl delete --all --scope acct_42 --reason "account closed"`,
		Args:              takes(0, 1, "one key"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case !all && len(args) == 1:
				return a.changeKey(cmd, args[0], &flags, nil, keyChange{
					question: "Delete this key, so that a retry runs its work from the start?", becomes: idem.StateDeleted,
					caveat: sameDownstreamKeys,
					apply: func(ctx context.Context, client *idem.Client, id idem.KeyID, revision string, change idem.Change) error {
						return client.Delete(ctx, id, revision, change)
					},
				})
			case !all || len(args) == 1 || len(flags.scopes) == 0:
				return usageErrorf("give either a key, or --all with --scope")
			case cmd.Flags().Changed("revision"):
				return usageErrorf("--revision is for one key, and not for --all")
			}
			change, err := flags.change()
			if err != nil {
				return err
			}
			return a.withClient(cmd.Context(), nil, func(client *idem.Client) error {
				return a.deleteScope(cmd.Context(), client, idem.ScopeDeletion{Within: flags.within(), Change: change}, flags.yes)
			})
		},
	}
	flags.addTo(cmd)
	cmd.Flags().BoolVar(&all, "all", false, "delete every key of --scope")
	return cmd
}

func (a *app) deleteScope(ctx context.Context, client *idem.Client, d idem.ScopeDeletion, yes bool) error {
	if !yes && !d.DryRun {
		trial := d
		trial.DryRun = true
		seen, err := client.DeleteScope(ctx, trial)
		if err != nil {
			return rejected(exitUsage, err)
		}
		if seen.Deleted == 0 {
			return a.reportScope(seen, false, nil)
		}
		writeReport(a.stderr, seen, true, changedSinceCounted)
		a.note(sameDownstreamKeys)
		if err := a.confirm(ctx, fmt.Sprintf("Delete them from %q, so that a retry runs its work from the start?", d.Scopes)); err != nil {
			return err
		}
		d.UnchangedSince = seen.StartedAt
	}
	report, err := client.DeleteScope(ctx, d)
	return a.reportScope(report, d.DryRun, err)
}

func (a *app) reportScope(report idem.PruneReport, dryRun bool, err error) error {
	if err := a.printReport(report, dryRun, changedSinceCounted, err); err != nil {
		return err
	}
	if kept := report.Kept.Running + report.Kept.Recent + report.Kept.Busy; kept > 0 {
		return withExit(exitRefused, fmt.Errorf("the scope keeps %s: look with `idemctl list`, and delete again", countOfKeys(kept)))
	}
	return nil
}

const changedSinceCounted = "changed since the keys were counted"

package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pgidem/pgidem/idem"
)

const sameDownstreamKeys = "A deleted key keeps its downstream keys, so a provider that remembers them answers a retry with the old charge. For a new one, use a new key."

func (a *app) deleteCommand() *cobra.Command {
	var flags changeFlags
	var all, purge, halfDone bool
	var labels []string
	cmd := &cobra.Command{
		Use:   "delete {KEY | --all --scope SCOPE | --all --label NAME=VALUE}",
		Short: "Delete a key, or all keys of a scope or a label",
		Long: `Delete a key, or all keys of a scope or a label. A retry of a deleted key runs its work from the start.
Its downstream keys stay the same, so a provider that remembers them answers with the old charge.

It refuses a key that has a live lease or has changed since it was shown. The old holder can no
longer save, and "idemctl show" prints the audit record.`,
		Example: `  idemctl delete order-1001 --reason "refunded, and may be ordered again"
  idemctl delete --all --scope acct_42 --reason "account closed"
  idemctl delete --all --label customer=42 --purge-audit --reason "erasure request 118"`,
		Args: takes(0, 1, "one key"),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case !all && (purge || halfDone || len(labels) > 0):
				return usageErrorf("--label, --half-done and --purge-audit go with --all")
			case !all && len(args) == 1:
				return a.changeKey(cmd, args[0], &flags, keyChange{
					question: "Delete this key, so that a retry runs its work from the start?", becomes: idem.StateDeleted,
					caveat: func(idem.KeyDetail) string { return sameDownstreamKeys },
					apply:  (*idem.Client).Delete,
				})
			case !all || len(args) == 1 || len(flags.scopes)+len(labels) == 0:
				return usageErrorf("give either a key, or --all with --scope or --label")
			case cmd.Flags().Changed("revision"):
				return usageErrorf("--revision is for one key, and not for --all")
			}
			d := idem.ScopeDeletion{Within: flags.within(), HalfDone: halfDone, PurgeAudit: purge}
			var err error
			if d.Change, err = flags.change(); err != nil {
				return err
			}
			if d.Labels, err = parseLabels(labels); err != nil {
				return err
			}
			return a.withClient(cmd.Context(), func(client *idem.Client) error {
				matched, err := a.checkMatches(cmd.Context(), client, d)
				if err == nil {
					err = a.deleteScope(cmd.Context(), client, d, flags.yes)
				}
				if err == nil && !matched {
					return errUnmatched
				}
				return err
			})
		},
	}
	flags.addTo(cmd)
	cmd.Flags().BoolVar(&all, "all", false, "delete every key that matches --scope and --label")
	cmd.Flags().StringArrayVar(&labels, "label", nil, "with --all, only keys with this `name=value` label (may be repeated)")
	cmd.Flags().BoolVar(&halfDone, "half-done", false, "with --all, delete half-done and awaiting keys too: their work is then neither finished nor undone")
	cmd.Flags().BoolVar(&purge, "purge-audit", false, "with --all, delete the keys' audit records too")
	return cmd
}

var errUnmatched = withExit(exitNotFound, errors.New("a scope or a label matched nothing: check its spelling with `idemctl list`"))

// checkMatches names each scope that has nothing to delete, so that a mistyped scope or label
// cannot pass for an erasure. It reports whether all of them have something.
func (a *app) checkMatches(ctx context.Context, client *idem.Client, d idem.ScopeDeletion) (all bool, _ error) {
	all = true
	for i := range max(len(d.Scopes), 1) {
		one := d
		var filter []string
		if len(d.Scopes) > 0 {
			one.Scopes = d.Scopes[i : i+1]
			filter = append(filter, fmt.Sprintf("the scope %q", d.Scopes[i]))
		}
		if len(d.Labels) > 0 {
			filter = append(filter, "the label "+formatLabels(d.Labels))
		}
		matches, err := matchesAny(ctx, client, one)
		if err != nil {
			return false, rejected(exitUsage, err)
		}
		if !matches {
			all = false
			a.note("No key has %s.", strings.Join(filter, " and "))
		}
	}
	return all, nil
}

// matchesAny reports whether d matches a key, or an audit record that it would purge.
func matchesAny(ctx context.Context, client *idem.Client, d idem.ScopeDeletion) (bool, error) {
	page, err := client.List(ctx, idem.ListOptions{Within: d.Within, Labels: d.Labels, Limit: 1})
	if err != nil || len(page.Keys) > 0 || !d.PurgeAudit {
		return len(page.Keys) > 0, err
	}
	d.DryRun = true
	report, err := client.DeleteScope(ctx, d)
	return report.DeletedAuditRecords > 0, err
}

func (a *app) deleteScope(ctx context.Context, client *idem.Client, d idem.ScopeDeletion, yes bool) error {
	if !yes && !d.DryRun {
		trial := d
		trial.DryRun = true
		seen, err := client.DeleteScope(ctx, trial)
		if err != nil {
			return rejected(exitUsage, err)
		}
		if seen.Deleted+seen.DeletedAuditRecords == 0 {
			return a.reportScope(seen, false, nil)
		}
		writeReport(a.stderr, seen, true, changedSinceCounted)
		a.note(sameDownstreamKeys)
		from := "every scope"
		if len(d.Scopes) > 0 {
			from = fmt.Sprintf("%q", d.Scopes)
		}
		if err := a.confirm(ctx, fmt.Sprintf("Delete them from %s, so that a retry runs its work from the start?", from)); err != nil {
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
	if kept := report.Kept.Running + report.Kept.Awaiting + report.Kept.HalfDone + report.Kept.Recent + report.Kept.Busy; kept > 0 {
		return withExit(exitRefused, fmt.Errorf("the scope keeps %s: look with `idemctl list`, and delete again", countOfKeys(kept)))
	}
	return nil
}

const changedSinceCounted = "changed since the keys were counted"

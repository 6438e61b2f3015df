package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pgidem/pgidem/idem"
)

func (a *app) resolveCommand() *cobra.Command {
	var flags changeFlags
	var outcome outcomeFlags
	cmd := &cobra.Command{
		Use:   "resolve KEY",
		Short: "Settle a key that is stuck, in doubt or open",
		Long: `Settle a key, once you know what became of its work. Give one of:

  --reopen                        it did not happen, or is safe to repeat: a retry runs it
  --result JSON                   it happened: a retry gets this result
  --status N, --header, --body    the same, for a key of the HTTP middleware
  --error-code, --error-message   it failed for good: a retry gets this FinalError
  --step NAME --result JSON       that step happened: a retry goes on after it
  --step NAME --not-run           that step did not happen: a retry may start it

It refuses a key that has a live lease or has changed since it was shown. The old holder can no
longer save, and "idemctl show" prints the audit record.`,
		Example: `  idemctl resolve order-1001 --reopen --reason "no charge at the provider"
  idemctl resolve order-1001 --step charge --result '"ch_1"' --reason "found ch_1"
  idemctl resolve order-1001 --step payout --not-run --reason "no such transfer at the bank"
  idemctl resolve order-1001 --status 201 --body '{"id":1001}' --reason "the order exists"`,
		Args: takes(1, 1, "one key"),
		RunE: func(cmd *cobra.Command, args []string) error {
			resolution, err := outcome.resolution(cmd.Flags())
			if err != nil {
				return err
			}
			return a.changeKey(cmd, args[0], &flags, resolveChange(resolution))
		},
	}
	flags.addTo(cmd)
	outcome.addTo(cmd)
	a.addStoringFlags(cmd)
	return cmd
}

func resolveChange(r idem.Resolution) keyChange {
	c := keyChange{
		question: "Reopen this key, so that a retry runs its unfinished work?", becomes: idem.StateOpen, records: r.Result,
		apply: func(client *idem.Client, ctx context.Context, id idem.KeyID, revision string, change idem.Change) error {
			r.Change = change
			return client.Resolve(ctx, id, revision, r)
		},
	}
	switch {
	case r.Step != "" && r.Result == nil:
		c.question = fmt.Sprintf("Record that step %q had no effect, so that a retry may start it?", r.Step)
	case r.Step != "":
		c.question = fmt.Sprintf("Record this for step %q, and reopen the key?", r.Step)
	case !r.Reopen:
		c.question, c.becomes = "Record this as the result that every retry gets?", idem.StateDone
		c.caveat = skipsUndos
	default:
		c.caveat, c.reopens = callsAgain, true
	}
	return c
}

func skipsUndos(k idem.KeyDetail) string {
	if len(undosOf(k)) == 0 || k.State == idem.StateDone {
		return ""
	}
	return "A recorded result runs no undo, as `idemctl abort` would."
}

func callsAgain(k idem.KeyDetail) string {
	var unknown []string
	for _, step := range slices.Concat(k.Steps, undosOf(k)) {
		if step.OutcomeUnknown && step.RepeatUntil.IsZero() {
			unknown = append(unknown, step.Name)
		}
	}
	if unknown == nil {
		return ""
	}
	return fmt.Sprintf("Reopening says that %q had no effect, so the call is made again without asking the provider.", unknown)
}

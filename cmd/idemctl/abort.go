package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pgidem/pgidem/idem"
)

func (a *app) abortCommand() *cobra.Command {
	var flags changeFlags
	var final idem.FinalError
	cmd := &cobra.Command{
		Use:   "abort KEY",
		Short: "Have an unfinished operation undone",
		Long: `Decide that unfinished work is undone. An instance of the application runs the undos that it has
registered, and then every retry gets a FinalError. The decision cannot be taken back.

A registered operation is undone at once. A key of idem.Do is undone by its next retry.
It refuses a key that has begun an irreversible step, has a live lease or has changed since it was shown.`,
		Example: `  idemctl abort order-1001 --reason "the customer cancelled"
  idemctl abort order-1001 --error-code out_of_stock --error-message "Sold out" --reason "no stock"`,
		Args: takes(1, 1, "one key"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if strings.TrimSpace(final.Code) == "" {
				return usageErrorf("--error-code is empty: give it a value, or leave the flag out")
			}
			return a.changeKey(cmd, args[0], &flags, keyChange{
				question: "Undo this work, and end it with this error?", caveat: onlyUndosRun,
				becomes: idem.StateOpen, undoes: true, records: &idem.Saved{Error: (*idem.SavedError)(&final)},
				apply: func(client *idem.Client, ctx context.Context, id idem.KeyID, revision string, change idem.Change) error {
					return client.Abort(ctx, id, revision, final, change)
				},
			})
		},
	}
	flags.addTo(cmd)
	a.addStoringFlags(cmd)
	cmd.Flags().StringVar(&final.Code, "error-code", "aborted", "the `code` of the FinalError that callers get")
	cmd.Flags().StringVar(&final.Message, "error-message", "", "its `message`")
	return cmd
}

func onlyUndosRun(k idem.KeyDetail) string {
	var caveats []string
	if len(undosOf(k)) == 0 {
		caveats = append(caveats, "This work has registered no undo, so whatever its steps did stays done.")
	}
	for _, step := range k.Steps {
		if step.OutcomeUnknown && step.Undo != "" {
			caveats = append(caveats, fmt.Sprintf("The outcome of %q is unknown, so it may be called again under its downstream key before %q reverses it.", step.Name, step.Undo))
		}
	}
	for _, effect := range k.Effects {
		caveats = append(caveats, fmt.Sprintf("Nothing undoes %q, which the work called outside its steps.", effect.Name))
	}
	if isDecided(k) {
		caveats = append(caveats, "The application has cancelled the work, and its error stands in place of this one.")
	}
	return strings.Join(caveats, " ")
}

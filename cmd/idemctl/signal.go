package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pgidem/pgidem/idem"
)

func (a *app) signalCommand() *cobra.Command {
	var flags changeFlags
	var name, text, file string
	cmd := &cobra.Command{
		Use:   "signal KEY",
		Short: "Give a waiting operation its signal",
		Long: `Give a value to an operation's Await, as the application would after a webhook that was lost.

The first signal of a name wins. It refuses another value, and a signal that nobody would read:
after the timeout, or once the key is done or being undone.`,
		Example: `  idemctl signal order-1001 --name paid --value '{"status":"succeeded"}' --reason "the webhook was lost"`,
		Args:    takes(1, 1, "one key"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if name == "" || text+file == "" {
				return usageErrorf("give the Await's --name, and its --value as JSON")
			}
			value, err := jsonOfFlag("value", text, file)
			if err != nil {
				return err
			}
			return a.changeKey(cmd, args[0], &flags, keyChange{
				question: fmt.Sprintf("Send this as the signal %q?", name), records: &idem.Saved{Value: value},
				caveat: func(k idem.KeyDetail) string { return notAwaited(k, name) },
				apply: func(client *idem.Client, ctx context.Context, id idem.KeyID, _ string, change idem.Change) error {
					return client.Signal(ctx, id, name, value, change)
				},
			})
		},
	}
	flags.addWithoutRevisionTo(cmd)
	a.addStoringFlags(cmd)
	cmd.Flags().StringVar(&name, "name", "", "the `name` of the Await")
	cmd.Flags().StringVar(&text, "value", "", "the `JSON` that the Await returns")
	cmd.Flags().StringVar(&file, "value-file", "", "read --value from this `file`")
	return cmd
}

// notAwaited warns of a mistyped name, which the rules take for a signal that comes early.
func notAwaited(k idem.KeyDetail, name string) string {
	if slices.ContainsFunc(k.Steps, func(step idem.StepInfo) bool { return step.Name == name }) {
		return ""
	}
	return fmt.Sprintf("The work has reached no Await %q, so the signal is kept in case it does. It waits for %s.", name, cmp.Or(formatAwaiting(k.Awaiting), "nothing"))
}

package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/pgidem/pgidem/idem"
)

func (a *app) retryCommand() *cobra.Command {
	var flags changeFlags
	cmd := &cobra.Command{
		Use:   "retry KEY",
		Short: "Have a parked or waiting operation go on now",
		Long: `Have a registered operation go on now, with all of its attempts ahead of it again. An instance of
the application does the work, after the finished steps. Work that is being undone goes on with its undos.

It refuses a key that has a live lease or has changed since it was shown.`,
		Example:           `  idemctl retry order-1001 --reason "the warehouse is back"`,
		Args:              takes(1, 1, "one key"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.changeKey(cmd, args[0], &flags, nil, keyChange{
				question: "Have this operation go on now?", becomes: idem.StateOpen,
				apply: func(ctx context.Context, client *idem.Client, id idem.KeyID, revision string, change idem.Change) error {
					return client.Retry(ctx, id, revision, change)
				},
			})
		},
	}
	flags.addTo(cmd)
	return cmd
}

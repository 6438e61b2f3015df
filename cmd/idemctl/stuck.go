package main

import (
	"context"
	"fmt"
	"io"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/pgidem/pgidem/idem"
)

// stuckPageSize is large because each page scans the table.
const stuckPageSize = 100_000

func (a *app) stuckCommand() *cobra.Command {
	var filter filterFlags
	var alert bool
	cmd := &cobra.Command{
		Use:   "stuck",
		Short: "List the keys that are stuck or in doubt",
		Long: `List every key that is stuck or in doubt, oldest first.

A stuck key's holder died, and the next retry takes it over. A key in doubt is refused until
"idemctl resolve" settles it.`,
		Example: `  idemctl stuck
  idemctl stuck --older-than 15m --exit-code`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			opts, err := filter.options()
			if err != nil {
				return err
			}
			return a.withClient(cmd.Context(), nil, func(client *idem.Client) error {
				keys, err := findStuck(cmd.Context(), client, opts)
				if err != nil {
					return err
				}
				if err := a.print(keys, func(w io.Writer) { writeStuck(w, keys) }); err != nil || !alert || len(keys) == 0 {
					return err
				}
				return withExit(exitAttention, fmt.Errorf("%s stuck or in doubt", countOfKeys(int64(len(keys)))))
			})
		},
	}
	filter.addTo(cmd)
	cmd.Flags().BoolVar(&alert, "exit-code", false, "exit with 3 if there is any, for alerts")
	return cmd
}

func findStuck(ctx context.Context, client *idem.Client, opts idem.ListOptions) ([]idem.KeyInfo, error) {
	opts.States, opts.Limit = []idem.State{idem.StateStuck, idem.StateInDoubt}, stuckPageSize
	keys := []idem.KeyInfo{}
	for {
		page, err := client.List(ctx, opts)
		if keys = append(keys, page.Keys...); err != nil || page.Next == "" {
			return keys, err
		}
		opts.After = page.Next
	}
}

func writeStuck(w io.Writer, keys []idem.KeyInfo) {
	if len(keys) == 0 {
		line(w, "No keys are stuck or in doubt.")
		return
	}
	rows := [][]string{{"KEY", "SCOPE", "STATE", "OPERATION", "OWNER", "AGE", "ATTEMPTS", "LAST ERROR"}}
	for _, k := range keys {
		rows = append(rows, []string{
			k.Key, formatScope(k.Scope), string(k.State), k.Operation, k.Owner,
			formatAge(k.AgeSeconds), strconv.Itoa(k.Attempts), abridge(k.LastError),
		})
	}
	table(w, rows)
}

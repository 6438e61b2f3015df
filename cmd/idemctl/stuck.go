package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/pgidem/pgidem/idem"
)

// stuckPageSize is large because each page scans the table.
const stuckPageSize = 100_000

func (a *app) stuckCommand() *cobra.Command {
	var filter filterFlags
	var alert, halfDone bool
	cmd := &cobra.Command{
		Use:   "stuck",
		Short: "List the keys that are stuck or in doubt",
		Long: `List every key that is stuck or in doubt, oldest first.

A stuck key's holder died, and the next retry takes it over. A key in doubt is refused until
"idemctl resolve" settles it. With --half-done it also lists the keys that are open after a step:
part of their work has happened, and the rest waits for a retry.`,
		Example: `  idemctl stuck
  idemctl stuck --half-done --older-than 15m --exit-code`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			opts, err := filter.options()
			if err != nil {
				return err
			}
			what := "stuck or in doubt"
			opts.States = []idem.State{idem.StateStuck, idem.StateInDoubt}
			if halfDone {
				what, opts.States = "half done", append(opts.States, idem.StateOpen)
			}
			return a.withClient(cmd.Context(), func(client *idem.Client) error {
				keys, err := findHalfDone(cmd.Context(), client, opts)
				if err != nil {
					return err
				}
				if err := a.print(keys, func(w io.Writer) { writeStuck(w, keys, what) }); err != nil || !alert || len(keys) == 0 {
					return err
				}
				return withExit(exitAttention, fmt.Errorf("%s %s", countOfKeys(len(keys)), what))
			})
		},
	}
	filter.addTo(cmd)
	a.addEncryptionFlag(cmd)
	cmd.Flags().BoolVar(&alert, "exit-code", false, "exit with 3 if there is any, for alerts")
	cmd.Flags().BoolVar(&halfDone, "half-done", false, "also list open keys whose work is partly done")
	return cmd
}

func findHalfDone(ctx context.Context, client *idem.Client, opts idem.ListOptions) ([]idem.KeyInfo, error) {
	opts.Limit = stuckPageSize
	keys := []idem.KeyInfo{}
	for {
		page, err := client.List(ctx, opts)
		keys = append(keys, slices.DeleteFunc(page.Keys, func(k idem.KeyInfo) bool { return !k.HalfDone })...)
		if err != nil || page.Next == "" {
			return keys, err
		}
		opts.After = page.Next
	}
}

func writeStuck(w io.Writer, keys []idem.KeyInfo, what string) {
	if len(keys) == 0 {
		line(w, "No keys are %s.", what)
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

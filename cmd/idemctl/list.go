package main

import (
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pgidem/pgidem/idem"
)

func (a *app) listCommand() *cobra.Command {
	var filter filterFlags
	var states []string
	known := []string{"running", "awaiting", "done", "open", "stuck", "in_doubt", "revoked", "expired"}
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List keys by state, scope, label, operation and age",
		Long:  "List keys, oldest first, a page at a time. A key must match every flag. Each page scans the table.",
		Example: `  idemctl list --label account=acct_42 --newer-than 2d
  idemctl list --state open,running --operation charge --json`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			opts, err := filter.options()
			if err != nil {
				return err
			}
			if opts.Limit < 1 {
				return usageErrorf("--limit must be at least 1")
			}
			for _, state := range states {
				opts.States = append(opts.States, parseState(state))
			}
			opts.Endings = true
			return a.withClient(cmd.Context(), func(client *idem.Client) error {
				page, err := client.List(cmd.Context(), opts)
				if err != nil {
					return rejected(exitUsage, err)
				}
				return a.print(page, func(w io.Writer) { a.writePage(w, page) })
			})
		},
	}
	filter.addTo(cmd)
	a.addEncryptionFlag(cmd)
	flags := cmd.Flags()
	flags.StringSliceVar(&states, "state", nil, "only these `states`: "+strings.Join(known, ", "))
	flags.IntVar(&filter.opts.Limit, "limit", 100, "the size of the page, up to 100000")
	flags.StringVar(&filter.opts.After, "after", "", "the `cursor` that the previous page ended with")
	completeWith(cmd, "state", known...)
	return cmd
}

func parseState(text string) idem.State {
	return idem.State(strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(strings.TrimSpace(text))))
}

func (a *app) writePage(w io.Writer, page idem.Page) {
	if len(page.Keys) == 0 {
		line(w, "No keys match.")
		return
	}
	rows := [][]string{{"KEY", "SCOPE", "NAMESPACE", "STATE", "OPERATION", "AGE", "ATTEMPTS", "LABELS", "ENDED", "WAITS FOR"}}
	for _, k := range page.Keys {
		rows = append(rows, []string{
			k.Key, formatScope(k.Scope), k.Namespace, string(k.State), k.Operation,
			formatAge(k.AgeSeconds), strconv.Itoa(k.Attempts), abridge(formatLabels(k.Labels)), abridge(formatEnding(k.Ending)), formatAwaiting(k.Awaiting),
		})
	}
	table(w, rows)
	if page.Next != "" {
		a.note("For the next page, add --after %s", page.Next)
	}
}

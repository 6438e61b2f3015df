package main

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/pgidem/pgidem/idem"
)

// A shownKey adds the downstream keys: those of its steps and effects, and of the names that were asked for.
type shownKey struct {
	idem.KeyDetail
	DownstreamKeys map[string]string `json:"downstream_keys"`
}

func newShownKey(detail idem.KeyDetail, names []string) shownKey {
	shown := shownKey{KeyDetail: detail, DownstreamKeys: map[string]string{}}
	for _, step := range slices.Concat(detail.Steps, undosOf(detail)) {
		shown.DownstreamKeys[step.Name] = step.DownstreamKey
	}
	for _, effect := range detail.Effects {
		shown.DownstreamKeys[effect.Name] = effect.DownstreamKey
	}
	for _, name := range names {
		shown.DownstreamKeys[name] = detail.DownstreamKey(name)
	}
	return shown
}

func (a *app) showCommand() *cobra.Command {
	var scope scopeFlags
	var opts idem.LookupOptions
	var downstream []string
	cmd := &cobra.Command{
		Use:   "show KEY",
		Short: "Show a key's state, timeline, steps and what you can do",
		Long:  "Show all that is known of a key, in each scope that has it, and the commands that it accepts.\nWith --json, print an array of them.",
		Example: `  idemctl show order-1001
  idemctl show order-1001 --scope acct_42 --result
  idemctl show order-1001 --downstream charge`,
		Args: takes(1, 1, "one key"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withClient(cmd.Context(), func(client *idem.Client) error {
				opts.Within = scope.within()
				details, err := lookUp(cmd.Context(), client, args[0], opts)
				if err != nil {
					return rejected(exitUsage, err)
				}
				var keys []shownKey
				for _, detail := range details {
					keys = append(keys, newShownKey(detail, downstream))
				}
				return a.print(keys, func(w io.Writer) { a.writeKeys(w, keys) })
			})
		},
	}
	scope.addTo(cmd)
	a.addEncryptionFlag(cmd)
	cmd.Flags().BoolVar(&opts.Results, "result", false, "also print the saved result or response, and those of steps, signals and notices, which may hold personal data")
	cmd.Flags().BoolVar(&opts.Input, "input", false, "also print an unfinished operation's input, which may hold personal data")
	cmd.Flags().StringArrayVar(&downstream, "downstream", nil, "also print the downstream key for this `name`, for a call that left no record (may be repeated)")
	return cmd
}

// lookUp finds the key as it was typed. If there is none, it tries without the spaces, quotes and
// invisible characters that come along when a key is copied.
func lookUp(ctx context.Context, client *idem.Client, key string, opts idem.LookupOptions) ([]idem.KeyDetail, error) {
	found, err := client.Lookup(ctx, key, opts)
	bare := strings.TrimFunc(key, func(r rune) bool { return unicode.In(r, unicode.White_Space, unicode.Quotation_Mark, unicode.Cf) })
	if bare != key && bare != "" && (errors.Is(err, idem.ErrNotFound) || errors.Is(err, idem.ErrInvalidKey)) {
		return client.Lookup(ctx, bare, opts)
	}
	return found, err
}

func (a *app) writeKeys(w io.Writer, keys []shownKey) {
	if len(keys) > 1 {
		line(w, "%d scopes have this key. Pick one with --scope and --namespace.", len(keys))
	}
	for _, key := range keys {
		if len(keys) > 1 {
			line(w, "")
			line(w, "---")
		}
		writeKey(w, key)
		a.writeRemedies(w, key.KeyDetail)
	}
}

package main

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/pgidem/pgidem/idem"
)

var errNoDownstreamKey = withExit(exitNotFound,
	errors.New("no stored key has that downstream key: if the call was outside any step, add --downstream with the name in the code"))

func (a *app) findCommand() *cobra.Command {
	var scope scopeFlags
	var names []string
	cmd := &cobra.Command{
		Use:   "find DOWNSTREAM_KEY",
		Short: "Find a key from the downstream key that a provider shows",
		Long: `Find the key behind the idempotency key in a provider's dashboard, and show it.

It knows the keys that each step has taken, and reads the table until it finds one.`,
		Example: `  idemctl find 5b0e7c1a-93d4-4f6e-8a21-7c3d9e0b4f12
  idemctl find 5b0e7c1a-93d4-4f6e-8a21-7c3d9e0b4f12 --downstream charge --scope acct_42`,
		Args: takes(1, 1, "one downstream key"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withClient(cmd.Context(), func(client *idem.Client) error {
				id, name, err := client.FindDownstream(cmd.Context(), args[0], idem.DownstreamSearch{Within: scope.within(), Names: names})
				if errors.Is(err, idem.ErrNotFound) {
					return errNoDownstreamKey
				} else if err != nil {
					return err
				}
				detail, err := a.findOne(cmd.Context(), client, id.Key, idem.Within{Namespace: id.Namespace, Scopes: []string{id.Scope}})
				if err != nil {
					return err
				}
				found := foundKey{name, newShownKey(detail, []string{name})}
				return a.print(found, func(w io.Writer) {
					line(w, "That is the call %q of this key.", name)
					line(w, "")
					writeKey(w, found.shownKey)
					a.writeRemedies(w, detail)
				})
			})
		},
	}
	scope.addTo(cmd)
	a.addEncryptionFlag(cmd)
	cmd.Flags().StringArrayVar(&names, "downstream", nil, "also try this `name`, for a call that left no record (may be repeated)")
	return cmd
}

// foundKey is the JSON of find.
type foundKey struct {
	Call string `json:"call"`
	shownKey
}

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pgidem/pgidem/idem"
)

func (a *app) retryCommand() *cobra.Command {
	var flags changeFlags
	var filter filterFlags
	var all, halfDone bool
	cmd := &cobra.Command{
		Use:   "retry {KEY | --all}",
		Short: "Have unfinished operations go on now",
		Long: `Have a registered operation go on now, with all of its attempts ahead of it again. An instance of
the application does the work, after the finished steps. Work that is being undone goes on with its undos.

With --all it takes every parked operation that matches the filters, and writes an audit record for each.
It refuses a key that has a live lease or has changed since it was shown.`,
		Example: `  idemctl retry order-1001 --reason "the warehouse is back"
  idemctl retry --all --operation checkout --newer-than 3h --reason "the deploy is rolled back" --dry-run`,
		Args: takes(0, 1, "one key"),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case all == (len(args) == 1):
				return usageErrorf("give either a key, or --all")
			case !all && slices.ContainsFunc([]string{"label", "operation", "older-than", "newer-than", "half-done"}, cmd.Flags().Changed):
				return usageErrorf("--label, --operation, --older-than, --newer-than and --half-done go with --all")
			case !all:
				return a.changeKey(cmd, args[0], &flags, keyChange{
					question: "Have this operation go on now?", becomes: idem.StateOpen, caveat: parksAgain,
					apply: (*idem.Client).Retry,
				})
			case cmd.Flags().Changed("revision"):
				return usageErrorf("--revision is for one key, and not for --all")
			}
			filter.scopeFlags = flags.scopeFlags
			opts, err := filter.options()
			if err != nil {
				return err
			}
			if opts.States = []idem.State{idem.StateInDoubt}; halfDone {
				opts.States = append(opts.States, idem.StateStuck, idem.StateOpen)
			}
			change, err := flags.change()
			if err != nil {
				return err
			}
			return a.withClient(cmd.Context(), func(client *idem.Client) error {
				return a.retryAll(cmd.Context(), client, opts, change, flags.yes)
			})
		},
	}
	flags.addTo(cmd)
	filter.addOthersTo(cmd)
	cmd.Flags().BoolVar(&all, "all", false, "retry every parked operation that matches the filters")
	cmd.Flags().BoolVar(&halfDone, "half-done", false, "with --all, also those that are between two attempts")
	return cmd
}

func parksAgain(k idem.KeyDetail) string {
	if k.Awaiting != nil || slices.Contains(k.Remedies, idem.Remedy{Action: "retry"}) {
		return ""
	}
	return "A retry only parks it again, until a call whose outcome is unknown is settled."
}

// retryReport is the JSON of retry --all.
type retryReport struct {
	Retried []idem.KeyID `json:"retried"`
	Left    []leftKey    `json:"left"`
	DryRun  bool         `json:"dry_run"`
}

type leftKey struct {
	idem.KeyID
	Why string `json:"why"`
}

func (a *app) retryAll(ctx context.Context, client *idem.Client, opts idem.ListOptions, change idem.Change, yes bool) error {
	report := retryReport{Retried: []idem.KeyID{}, Left: []leftKey{}, DryRun: change.DryRun}
	keys, err := report.choose(ctx, client, opts)
	switch {
	case err != nil:
		return rejected(exitUsage, err)
	case len(keys)+len(report.Left) == 0:
		return withExit(exitNotFound, errors.New("no operation that could be retried matches: look with `idemctl stuck --half-done`"))
	case len(keys) > 0 && !yes && !change.DryRun:
		writeStuck(a.stderr, keys, "")
		if err := a.confirm(ctx, fmt.Sprintf("Have %s go on now?", countOf(len(keys), "operation"))); err != nil {
			return err
		}
	}

	for i := 0; i < len(keys) && err == nil; i++ {
		switch err = client.Retry(ctx, keys[i].KeyID, keys[i].Revision, change); {
		case err == nil:
			report.Retried = append(report.Retried, keys[i].KeyID)
		case errors.Is(err, idem.ErrChanged), errors.Is(err, idem.ErrInProgress), errors.Is(err, idem.ErrNotFound):
			report.Left, err = append(report.Left, leftKey{keys[i].KeyID, explain(err)}), nil
		}
	}
	if err = errors.Join(err, a.print(report, report.write)); err == nil && len(report.Left) > 0 {
		return withExit(exitRefused, fmt.Errorf("%s could not be retried: look at each with `idemctl show`", countOfKeys(len(report.Left))))
	}
	return err
}

// choose returns the operations that a retry would take further, and notes those that it would not.
func (r *retryReport) choose(ctx context.Context, client *idem.Client, opts idem.ListOptions) (chosen []idem.KeyInfo, _ error) {
	keys, err := findHalfDone(ctx, client, opts)
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		found, err := client.Lookup(ctx, key.Key, idem.LookupOptions{Within: idem.Within{Namespace: key.Namespace, Scopes: []string{key.Scope}}})
		switch {
		case errors.Is(err, idem.ErrNotFound):
		case err != nil:
			return nil, err
		case !isOperation(found[0]):
		case parksAgain(found[0]) != "":
			r.Left = append(r.Left, leftKey{key.KeyID, "a call whose outcome is unknown must be settled first"})
		default:
			chosen = append(chosen, key)
		}
	}
	return chosen, nil
}

// isOperation reports an operation that is unfinished, and not running.
func isOperation(k idem.KeyDetail) bool { return k.Parked || !k.NextAttemptAt.IsZero() }

func (r *retryReport) write(w io.Writer) {
	retried := countOf(len(r.Retried), "operation")
	if r.DryRun {
		line(w, "Would retry %s. Nothing was changed.", retried)
	} else {
		line(w, "Retried %s.", retried)
	}
	var left [][]string
	for _, k := range r.Left {
		left = append(left, []string{k.Key, formatScope(k.Scope), k.Namespace, k.Why})
	}
	section(w, []string{"LEFT", "SCOPE", "NAMESPACE", "WHY"}, left)
}

package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/pgidem/pgidem/idem"
)

// scopeFlags narrow a command to some scopes.
type scopeFlags struct {
	namespace string
	scopes    []string
}

func (f *scopeFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.scopes, "scope", nil, "only this exact `scope`; '' is the empty one (may be repeated)")
	cmd.Flags().StringVar(&f.namespace, "namespace", "", "only the keys of this entry `point`: do, http, webhook or agent")
	completeWith(cmd, "namespace", "do", "http", "webhook", "agent")
}

func (f *scopeFlags) within() idem.Within {
	return idem.Within{Namespace: parseNamespace(f.namespace), Scopes: f.scopes}
}

// parseNamespace takes an entry point in any case. An operation's name keeps its own.
func parseNamespace(text string) string {
	entry, _, _ := strings.Cut(text, "/")
	return strings.ToLower(entry) + text[len(entry):]
}

// filterFlags are what list and stuck search by.
type filterFlags struct {
	scopeFlags
	labels []string
	opts   idem.ListOptions
}

func (f *filterFlags) addTo(cmd *cobra.Command) {
	f.scopeFlags.addTo(cmd)
	flags := cmd.Flags()
	flags.StringArrayVar(&f.labels, "label", nil, "only keys with this `name=value` label (may be repeated)")
	flags.StringVar(&f.opts.Operation, "operation", "", "only keys of the operation with this exact `name`")
	flags.Var(durationVar(&f.opts.OlderThan), "older-than", "only keys created at least this long ago, such as 5m or 7d")
	flags.Var(durationVar(&f.opts.NewerThan), "newer-than", "only keys created less than this long ago")
}

func (f *filterFlags) options() (idem.ListOptions, error) {
	opts := f.opts
	opts.Within, opts.Labels = f.within(), map[string]string{}
	for _, label := range f.labels {
		name, value, ok := strings.Cut(label, "=")
		if !ok {
			return opts, usageErrorf("--label %q has no value: write it as name=value", label)
		}
		if _, repeated := opts.Labels[name]; repeated {
			return opts, usageErrorf("--label %q is given twice, and a key has one value for it", name)
		}
		opts.Labels[name] = value
	}
	if opts.NewerThan > 0 && opts.NewerThan <= opts.OlderThan {
		return opts, usageErrorf("no key is both older than %v and newer than %v: swap the two", opts.OlderThan, opts.NewerThan)
	}
	return opts, nil
}

func completeWith(cmd *cobra.Command, flag string, words ...string) {
	// This fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}

package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pgidem/pgidem/internal/schema"
)

// An app is what all commands share: the streams and the global flags.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer

	databaseURL, schema string
	json                bool

	encryptionKeys [][]byte // see addEncryptionFlag
	unencrypted    bool     // see addStoringFlags
}

// run executes one command line, and returns its exit code.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	checked := &checkedWriter{to: stdout}
	a := &app{stdin: stdin, stdout: checked, stderr: stderr}
	root := a.rootCommand()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err = cmp.Or(err, checked.err); err == nil {
		return 0
	}
	if ctx.Err() != nil {
		err = withExit(exitInterrupted, fmt.Errorf("interrupted: %w", err))
	}
	code := exitCode(err)
	a.note("idemctl: %s", explain(err))
	if code == exitUsage {
		a.note("Run `%s --help` for usage and examples.", cmd.CommandPath())
	}
	return code
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "idemctl",
		Short: "Migrate pgidem's tables, and find, settle and prune its keys",
		Long: `Migrate pgidem's tables, and find, settle and prune its keys.

The database is --database-url, or else DATABASE_URL, or else libpq's PGHOST, PGUSER and so on.

` + exitCodesHelp,
		Example: `  idemctl migrate up
  idemctl list --label account=acct_42
  idemctl show order-1001`,
		Version:           version(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: a.checkGlobalFlags,
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return withExit(exitUsage, err) })

	flags := root.PersistentFlags()
	flags.StringVar(&a.databaseURL, "database-url", "", "the Postgres `URL` (default $DATABASE_URL)")
	flags.StringVar(&a.schema, "schema", "", "the `name` of the schema that holds the tables (default: by search_path)")
	flags.BoolVar(&a.json, "json", false, "print JSON")

	root.AddCommand(
		a.listCommand(), a.stuckCommand(), a.showCommand(), a.findCommand(), a.statsCommand(),
		a.resolveCommand(), a.retryCommand(), a.abortCommand(), a.signalCommand(), a.deleteCommand(), a.pruneCommand(), a.importCommand(),
		a.migrateCommand(), a.doctorCommand(),
	)
	root.InitDefaultCompletionCmd()
	refuseStrayWords(root)
	return root
}

func (a *app) checkGlobalFlags(cmd *cobra.Command, _ []string) error {
	// An unset shell variable must not widen a command, or send it to the default tables.
	for _, name := range []string{"database-url", "schema", "namespace", "operation", "revision", "result-file", "value-file", "body-file", "query-file", "source-url", "encryption-keys-file"} {
		if flag := cmd.Flag(name); flag != nil && flag.Changed && strings.TrimSpace(flag.Value.String()) == "" {
			return usageErrorf("--%s is empty: give it a value, or leave the flag out", name)
		}
	}
	return withExit(exitUsage, schema.Check(a.schema))
}

// refuseStrayWords makes a mistyped or missing subcommand a usage error. Cobra would print the
// help and exit 0, and a pipeline would go on as if it had migrated.
func refuseStrayWords(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		refuseStrayWords(sub)
	}
	switch {
	case cmd.HasSubCommands():
		cmd.Args, cmd.RunE, cmd.SuggestionsMinimumDistance = cobra.ArbitraryArgs, needSubcommand, 2
	case cmd.Args == nil:
		cmd.Args = takes(0, 0, "no argument")
	default:
		cmd.ValidArgsFunction = cobra.NoFileCompletions // no argument is a file
	}
}

func needSubcommand(cmd *cobra.Command, args []string) error {
	var names []string
	for _, sub := range cmd.Commands() {
		names = append(names, sub.Name())
	}
	if len(args) == 0 {
		return usageErrorf("name a command: %s", strings.Join(names, ", "))
	}
	if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
		names = similar
	}
	return usageErrorf("there is no command %q: try %s", args[0], strings.Join(names, ", "))
}

func takes(least, most int, what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return usageErrorf("%s takes %s, and got %d", cmd.Name(), what, len(args))
		}
		return nil
	}
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/pgidem/pgidem/migrations"
)

func (a *app) migrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Create, upgrade or drop pgidem's tables",
		Example: `  idemctl migrate up
  idemctl migrate status`,
	}
	cmd.AddCommand(a.upCommand(), a.downCommand(), a.statusCommand(), a.forceCommand(), a.repairCommand(), a.sqlCommand())
	return cmd
}

// migrating makes cmd call change, and then print the database's state.
func (a *app) migrating(cmd *cobra.Command, change func(ctx context.Context, args []string, opts migrations.Options) error) *cobra.Command {
	lockTimeout := time.Minute
	cmd.Flags().Var(durationVar(&lockTimeout), "lock-timeout", "how long to wait for another migrator, or for a table that is in use")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if lockTimeout == 0 {
			return usageErrorf("--lock-timeout must be more than 0")
		}
		if _, err := parseURL(a.url()); err != nil {
			return err
		}
		if err := change(cmd.Context(), args, migrations.Options{Schema: a.schema, LockTimeout: lockTimeout}); err != nil {
			return err
		}
		_, err := a.printMigrationState(cmd.Context())
		return err
	}
	return cmd
}

func (a *app) upCommand() *cobra.Command {
	return a.migrating(&cobra.Command{
		Use:   "up",
		Short: "Apply the migrations that the database lacks",
		Long: `Apply the migrations that the database lacks, in one transaction, and create --schema if it is
missing. Any number of these may run at once. On a newer schema it does nothing.`,
		Example: `  idemctl migrate up
  idemctl migrate up --schema idem --lock-timeout 10s`,
	}, func(ctx context.Context, _ []string, opts migrations.Options) error {
		return migrations.Up(ctx, a.url(), opts)
	})
}

func (a *app) downCommand() *cobra.Command {
	var yes bool
	cmd := a.migrating(&cobra.Command{
		Use:     "down",
		Short:   "Drop the tables, with every key and audit record",
		Example: `  idemctl migrate down`,
	}, func(ctx context.Context, _ []string, opts migrations.Options) error {
		if !yes {
			if err := a.confirmDrop(ctx); err != nil {
				return err
			}
		}
		return migrations.Down(ctx, a.url(), opts)
	})
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

func (a *app) confirmDrop(ctx context.Context) error {
	cfg, err := parseURL(a.url())
	if err != nil {
		return err
	}
	place := fmt.Sprintf("database %q at %s", cfg.ConnConfig.Database, cfg.ConnConfig.Host)
	if a.schema != "" {
		place = fmt.Sprintf("schema %q of %s", a.schema, place)
	}
	return a.confirm(ctx, "Drop every key and audit record in "+place+"? Retries will then run their work again.")
}

func (a *app) forceCommand() *cobra.Command {
	return a.migrating(&cobra.Command{
		Use:   "force VERSION",
		Short: "Record a version, and clear the dirty mark",
		Long: `Record that the database is at VERSION, 0 for none, and is not dirty. It runs no migration.
Use it after another tool has applied the files, or has stopped in one.`,
		Example: `  idemctl migrate force 1`,
		Args:    takes(1, 1, "one version"),
	}, func(ctx context.Context, args []string, opts migrations.Options) error {
		version, err := strconv.Atoi(args[0])
		if err != nil {
			return usageErrorf("the version is %q, and must be a number", args[0])
		}
		return migrations.Force(ctx, a.url(), version, opts)
	})
}

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "status",
		Short:   "Print the version, and exit with 3 if migrations are pending",
		Example: `  idemctl migrate status`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if _, err := parseURL(a.url()); err != nil {
				return err
			}
			state, err := a.printMigrationState(cmd.Context())
			if err == nil && state.Pending() {
				err = withExit(exitAttention, errors.New("migrations are pending: run `idemctl migrate up`"))
			}
			return err
		},
	}
}

func (a *app) printMigrationState(ctx context.Context) (migrations.State, error) {
	state, err := migrations.Status(ctx, a.url(), migrations.Options{Schema: a.schema})
	if err != nil {
		return state, err
	}
	return state, a.print(struct {
		Version int  `json:"version"`
		Latest  int  `json:"latest"`
		Dirty   bool `json:"dirty"`
		Pending bool `json:"pending"`
	}{state.Version, state.Latest, state.Dirty, state.Pending()}, func(w io.Writer) {
		line(w, "The database is at %s.", formatMigrationState(state))
	})
}

func formatMigrationState(s migrations.State) string {
	switch {
	case s.Dirty:
		return fmt.Sprintf("version %d, which is dirty", s.Version)
	case s.Version < s.Latest:
		return fmt.Sprintf("version %d, and the latest is %d", s.Version, s.Latest)
	case s.Version > s.Latest:
		return fmt.Sprintf("version %d, which is newer than this idemctl's %d", s.Version, s.Latest)
	default:
		return fmt.Sprintf("version %d, which is the latest", s.Version)
	}
}

func (a *app) sqlCommand() *cobra.Command {
	var goose bool
	var from int
	cmd := &cobra.Command{
		Use:   "sql",
		Short: "Print the migrations, for goose, Atlas, Flyway or psql",
		Long: `Print the migrations as one script, for another tool to apply. It needs no database.
The script skips what a database has already, so it can run again.`,
		Example: `  idemctl migrate sql > V7__pgidem.sql
  idemctl migrate sql --goose --schema idem > 00007_pgidem.sql
  idemctl migrate sql --from 1 > V12__pgidem_upgrade.sql`,
		RunE: func(*cobra.Command, []string) error {
			script, err := migrations.UpgradeSQL(from, migrations.Options{Schema: a.schema})
			if err != nil {
				return err
			}
			if goose {
				script = "-- +goose Up\n-- +goose StatementBegin\n" + script + "-- +goose StatementEnd\n"
			}
			return a.print(map[string]string{"sql": script}, func(w io.Writer) { fmt.Fprint(w, script) })
		},
	}
	cmd.Flags().BoolVar(&goose, "goose", false, "add the annotations that goose needs")
	cmd.Flags().IntVar(&from, "from", 0, "print only the upgrade from this `version`")
	return cmd
}

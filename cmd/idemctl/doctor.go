package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/migrations"
)

func (a *app) doctorCommand() *cobra.Command {
	var strict bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the database, and give the fix for each finding",
		Long: `Check the connection, the server's version, that it accepts writes and keeps them, the schema, the
role's privileges, the prune backlog, half-done keys, and operations that no instance picks up.
Exit with 3 if a check fails.`,
		Example: `  idemctl doctor
  idemctl doctor --strict --json`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withClient(cmd.Context(), func(client *idem.Client) error {
				findings := client.Diagnose(cmd.Context())
				if i := slices.IndexFunc(findings, schemaIsThere); i >= 0 {
					findings = slices.Insert(findings, i+1, a.diagnoseMigrations(cmd.Context()))
				}
				if err := a.print(findings, func(w io.Writer) { writeFindings(w, findings) }); err != nil {
					return err
				}
				return verdict(findings, strict)
			})
		},
	}
	cmd.Flags().BoolVar(&strict, "strict", false, "exit with 3 for a warning too")
	return cmd
}

func schemaIsThere(f idem.Finding) bool { return f.Check == "schema" && f.Severity == idem.SeverityOK }

// diagnoseMigrations is here because package idem does not import the migrator.
func (a *app) diagnoseMigrations(ctx context.Context) idem.Finding {
	state, err := migrations.Status(ctx, a.url(), migrations.Options{Schema: a.schema})
	f := idem.Finding{Check: "migrations", Severity: idem.SeverityWarning, Detail: formatMigrationState(state)}
	switch {
	case err != nil:
		f.Detail, f.Fix = "the version cannot be read: "+err.Error(), "grant SELECT on idem_schema_migrations"
	case state.Version == 0 && !state.Dirty:
		f.Detail = "the tables exist, but no version is recorded"
		f.Fix = fmt.Sprintf("if another tool applied all the files, run `idemctl migrate force %d`", state.Latest)
	case state.Pending():
		f.Severity, f.Fix = idem.SeverityFailure, "run `idemctl migrate up`, and do as it says"
	default:
		f.Severity = idem.SeverityOK
	}
	return f
}

func writeFindings(w io.Writer, findings []idem.Finding) {
	rows := [][]string{{"CHECK", "RESULT", "DETAIL"}}
	for _, f := range findings {
		rows = append(rows, []string{f.Check, string(f.Severity), oneLine(f.Detail)})
		if f.Fix != "" {
			rows = append(rows, []string{" ", "fix", f.Fix})
		}
	}
	table(w, rows)
}

func verdict(findings []idem.Finding, strict bool) error {
	var failed []string
	for _, f := range findings {
		if f.Severity == idem.SeverityFailure || (strict && f.Severity == idem.SeverityWarning) {
			failed = append(failed, f.Check)
		}
	}
	if len(failed) == 0 {
		return nil
	}
	return withExit(exitAttention, fmt.Errorf("did not pass: %s", strings.Join(failed, ", ")))
}

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/spf13/cobra"

	"github.com/pgidem/pgidem/idem"
)

type importFlags struct {
	query, queryFile, sourceURL string
	opts                        idem.ImportOptions
}

// importReport is the JSON of import.
type importReport struct {
	idem.ImportReport
	DryRun   bool `json:"dry_run"`
	Complete bool `json:"complete"`
}

func (a *app) importCommand() *cobra.Command {
	var f importFlags
	cmd := &cobra.Command{
		Use:   "import",
		Short: "Take finished keys from a table of your own",
		Long: `Store the rows of a query as finished keys, so that a retry across the cut-over replays.
It changes no key that is in use, so it is safe to repeat. Name the query's columns:

  key, scope                  required, as the application will send them
  operation, labels           labels is a JSON object
  finished_at                 when the retention begins, with a time zone (default: now)
  input                       JSON that a retry's input must equal; required without --any-input
  result                      the JSON of what the function returns; webhooks need none
  error_code, error_message   a FinalError, in place of a result
  status, headers, body       the response, for --namespace http; headers is a JSON object

It stops at the first bad row, and names it.`,
		Example: `  idemctl import --query "SELECT id AS key, account AS scope, request AS input, receipt AS result FROM payments WHERE paid"
  idemctl import --namespace http --any-input --query-file responses.sql --dry-run`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			query, err := f.sql()
			if err != nil {
				return err
			}
			f.opts.Namespace = parseNamespace(f.opts.Namespace)
			return a.withClient(cmd.Context(), func(client *idem.Client) error {
				if err := a.checkMayStore(cmd.Context(), client, f.opts.Namespace); err != nil {
					return err
				}
				return withRows(cmd.Context(), cmp.Or(f.sourceURL, a.url()), query, func(rows pgx.Rows) error {
					return a.importRows(cmd.Context(), client, rows, f.opts)
				})
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.query, "query", "", "the `SQL` that selects the finished keys")
	flags.StringVar(&f.queryFile, "query-file", "", "read --query from this `file`")
	flags.StringVar(&f.sourceURL, "source-url", "", "the Postgres `URL` to run the query on (default: pgidem's database)")
	flags.StringVar(&f.opts.Namespace, "namespace", "do", "the entry `point` of retries: do, http, webhook or operation/NAME")
	flags.Var(durationVar(&f.opts.Retention), "retention", "how long each key lasts after finished_at (default 24h; required for webhooks)")
	flags.BoolVar(&f.opts.AnyInput, "any-input", false, "let a key without an input replay to any request, as every http key does")
	flags.BoolVar(&f.opts.ExactKeys, "exact-keys", false, "accept keys and scopes with quotes or spaces around them, as the application sends them")
	flags.BoolVar(&f.opts.DryRun, "dry-run", false, "check every row, and store none")
	a.addStoringFlags(cmd)
	return cmd
}

func (f *importFlags) sql() (string, error) {
	content, err := flagOrFile("query", f.query, f.queryFile)
	if err != nil {
		return "", err
	}
	text, err := decodeText("the query", content)
	query := strings.TrimSpace(string(text))
	if err == nil && query == "" {
		err = errors.New("--query is missing: give a SELECT of the finished keys")
	}
	return query, withExit(exitUsage, err)
}

// withRows streams a query's rows, with every column as text. The query cannot write.
func withRows(ctx context.Context, url, query string, use func(pgx.Rows) error) error {
	cfg, err := parseURL(url)
	if err != nil {
		return err
	}
	conn, err := pgx.ConnectConfig(ctx, cfg.ConnConfig)
	if err != nil {
		return fmt.Errorf("cannot connect to run the query: %w", err)
	}
	defer conn.Close(ctx) // which also spares reading the rows after a bad one
	if _, err := conn.Exec(ctx, "BEGIN READ ONLY; SET LOCAL client_encoding = UTF8; SET LOCAL datestyle = ISO; SET LOCAL bytea_output = hex"); err != nil {
		return err
	}
	rows, err := conn.Query(ctx, query, pgx.QueryExecModeDescribeExec, pgx.QueryResultFormats{pgx.TextFormatCode})
	if err != nil {
		return fmt.Errorf("the query failed: %w", err)
	}
	return use(rows)
}

func (a *app) importRows(ctx context.Context, client *idem.Client, rows pgx.Rows, opts idem.ImportOptions) error {
	keys, err := readImportedKeys(rows, opts.Namespace)
	if err != nil {
		return err
	}
	progress := a.newProgressLine("read")
	opts.Progress = func(report idem.ImportReport) { progress.update(report.Rows) }
	report, err := client.Import(ctx, keys, opts)
	progress.erase()
	if err != nil && report.Rows == 0 {
		return rejectedRow(err)
	}
	return cmp.Or(rejectedRow(err), a.print(importReport{report, opts.DryRun, err == nil}, func(w io.Writer) {
		writeImportReport(w, report, opts.DryRun)
		if err != nil {
			line(w, "Stopped early. Mend the cause, and run it again.")
		}
	}))
}

// rejectedRow makes a bad row a usage error. A query that broke off stays a plain failure.
func rejectedRow(err error) error {
	if errors.Is(err, errQueryFailed) {
		return err
	}
	return rejected(exitUsage, err)
}

func writeImportReport(w io.Writer, report idem.ImportReport, dryRun bool) {
	if dryRun {
		line(w, "Would import %s, or fewer if some exist. Nothing was changed.", countOfKeys(report.Rows-report.Expired))
	} else {
		line(w, "Imported %s.", countOfKeys(report.Imported))
	}
	if report.Existing > 0 {
		line(w, "Left out %s: stored already.", countOfKeys(report.Existing))
	}
	if report.Expired > 0 {
		line(w, "Left out %s: finished longer ago than --retention.", countOfKeys(report.Expired))
	}
}

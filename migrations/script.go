package migrations

import (
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/pgidem/pgidem/internal/schema"
)

const recordVersion = `
-- Lets idemctl tell the version.
CREATE TABLE IF NOT EXISTS idem_schema_migrations (version bigint NOT NULL PRIMARY KEY, dirty boolean NOT NULL);
DELETE FROM idem_schema_migrations;
INSERT INTO idem_schema_migrations (version, dirty) VALUES (%d, false);
`

// SQL returns what [Up] would do to an empty database as one script, for goose, Atlas, Flyway or
// psql. The script changes no setting, and leaves the transaction to the tool that runs it.
func SQL(opts Options) (string, error) {
	if err := schema.Check(opts.Schema); err != nil {
		return "", fmt.Errorf("pgidem: %w", err)
	}
	var script strings.Builder
	if opts.Schema != "" {
		script.WriteString(createSchema(opts.Schema) + "\n\n")
	}
	for i, name := range upFiles() {
		file, err := FS.ReadFile(name)
		if err != nil {
			return "", err
		}
		script.WriteString(schema.Qualify(opts.Schema, fmt.Sprintf("-- pgidem: %s\n\n%s"+recordVersion, name, file, i+1)))
	}
	return script.String(), nil
}

// createSchema is not sqlc's, since a name cannot be a parameter.
func createSchema(name string) string {
	return "CREATE SCHEMA IF NOT EXISTS " + pgx.Identifier{name}.Sanitize() + ";"
}

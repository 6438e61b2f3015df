// Package dburl reads a connection string without ever repeating its password.
package dburl

import (
	"cmp"
	"errors"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

const connectTimeout = 5 * time.Second

// errMalformed stands in for pgx's error, which quotes the string: where that is malformed,
// nobody can tell which part of it is the password.
var errMalformed = errors.New("the database URL is malformed, or has a bad setting: " +
	"write it as postgres://user:password@host:5432/database?sslmode=require, with special characters percent-encoded")

// Parse reads a URL or libpq's keyword=value form. An empty one means libpq's environment variables.
func Parse(url string) (*pgxpool.Config, error) {
	cfg, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, errMalformed
	}
	cfg.ConnConfig.ConnectTimeout = cmp.Or(cfg.ConnConfig.ConnectTimeout, connectTimeout)
	return cfg, nil
}

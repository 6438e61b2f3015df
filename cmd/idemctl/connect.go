package main

import (
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/internal/dburl"
)

// url is empty if libpq's variables are to be used.
func (a *app) url() string {
	return strings.TrimSpace(cmp.Or(a.databaseURL, os.Getenv("DATABASE_URL")))
}

func parseURL(url string) (*pgxpool.Config, error) {
	cfg, err := dburl.Parse(url)
	return cfg, withExit(exitUsage, err)
}

// withClient calls use with a client, and closes it.
func (a *app) withClient(ctx context.Context, use func(*idem.Client) error) error {
	cfg, err := parseURL(a.url())
	if err != nil {
		return err
	}
	conn := cfg.ConnConfig
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "idemctl")
	if conn.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement {
		conn.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe // leaves nothing on a pooler's connection
	}
	pool, err := pgxpool.NewWithConfig(ctx, cfg)
	if err != nil {
		return err
	}
	defer pool.Close()
	client, err := idem.New(pool, idem.Config{Schema: a.schema, EncryptionKeys: a.encryptionKeys, PruneEvery: -1})
	if err != nil {
		return err
	}
	defer client.Close(ctx) // it has run no work, so it has nothing to save
	return use(client)
}

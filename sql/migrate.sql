-- The version table has golang-migrate's own shape, so that its CLI can take turns with idemctl.

-- name: CreateVersionTable :exec
CREATE TABLE IF NOT EXISTS idem_schema_migrations (version bigint NOT NULL PRIMARY KEY, dirty boolean NOT NULL);

-- name: EnterSchema :one
-- Sets up the transaction, and returns the names that golang-migrate derives its lock from.
-- Tables that are further down the search_path count: new ones in front would hide their keys.
WITH chosen AS MATERIALIZED (
    SELECT coalesce(nullif(sqlc.arg(schema)::text, ''), (
        SELECT n.nspname::text
        FROM pg_catalog.pg_class c
        JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
        WHERE c.oid = to_regclass('idem_keys')
    ), current_schema(), '')::text AS schema
)
SELECT
    current_database()::text AS database,
    chosen.schema,
    set_config('search_path', quote_ident(chosen.schema), true) AS search_path,
    set_config('lock_timeout', sqlc.arg(lock_timeout_ms)::text, true) AS lock_timeout
FROM chosen;

-- name: LockMigrations :exec
-- Held to the end of the transaction: a session's lock would leak behind PgBouncer.
SELECT pg_advisory_xact_lock(sqlc.arg(id)::text::bigint);

-- name: FindVersionTable :one
-- Reads the catalog itself, whose caches may predate the wait for the lock.
SELECT
    EXISTS (SELECT 1 FROM pg_catalog.pg_namespace WHERE nspname = sqlc.arg(schema)::text) AS has_schema,
    EXISTS (
        SELECT 1 FROM pg_catalog.pg_tables WHERE schemaname = sqlc.arg(schema)::text AND tablename = 'idem_schema_migrations'
    ) AS has_table,
    ARRAY(SELECT viewname::text FROM pg_catalog.pg_views WHERE schemaname = sqlc.arg(schema)::text)::text[] AS views;

-- name: ReadVersion :one
SELECT version, dirty FROM idem_schema_migrations;

-- name: ClearVersion :exec
DELETE FROM idem_schema_migrations;

-- name: WriteVersion :exec
INSERT INTO idem_schema_migrations (version, dirty) VALUES (sqlc.arg(version), sqlc.arg(dirty));

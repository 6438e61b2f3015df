-- name: CheckAccess :one
-- Fails if a table is missing. The privileges are those that an application needs.
SELECT
    coalesce((
        SELECT string_agg(need.privilege || ' on ' || need.relation::text, ', ')
        FROM (
            SELECT 'idem_keys'::regclass AS relation, unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) AS privilege
            UNION ALL
            SELECT 'idem_leases'::regclass, unnest(ARRAY['SELECT', 'INSERT', 'UPDATE'])
            UNION ALL
            SELECT 'idem_steps'::regclass, unnest(ARRAY['SELECT', 'INSERT', 'UPDATE'])
            UNION ALL
            SELECT 'idem_operations'::regclass, unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE'])
            UNION ALL
            SELECT 'idem_states'::regclass, 'SELECT'
        ) AS need
        WHERE NOT has_table_privilege(need.relation::oid, need.privilege)
    ), '')::text AS missing_privileges;

-- name: HasCitus :one
-- The test that PinSettings makes.
SELECT (current_setting('citus.version', true) IS NOT NULL)::boolean;

-- name: IsReadOnly :one
SELECT current_setting('transaction_read_only')::boolean;

-- name: FindKeyTable :one
-- The schema in which search_path finds the keys, if any, and whether another schema has such a table.
SELECT
    coalesce(min(c.relnamespace::regnamespace::text) FILTER (WHERE pg_table_is_visible(c.oid)), '')::text AS schema,
    coalesce(bool_or(NOT pg_table_is_visible(c.oid)), false)::boolean AS others
FROM pg_catalog.pg_class c
WHERE c.relname = 'idem_keys' AND c.relkind IN ('r', 'p');

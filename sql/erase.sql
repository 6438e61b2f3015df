-- What is left of a key after its row has gone, besides what goes with that: audit records and renewals.

-- name: MayPurgeAudit :one
SELECT has_table_privilege('idem_audit'::regclass::oid, 'DELETE')::boolean;

-- name: ListAuditedKeys :many
-- A page of the keys that have records to purge, in the order of the primary key.
SELECT key, scope
FROM idem_audit
WHERE (key, scope) > (sqlc.arg(after_key)::text, sqlc.arg(after_scope)::text)
    AND at < sqlc.arg(before)::timestamptz
    AND starts_with(scope, sqlc.arg(scope_prefix)::text)
    AND (sqlc.arg(scopes)::text[] IS NULL OR substr(scope, strpos(scope, ':') + 1) = ANY(sqlc.arg(scopes)::text[]))
GROUP BY key, scope
ORDER BY key, scope
LIMIT sqlc.arg(max_keys)::bigint;

-- name: CountAudit :one
SELECT count(*) FROM idem_audit
WHERE key = sqlc.arg(key)::text AND scope = sqlc.arg(scope)::text AND at < sqlc.arg(before)::timestamptz;

-- name: PurgeAudit :execrows
DELETE FROM idem_audit
WHERE key = sqlc.arg(key)::text AND scope = sqlc.arg(scope)::text AND at < sqlc.arg(before)::timestamptz;

-- name: RecordPurge :exec
INSERT INTO idem_audit (at, key, scope, action, step, previous_state, actor, reason)
VALUES (
    statement_timestamp(), sqlc.arg(key)::text, sqlc.arg(scope)::text, sqlc.arg(action)::text, '', '',
    sqlc.arg(actor)::text, sqlc.arg(reason)::text
);

-- name: PurgeLeases :exec
-- A renewal names no scope, so this spares those of a key that another scope has.
DELETE FROM idem_leases l
WHERE l.key = sqlc.arg(key)::text
    AND NOT EXISTS (SELECT 1 FROM idem_keys k WHERE k.key = l.key AND k.token = l.token);

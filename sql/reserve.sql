-- name: ReserveKey :exec
-- Binds a key to its input before any attempt. The first attempt sets retry_until.
INSERT INTO idem_keys (
    token, key, scope, fingerprint, operation, labels, at_most_once, retention_ms,
    status, attempts, owner, created_at, claimed_at, updated_at, lease_until, retry_until, expires_at
)
VALUES (
    sqlc.arg(token)::bigint, sqlc.arg(key)::text, sqlc.arg(scope)::text, sqlc.arg(fingerprint)::bytea,
    sqlc.arg(operation)::text, nullif(sqlc.arg(labels)::text, '')::jsonb, sqlc.arg(at_most_once)::boolean,
    sqlc.arg(retention_ms)::bigint,
    'open', 0, sqlc.arg(owner)::text, now(), now(), now(), now(), now(),
    now() + sqlc.arg(valid_ms)::bigint * interval '1 ms'
)
ON CONFLICT (key, scope) DO NOTHING;

-- name: RevokeKey :exec
-- The row stays, so that a repeated reservation cannot bring the key back.
UPDATE idem_keys
SET token = sqlc.arg(token)::bigint,
    status = 'revoked',
    updated_at = statement_timestamp(),
    expires_at = greatest(expires_at, statement_timestamp() + sqlc.arg(retention_ms)::bigint * interval '1 ms')
WHERE key = sqlc.arg(key)::text AND scope = sqlc.arg(scope)::text
    AND token = sqlc.arg(seen_token)::bigint AND status = 'open' AND format = 1 AND steps_started IS NULL;

-- name: BarKey :exec
-- Stands in the way of a claim that has been given up and may still arrive. The row is expired, so
-- the next caller replaces it, and prune passes it over until retry_until.
INSERT INTO idem_keys (
    token, key, scope, fingerprint, operation, at_most_once, retention_ms,
    status, attempts, owner, created_at, claimed_at, updated_at, lease_until, retry_until, expires_at
)
VALUES (
    sqlc.arg(token)::bigint, sqlc.arg(key)::text, sqlc.arg(scope)::text, sqlc.arg(fingerprint)::bytea,
    sqlc.arg(operation)::text, false, sqlc.arg(retention_ms)::bigint,
    'open', 0, sqlc.arg(owner)::text, now(), now(), now(), now(),
    now() + sqlc.arg(retention_ms)::bigint * interval '1 ms', now()
)
ON CONFLICT (key, scope) DO NOTHING;

-- A renewal reads the key's row to see that the token still holds, and neither writes nor locks it.

-- name: RenewLeases :many
-- Returns the tokens that still hold their keys.
WITH holder AS (
    SELECT
        unnest(sqlc.arg(tokens)::bigint[]) AS token,
        unnest(sqlc.arg(keys)::text[]) AS key,
        unnest(sqlc.arg(scopes)::text[]) AS scope
)
INSERT INTO idem_leases (key, token, lease_until)
SELECT DISTINCT holder.key, holder.token, statement_timestamp() + sqlc.arg(lease_ms)::bigint * interval '1 ms'
FROM holder
CROSS JOIN LATERAL (
    SELECT k.token FROM idem_keys k WHERE k.key = holder.key AND k.scope = holder.scope LIMIT 1
) AS found
WHERE found.token = holder.token
ON CONFLICT (key, token) DO UPDATE SET lease_until = excluded.lease_until
RETURNING token;

-- name: RenewLease :execrows
INSERT INTO idem_leases (key, token, lease_until)
SELECT k.key, k.token, statement_timestamp() + sqlc.arg(lease_ms)::bigint * interval '1 ms'
FROM idem_keys k
WHERE k.key = sqlc.arg(key)::text AND k.scope = sqlc.arg(scope)::text AND k.token = sqlc.arg(token)::bigint
ON CONFLICT (key, token) DO UPDATE SET lease_until = excluded.lease_until;

-- A holder writes only where its token still matches and the attempt has not ended. That is the fence.
-- A release is a save with another status and no result.

-- name: SaveKeys :many
-- Returns the tokens that it saved. Joining on ctid leaves the planner one way to reach the rows;
-- joining on the key lets it walk the whole index. An array of one element is the value for every key.
WITH save AS (
    SELECT
        s.token, s.key, s.result,
        coalesce(s.scope, (sqlc.arg(scopes)::text[])[1]) AS scope,
        coalesce(s.status, (sqlc.arg(statuses)::text[])[1]) AS status,
        coalesce(s.error, (sqlc.arg(errors)::text[])[1]) AS error,
        coalesce(s.retention_ms, (sqlc.arg(retention_ms)::bigint[])[1]) AS retention_ms
    FROM (
        SELECT
            unnest(sqlc.arg(tokens)::bigint[]) AS token,
            unnest(sqlc.arg(keys)::text[]) AS key,
            unnest(sqlc.arg(scopes)::text[]) AS scope,
            unnest(sqlc.arg(statuses)::text[]) AS status,
            unnest(sqlc.arg(results)::bytea[]) AS result,
            unnest(sqlc.arg(errors)::text[]) AS error,
            unnest(sqlc.arg(retention_ms)::bigint[]) AS retention_ms
    ) AS s
)
UPDATE idem_keys k
SET status = save.status,
    result = nullif(save.result, ''),
    last_error = coalesce(nullif(save.error, ''), k.last_error),
    updated_at = statement_timestamp(),
    expires_at = statement_timestamp() + save.retention_ms * interval '1 ms'
FROM save
WHERE k.ctid = (SELECT f.ctid FROM idem_keys f WHERE f.key = save.key AND f.scope = save.scope)
    AND k.token = save.token AND k.status = 'running'
RETURNING k.token;

-- name: SaveKey :execrows
UPDATE idem_keys
SET status = sqlc.arg(status)::text,
    result = nullif(sqlc.arg(result)::bytea, ''),
    last_error = coalesce(nullif(sqlc.arg(error)::text, ''), last_error),
    updated_at = statement_timestamp(),
    expires_at = statement_timestamp() + sqlc.arg(retention_ms)::bigint * interval '1 ms'
WHERE key = sqlc.arg(key)::text AND scope = sqlc.arg(scope)::text
    AND token = sqlc.arg(token)::bigint AND status = 'running';

-- name: SaveOwnKey :execrows
-- Saves a key that this same transaction claimed. An upsert finds the row without a plan to pin
-- and without the predicate lock that an UPDATE takes at SERIALIZABLE. It never inserts: the
-- savepoint that is released just before it exists only while the claim does.
INSERT INTO idem_keys AS k (
    token, key, scope, fingerprint, operation, at_most_once, retention_ms, result,
    status, attempts, owner, created_at, claimed_at, updated_at, lease_until, retry_until, expires_at
)
VALUES (
    sqlc.arg(token)::bigint, sqlc.arg(key)::text, sqlc.arg(scope)::text, '', '', false, 0, sqlc.arg(result)::bytea,
    'done', 0, '', now(), now(), statement_timestamp(), now(), now(),
    statement_timestamp() + sqlc.arg(retention_ms)::bigint * interval '1 ms'
)
ON CONFLICT (key, scope) DO UPDATE
SET status = excluded.status,
    result = excluded.result,
    at_most_once = excluded.at_most_once,
    updated_at = excluded.updated_at,
    expires_at = excluded.expires_at
WHERE k.token = excluded.token AND k.status = 'running';

-- name: IdentifyDatabase :one
-- A server's start tells it from its replicas and clones, which share its system identifier.
SELECT current_database()::text AS name, (extract(epoch FROM pg_postmaster_start_time()) * 1000000)::bigint AS server_start;

-- name: IsStillLent :one
-- The transaction that was lent to the work began by setting pgidem.lent, which ends with it.
SELECT (current_setting('pgidem.lent', true) IS NOT DISTINCT FROM 'on')::boolean;

-- name: LockKeyIfStillLent :one
-- IsStillLent and LockKey in one round trip. From here on a holder that stalls loses the lock within idle_ms.
SELECT (current_setting('pgidem.lent', true) IS NOT DISTINCT FROM 'on')::boolean
FROM (
    SELECT
        idem_set_local('idle_in_transaction_session_timeout', sqlc.arg(idle_ms)::text),
        pg_advisory_xact_lock(idem_lock_id(sqlc.arg(key)::text, sqlc.arg(scope)::text))
    OFFSET 0 -- keeps the subquery whole
) AS locked;

-- name: SaveKeyIfStillLent :one
-- LockKeyIfStillLent and SaveKey in one round trip, for a driver that has no pipeline. An upsert
-- needs no pinned plan. Unless it returns true the key was not held, and the transaction must be
-- rolled back, since it may have inserted a row.
INSERT INTO idem_keys AS k (
    token, key, scope, fingerprint, operation, at_most_once, retention_ms, result,
    status, attempts, owner, created_at, claimed_at, updated_at, lease_until, retry_until, expires_at
)
SELECT
    sqlc.arg(token)::bigint, sqlc.arg(key)::text, sqlc.arg(scope)::text, '', '', false, 0, nullif(sqlc.arg(result)::bytea, ''),
    'done', 0, '', now(), now(), statement_timestamp(), now(), now(),
    statement_timestamp() + sqlc.arg(retention_ms)::bigint * interval '1 ms'
FROM (
    SELECT
        idem_set_local('idle_in_transaction_session_timeout', sqlc.arg(idle_ms)::text),
        pg_advisory_xact_lock(idem_lock_id(sqlc.arg(key)::text, sqlc.arg(scope)::text))
    OFFSET 0 -- keeps the subquery whole
) AS locked
WHERE current_setting('pgidem.lent', true) = 'on'
ON CONFLICT (key, scope) DO UPDATE
SET status = excluded.status,
    result = excluded.result,
    updated_at = excluded.updated_at,
    expires_at = excluded.expires_at
WHERE k.token = excluded.token AND k.status = 'running'
RETURNING (k.attempts > 0)::boolean;

-- name: LimitIdlingUnlessLimited :exec
SELECT idem_set_local('idle_in_transaction_session_timeout', sqlc.arg(idle_ms)::text)
WHERE current_setting('idle_in_transaction_session_timeout') = '0';

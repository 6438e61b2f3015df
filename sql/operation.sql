-- An operation's row is written in the transaction that writes its key, and only if that left the
-- key with the holder's token and the expected status. So a write that arrives late changes nothing.

-- name: InsertOperation :exec
INSERT INTO idem_operations (key, scope, name, input, excused_attempts, due_at)
SELECT k.key, k.scope, k.operation, sqlc.arg(input)::bytea, 0, k.lease_until
FROM idem_keys k
WHERE k.key = sqlc.arg(key)::text AND k.scope = sqlc.arg(scope)::text AND k.token = sqlc.arg(token)::bigint AND k.status = 'running'
ON CONFLICT (key, scope) DO NOTHING;

-- name: MakeRecoverable :exec
-- Turns a reserved key into an operation's, as its first attempt begins. It can then no longer be revoked.
UPDATE idem_keys
SET format = 2, operation = sqlc.arg(operation)::text
WHERE key = sqlc.arg(key)::text AND scope = sqlc.arg(scope)::text AND token = sqlc.arg(token)::bigint AND status = 'running';

-- name: ScheduleOperation :exec
-- Adds in UTC, since Citus refuses a sum here that could depend on the session's time zone.
UPDATE idem_operations o
SET due_at = CASE WHEN k.status <> 'in_doubt' THEN
        (k.updated_at AT TIME ZONE 'UTC' + sqlc.arg(delay_ms)::bigint * interval '1 ms') AT TIME ZONE 'UTC'
    END,
    excused_attempts = sqlc.arg(excused_attempts)::int
FROM idem_keys k
WHERE o.key = sqlc.arg(key)::text AND o.scope = sqlc.arg(scope)::text AND k.key = o.key AND k.scope = o.scope
    AND k.token = sqlc.arg(token)::bigint AND k.status = sqlc.arg(status)::text;

-- name: EndOperation :exec
DELETE FROM idem_operations o
USING idem_keys k
WHERE o.key = sqlc.arg(key)::text AND o.scope = sqlc.arg(scope)::text AND k.key = o.key AND k.scope = o.scope
    AND k.token = sqlc.arg(token)::bigint AND k.status = 'done';

-- name: ReadOperation :one
SELECT
    excused_attempts,
    length(input)::int AS input_bytes,
    (CASE WHEN length(input) <= sqlc.arg(max_bytes)::int THEN input END)::bytea AS input
FROM idem_operations
WHERE key = sqlc.arg(key)::text AND scope = sqlc.arg(scope)::text;

-- name: ListDueOperations :many
-- Reads no key, so it costs the same however many there are. The input's start names its encryption key.
SELECT key, scope, due_at::timestamptz AS due_at, substr(input, 1, 16)::bytea AS input_start
FROM idem_operations
WHERE name = sqlc.arg(name)::text AND due_at >= sqlc.arg(after_time)::timestamptz AND due_at <= now()
    AND (due_at > sqlc.arg(after_time)::timestamptz OR (key, scope) > (sqlc.arg(after_key)::text, sqlc.arg(after_scope)::text))
ORDER BY due_at, key, scope
LIMIT sqlc.arg(max_keys)::bigint;

-- name: ReadDueKey :one
-- Finds nothing if another instance has tried the operation since it was listed.
SELECT k.token, k.state, k.status, k.attempts, k.updated_at, k.fingerprint, k.retention_ms
FROM idem_operations o
JOIN idem_states k ON k.key = o.key AND k.scope = o.scope
WHERE o.key = sqlc.arg(key)::text AND o.scope = sqlc.arg(scope)::text AND o.due_at <= now();

-- name: ParkOperation :execrows
-- Takes an operation that ran out of time off the list, unless an operator has just retried it.
UPDATE idem_operations
SET due_at = NULL
WHERE key = sqlc.arg(key)::text AND scope = sqlc.arg(scope)::text AND due_at = sqlc.arg(seen_due_at)::timestamptz;

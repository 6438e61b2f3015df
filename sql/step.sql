-- A step's write holds its key's row against a takeover while it checks the token. It does not
-- change that row, so parallel steps and a REPEATABLE READ transaction never conflict over it.

-- name: EnterSteps :exec
-- Precedes an attempt's first step, and shuts the first release out of the key.
UPDATE idem_keys
SET status = 'stepping', format = 2, updated_at = statement_timestamp()
WHERE key = sqlc.arg(key)::text AND scope = sqlc.arg(scope)::text AND token = sqlc.arg(token)::bigint AND status = 'running';

-- name: WriteStep :execrows
-- The first start is the one that is kept: it is when the provider may first have been called.
INSERT INTO idem_steps AS s (key, scope, name, kind, position, revision, result, started_at, updated_at, alive_until)
SELECT
    k.key, k.scope, sqlc.arg(name)::text, sqlc.arg(kind)::text, sqlc.arg(position)::int, sqlc.arg(revision)::int,
    sqlc.arg(result)::bytea,
    CASE WHEN sqlc.arg(started)::boolean THEN statement_timestamp() END,
    statement_timestamp(),
    CASE WHEN sqlc.arg(pending)::boolean THEN statement_timestamp() + sqlc.arg(alive_ms)::bigint * interval '1 ms' END
FROM idem_keys k
WHERE k.key = sqlc.arg(key)::text AND k.scope = sqlc.arg(scope)::text
    AND k.token = sqlc.arg(token)::bigint AND k.status = 'stepping'
    AND (NOT sqlc.arg(repeats)::boolean OR k.retry_until > statement_timestamp())
FOR SHARE
ON CONFLICT (key, scope, name) DO UPDATE
SET kind = excluded.kind,
    revision = excluded.revision,
    result = excluded.result,
    started_at = coalesce(s.started_at, excluded.started_at),
    updated_at = excluded.updated_at,
    alive_until = excluded.alive_until
WHERE s.revision <= excluded.revision;

-- name: ReadSteps :many
-- After a takeover this is a statement of its own, so that it sees a step which that waited for.
-- It leaves out the results past max_bytes in all.
SELECT
    name, kind, position, revision, started_at, updated_at, alive_until,
    statement_timestamp()::timestamptz AS read_at,
    coalesce(length(result), 0)::int AS result_bytes,
    (CASE WHEN sum(length(result)) OVER (ORDER BY position, name) <= sqlc.arg(max_bytes)::bigint THEN result END)::bytea AS result
FROM idem_steps
WHERE key = sqlc.arg(key)::text AND scope = sqlc.arg(scope)::text
ORDER BY position, name;

-- name: ReadProgress :one
-- What a holder whose commit went unanswered needs, to tell whether it took effect.
SELECT k.status, (s.result IS NOT NULL)::boolean AS step_finished
FROM idem_keys k
LEFT JOIN idem_steps s ON s.key = k.key AND s.scope = k.scope AND s.name = sqlc.arg(step)::text
WHERE k.key = sqlc.arg(key)::text AND k.scope = sqlc.arg(scope)::text AND k.token = sqlc.arg(token)::bigint;

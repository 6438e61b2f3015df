-- Steps are fenced like saves. Each write merges one name into an object, so a repeat does no harm.

-- name: StartStep :execrows
-- The first start is the one that is kept: it is when the provider may first have been called.
UPDATE idem_keys
SET steps_started = jsonb_build_object(sqlc.arg(name)::text, statement_timestamp()) || coalesce(steps_started, '{}'),
    updated_at = statement_timestamp()
WHERE key = sqlc.arg(key)::text AND scope = sqlc.arg(scope)::text AND token = sqlc.arg(token)::bigint AND status = 'running';

-- name: FinishStep :execrows
UPDATE idem_keys
SET steps_finished = coalesce(steps_finished, '{}') || jsonb_build_object(
        sqlc.arg(name)::text,
        jsonb_build_object('at', statement_timestamp(), 'result', sqlc.arg(result_base64)::text)
    ),
    updated_at = statement_timestamp()
WHERE key = sqlc.arg(key)::text AND scope = sqlc.arg(scope)::text AND token = sqlc.arg(token)::bigint AND status = 'running';

-- name: ReadProgress :one
-- What a holder whose commit went unanswered needs, to tell whether it took effect.
SELECT status, (steps_finished -> sqlc.arg(step)::text IS NOT NULL)::boolean AS step_finished
FROM idem_keys
WHERE key = sqlc.arg(key)::text AND scope = sqlc.arg(scope)::text AND token = sqlc.arg(token)::bigint;

-- ON CONFLICT waits for another transaction's uncommitted row, and an open DoTx holds one for as
-- long as its work takes. So whoever writes a key in a long transaction holds its advisory lock,
-- and a claim that cannot get that lock inserts nothing and asks again later. Only InsertKey
-- waits for it, briefly.

-- name: ClaimKeys :many
-- Inserts the keys that are new and reads those that are not, which writes nothing and locks no
-- row. A claim that is not in the answer met an uncommitted row, perhaps its twin in this very group.
-- An array of one element is the value for every key.
WITH claim AS (
    SELECT
        c.token, c.key, c.fingerprint,
        coalesce(c.scope, (sqlc.arg(scopes)::text[])[1]) AS scope,
        coalesce(c.operation, (sqlc.arg(operations)::text[])[1]) AS operation,
        coalesce(c.operation_named, (sqlc.arg(operation_named)::boolean[])[1]) AS operation_named,
        coalesce(c.labels, (sqlc.arg(labels)::text[])[1]) AS labels,
        coalesce(c.at_most_once, (sqlc.arg(at_most_once)::boolean[])[1]) AS at_most_once,
        coalesce(c.retention_ms, (sqlc.arg(retention_ms)::bigint[])[1]) AS retention_ms
    FROM (
        SELECT
            unnest(sqlc.arg(tokens)::bigint[]) AS token,
            unnest(sqlc.arg(keys)::text[]) AS key,
            unnest(sqlc.arg(scopes)::text[]) AS scope,
            unnest(sqlc.arg(fingerprints)::bytea[]) AS fingerprint,
            unnest(sqlc.arg(operations)::text[]) AS operation,
            unnest(sqlc.arg(operation_named)::boolean[]) AS operation_named,
            unnest(sqlc.arg(labels)::text[]) AS labels,
            unnest(sqlc.arg(at_most_once)::boolean[]) AS at_most_once,
            unnest(sqlc.arg(retention_ms)::bigint[]) AS retention_ms
    ) AS c
), seen AS MATERIALIZED (
    SELECT
        claim.token, claim.key, claim.scope, claim.fingerprint, claim.operation, claim.operation_named,
        claim.labels, claim.at_most_once, claim.retention_ms,
        found.token AS found_token, found.state AS found_state, found.status AS found_status,
        found.attempts AS found_attempts, found.at_most_once AS found_at_most_once,
        found.fingerprint AS found_fingerprint, found.result AS found_result,
        found.updated_at AS found_updated_at, found.resumable AS found_resumable, found.named AS found_named
    FROM claim
    LEFT JOIN LATERAL (
        SELECT
            k.token, k.state, k.status, k.attempts, k.at_most_once, k.fingerprint, k.result, k.updated_at, k.resumable,
            CASE WHEN k.operation_named THEN k.operation ELSE '' END AS named
        FROM idem_states_v3 k
        WHERE k.key = claim.key AND k.scope = claim.scope
        LIMIT 1 -- one index probe a key, whatever the statistics say
    ) AS found ON true
), inserted AS (
    INSERT INTO idem_keys (
        token, key, scope, fingerprint, operation, operation_named, labels, at_most_once, retention_ms, format,
        status, attempts, owner, created_at, claimed_at, updated_at, lease_until, retry_until, expires_at
    )
    SELECT
        s.token, s.key, s.scope, s.fingerprint, s.operation, s.operation_named, nullif(s.labels, '')::jsonb,
        s.at_most_once, s.retention_ms, sqlc.arg(format)::smallint,
        sqlc.arg(status)::text, sqlc.arg(attempts)::int, sqlc.arg(owner)::text,
        statement_timestamp(), statement_timestamp(), statement_timestamp(),
        statement_timestamp() + sqlc.arg(lease_ms)::bigint * interval '1 ms',
        statement_timestamp() + s.retention_ms * interval '1 ms',
        statement_timestamp() + s.retention_ms * interval '1 ms'
    FROM seen s
    WHERE CASE WHEN s.found_token IS NULL THEN
        pg_try_advisory_xact_lock(idem_lock_id(s.key, s.scope))
    END
    ON CONFLICT (key, scope) DO NOTHING
    RETURNING token
)
SELECT
    s.token::bigint AS claim_token,
    s.found_token::bigint AS token,
    s.found_state::text AS state,
    s.found_status::text AS status,
    s.found_attempts::int AS attempts,
    s.found_at_most_once::boolean AS at_most_once,
    s.found_updated_at::timestamptz AS updated_at,
    s.found_resumable::boolean AS resumable,
    s.found_named::text AS named_operation,
    s.found_fingerprint::bytea AS fingerprint,
    -- A large result is read on its own, which bounds a group's reply.
    coalesce(length(s.found_result), 0)::int AS result_bytes,
    (CASE WHEN length(s.found_result) <= sqlc.arg(max_result_bytes)::int THEN s.found_result END)::bytea AS result,
    NULL::bigint[] AS inserted_tokens
FROM seen s
WHERE s.found_token IS NOT NULL
UNION ALL
-- The claims that have won share one row, since each knows what it has inserted.
SELECT 0, 0, '', '', 0, false, statement_timestamp(), false, '', NULL, 0, NULL, array_agg(i.token)
FROM inserted i
HAVING count(*) > 0;

-- name: ClaimKey :one
-- ClaimKeys for one key, without the cost of arrays.
WITH seen AS MATERIALIZED (
    SELECT
        k.token, k.state, k.status, k.attempts, k.at_most_once, k.updated_at, k.resumable,
        (CASE WHEN k.operation_named THEN k.operation ELSE '' END)::text AS named_operation,
        k.fingerprint,
        coalesce(length(k.result), 0)::int AS result_bytes,
        (CASE WHEN length(k.result) <= sqlc.arg(max_result_bytes)::int THEN k.result END)::bytea AS result
    FROM idem_states_v3 k
    WHERE k.key = sqlc.arg(key)::text AND k.scope = sqlc.arg(scope)::text
), inserted AS (
    INSERT INTO idem_keys (
        token, key, scope, fingerprint, operation, operation_named, labels, at_most_once, retention_ms, format,
        status, attempts, owner, created_at, claimed_at, updated_at, lease_until, retry_until, expires_at
    )
    SELECT
        sqlc.arg(token)::bigint, sqlc.arg(key)::text, sqlc.arg(scope)::text, sqlc.arg(fingerprint)::bytea,
        sqlc.arg(operation)::text, sqlc.arg(operation_named)::boolean, nullif(sqlc.arg(labels)::text, '')::jsonb,
        sqlc.arg(at_most_once)::boolean, sqlc.arg(retention_ms)::bigint, sqlc.arg(format)::smallint,
        sqlc.arg(status)::text, sqlc.arg(attempts)::int, sqlc.arg(owner)::text,
        statement_timestamp(), statement_timestamp(), statement_timestamp(),
        statement_timestamp() + sqlc.arg(lease_ms)::bigint * interval '1 ms',
        statement_timestamp() + sqlc.arg(retention_ms)::bigint * interval '1 ms',
        statement_timestamp() + sqlc.arg(retention_ms)::bigint * interval '1 ms'
    WHERE CASE WHEN NOT EXISTS (SELECT FROM seen) THEN
        pg_try_advisory_xact_lock(idem_lock_id(sqlc.arg(key)::text, sqlc.arg(scope)::text))
    END
    ON CONFLICT (key, scope) DO NOTHING
    RETURNING token, at_most_once
)
SELECT * FROM seen
UNION ALL
SELECT i.token, 'running', 'running', 1, i.at_most_once, statement_timestamp(), false, '', NULL, 0, NULL
FROM inserted i;

-- name: InsertKey :execrows
-- Stores a row as it is given: a reservation, a bar, or a claim on Citus. Citus sends VALUES
-- straight to a worker, and takes six times as long over a SELECT. VALUES cannot ask for the key's
-- lock, so there ShareKeyLock goes first.
INSERT INTO idem_keys (
    token, key, scope, fingerprint, operation, operation_named, labels, at_most_once, retention_ms, format,
    status, attempts, owner, created_at, claimed_at, updated_at, lease_until, retry_until, expires_at
)
VALUES (
    sqlc.arg(token)::bigint, sqlc.arg(key)::text, sqlc.arg(scope)::text, sqlc.arg(fingerprint)::bytea,
    sqlc.arg(operation)::text, sqlc.arg(operation_named)::boolean, nullif(sqlc.arg(labels)::text, '')::jsonb,
    sqlc.arg(at_most_once)::boolean, sqlc.arg(retention_ms)::bigint, sqlc.arg(format)::smallint,
    sqlc.arg(status)::text, sqlc.arg(attempts)::int, sqlc.arg(owner)::text, now(), now(), now(),
    now() + sqlc.arg(lease_ms)::bigint * interval '1 ms',
    now() + sqlc.arg(retry_ms)::bigint * interval '1 ms',
    now() + sqlc.arg(expires_ms)::bigint * interval '1 ms'
)
ON CONFLICT (key, scope) DO NOTHING;

-- name: ReadKey :one
SELECT
    token, state, status, attempts, at_most_once, updated_at, resumable,
    (CASE WHEN operation_named THEN operation ELSE '' END)::text AS named_operation,
    fingerprint,
    coalesce(length(result), 0)::int AS result_bytes,
    (CASE WHEN length(result) <= sqlc.arg(max_result_bytes)::int THEN result END)::bytea AS result
FROM idem_states_v3
WHERE key = sqlc.arg(key)::text AND scope = sqlc.arg(scope)::text;

-- name: ReadResult :one
SELECT result
FROM idem_keys
WHERE key = sqlc.arg(key)::text AND scope = sqlc.arg(scope)::text AND token = sqlc.arg(token)::bigint;

-- name: ResumeKey :one
-- Takes over an open or stuck key, if nobody has since it was read. Sent twice, it knows its own
-- token, and leaves the key alone once that attempt has ended.
UPDATE idem_keys
SET token = sqlc.arg(token)::bigint,
    status = 'running',
    attempts = sqlc.arg(attempts)::int,
    at_most_once = at_most_once OR sqlc.arg(at_most_once)::boolean,
    owner = sqlc.arg(owner)::text,
    claimed_at = statement_timestamp(),
    updated_at = statement_timestamp(),
    lease_until = statement_timestamp() + sqlc.arg(lease_ms)::bigint * interval '1 ms',
    retry_until = greatest(retry_until, statement_timestamp() + sqlc.arg(retry_ms)::bigint * interval '1 ms')
WHERE key = sqlc.arg(key)::text AND scope = sqlc.arg(scope)::text
    AND (
        (token = sqlc.arg(seen_token)::bigint AND status = sqlc.arg(seen_status)::text AND updated_at = sqlc.arg(seen_updated_at)::timestamptz)
        OR (token = sqlc.arg(token)::bigint AND status = 'running')
    )
RETURNING updated_at;

-- name: HandBackKey :exec
-- Hands a key back as it was found. A holder whose lease had lapsed can then still save. If the
-- takeover has not arrived yet, the new updated_at makes it miss.
UPDATE idem_keys
SET token = sqlc.arg(seen_token)::bigint,
    status = sqlc.arg(seen_status)::text,
    attempts = sqlc.arg(seen_attempts)::int,
    at_most_once = sqlc.arg(seen_at_most_once)::boolean,
    updated_at = statement_timestamp(),
    lease_until = claimed_at
WHERE key = sqlc.arg(key)::text AND scope = sqlc.arg(scope)::text
    AND (
        (token = sqlc.arg(seen_token)::bigint AND status = sqlc.arg(seen_status)::text AND updated_at = sqlc.arg(seen_updated_at)::timestamptz)
        OR (token = sqlc.arg(token)::bigint AND status = 'running')
    );

-- name: ForgetKey :exec
-- Removes an expired key ahead of its new claim, or hands back a fresh claim. Whoever else has
-- taken the key since has changed its token.
DELETE FROM idem_keys
WHERE key = sqlc.arg(key)::text AND scope = sqlc.arg(scope)::text AND token = sqlc.arg(token)::bigint;

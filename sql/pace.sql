-- name: CountDueSince :one
-- How much prune's backlog has grown. It reads only that much of the index.
SELECT count(*) AS keys, now()::timestamptz AS read_at
FROM idem_keys
WHERE retry_until > sqlc.arg(since)::timestamptz AND retry_until <= now();

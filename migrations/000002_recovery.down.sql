CREATE OR REPLACE VIEW idem_key_states AS
SELECT
    k.token, k.retention_ms, k.created_at, k.claimed_at, k.updated_at, k.lease_until, k.retry_until, k.expires_at,
    k.attempts, k.at_most_once, k.status, k.key, k.scope, k.fingerprint, k.owner, k.operation, k.labels, k.last_error,
    k.steps_started, k.steps_finished, k.result,
    (CASE
        WHEN k.status IN ('done', 'revoked') THEN
            CASE WHEN k.expires_at <= now() THEN 'expired' ELSE k.status END
        WHEN k.status = 'running' AND greatest(k.lease_until, l.lease_until) > now() THEN 'running'
        WHEN k.status IN ('running', 'stuck') THEN
            CASE WHEN k.at_most_once OR k.retry_until <= now() THEN 'in_doubt' ELSE 'stuck' END
        WHEN k.status = 'open' AND k.steps_started IS NULL THEN
            CASE WHEN k.expires_at <= now() THEN 'expired' ELSE 'open' END
        WHEN k.status = 'open' AND k.retry_until > now() THEN 'open'
        ELSE 'in_doubt'
    END)::text AS state
FROM idem_keys k
LEFT JOIN idem_leases l ON l.key = k.key AND l.token = k.token;

DROP VIEW idem_states;
DROP FUNCTION idem_lock_id;
DROP FUNCTION idem_set_workers_lock_timeout;

-- The first release would start an unfinished key again once its steps are gone. So it is left in doubt.
UPDATE idem_keys SET status = 'in_doubt' WHERE format > 1 AND status <> 'done';

DROP TABLE idem_operations;
DROP TABLE idem_steps;
ALTER TABLE idem_keys DROP COLUMN format, DROP COLUMN operation_named;

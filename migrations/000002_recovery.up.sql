-- Instances of the first release keep running during this migration and after it.

-- A lock that waits behind an open transaction stalls everyone who comes after it, renewals too.
-- So this asks briefly, steps aside and asks again, until the session's lock_timeout if it has one.
DO $pgidem$
DECLARE
    patience text := current_setting('lock_timeout');
    deadline timestamptz := clock_timestamp() + nullif(patience::interval, '0');
BEGIN
    PERFORM set_config('lock_timeout', '150ms', true);
    LOOP
        BEGIN
            -- This locks the view's tables too, in the order in which its readers do.
            LOCK TABLE idem_key_states IN ACCESS EXCLUSIVE MODE;
            EXIT;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            IF clock_timestamp() > deadline THEN
                RAISE;
            END IF;
        END;
        PERFORM pg_sleep(0.3 + random() / 5);
    END LOOP;
    PERFORM set_config('lock_timeout', patience, true);
END
$pgidem$;

-- The advisory lock of a key. The table's identity keeps two installations in one database apart.
-- Citus creates a function only before any shard has been changed, so it comes first.
CREATE FUNCTION idem_lock_id(key text, scope text) RETURNS bigint
LANGUAGE sql STABLE
RETURN hashtextextended(key, hashtextextended(scope, 'idem_keys'::regclass::oid::bigint));
GRANT EXECUTE ON FUNCTION idem_lock_id TO PUBLIC;

-- On Citus a statement waits for a row on a worker, which hears of a lock_timeout only from SET LOCAL.
-- This sets the workers' for the transaction, or with NULL gives them their own again.
-- As a PL/pgSQL function it would load that language into every session, with or without Citus.
CREATE FUNCTION idem_set_workers_lock_timeout(timeout text) RETURNS void
LANGUAGE sql AS $pgidem$
    SELECT set_config('pgidem.workers_lock_timeout', coalesce(quote_literal(timeout), 'DEFAULT'), true);
    DO $$
    DECLARE
        own_timeout text := current_setting('lock_timeout');
        propagation text := current_setting('citus.propagate_set_commands');
    BEGIN
        PERFORM set_config('citus.propagate_set_commands', 'local', true);
        EXECUTE 'SET LOCAL lock_timeout TO ' || current_setting('pgidem.workers_lock_timeout');
        PERFORM set_config('citus.propagate_set_commands', propagation, true), set_config('lock_timeout', own_timeout, true);
    END
    $$;
$pgidem$;
GRANT EXECUTE ON FUNCTION idem_set_workers_lock_timeout TO PUBLIC;

-- A constant default rewrites no row.
ALTER TABLE idem_keys
    -- 2 once the key has rows in the tables below, which the first release cannot read.
    ADD COLUMN format smallint NOT NULL DEFAULT 1,
    -- Whether the caller chose the operation's name, which is otherwise that of a function.
    ADD COLUMN operation_named boolean NOT NULL DEFAULT false;

-- One row a step. The first release's steps stay in the key's own columns, and a row here comes first.
CREATE TABLE idem_steps (
    -- Null for an undo that is only registered.
    started_at timestamptz,
    updated_at timestamptz NOT NULL,
    -- For a call that must not be repeated blindly: until when it may have been on its way.
    alive_until timestamptz,
    -- The order among the key's steps.
    position integer NOT NULL,
    -- Counts the row's writes, so that one which arrives late changes nothing.
    revision integer NOT NULL,
    -- 'step', 'undo', or 'decision': the nameless row whose result is the error that the undos end with.
    kind text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    scope text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    -- Null until the step has finished.
    result bytea,
    CONSTRAINT idem_steps_pkey PRIMARY KEY (key, scope, name)
) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0.05);

-- One row for each operation that has no result yet, so that finding them never reads the other keys.
CREATE TABLE idem_operations (
    -- When to go on, unless an attempt is running then. Null while it waits for an operator.
    due_at timestamptz,
    -- The attempts made before an operator's last retry, which no longer count towards the limit.
    excused_attempts integer NOT NULL,
    name text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    scope text COLLATE "C" NOT NULL,
    input bytea NOT NULL,
    CONSTRAINT idem_operations_pkey PRIMARY KEY (key, scope)
) WITH (autovacuum_vacuum_scale_factor = 0.02);

CREATE INDEX idem_operations_due ON idem_operations (name, due_at);

-- On Citus the new rows live with their keys.
DO $pgidem$
BEGIN
    IF to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL THEN
        PERFORM create_distributed_table(added, 'key', colocate_with => logicalrelid::text)
        FROM pg_catalog.pg_dist_partition, unnest(ARRAY['idem_steps'::regclass, 'idem_operations'::regclass]) AS added
        WHERE logicalrelid = 'idem_keys'::regclass AND partmethod = 'h';
    END IF;
END
$pgidem$;

-- Whoever deletes a key, in whichever release, leaves nothing of it behind.
ALTER TABLE idem_steps
    ADD CONSTRAINT idem_steps_key FOREIGN KEY (key, scope) REFERENCES idem_keys (key, scope) ON DELETE CASCADE;
ALTER TABLE idem_operations
    ADD CONSTRAINT idem_operations_key FOREIGN KEY (key, scope) REFERENCES idem_keys (key, scope) ON DELETE CASCADE;

-- The one place that derives a key's state. It judges by now(), which is never later than the
-- statement's snapshot, so a lease that reads as lapsed has no renewal that arrived in time.
--
-- An attempt's first step turns the status 'running' into 'stepping'. A takeover that the first
-- release has sent already then finds the key changed.
CREATE VIEW idem_states AS
SELECT
    k.token, k.retention_ms, k.created_at, k.claimed_at, k.updated_at, k.lease_until, k.retry_until, k.expires_at,
    k.attempts, k.at_most_once, k.status, k.key, k.scope, k.fingerprint, k.owner, k.operation, k.labels, k.last_error,
    k.steps_started, k.steps_finished, k.result, k.format, k.operation_named,
    -- It has a step, or an input to go on from. Without a result, such a key never expires.
    (k.format > 1 OR k.steps_started IS NOT NULL)::boolean AS resumable,
    (CASE
        WHEN k.status IN ('done', 'revoked') THEN
            CASE WHEN k.expires_at <= now() THEN 'expired' ELSE k.status END
        WHEN k.status IN ('running', 'stepping') AND greatest(k.lease_until, l.lease_until) > now() THEN 'running'
        WHEN k.status IN ('running', 'stepping', 'stuck') THEN
            CASE WHEN k.at_most_once OR k.retry_until <= now() THEN 'in_doubt' ELSE 'stuck' END
        WHEN k.status = 'open' AND k.format = 1 AND k.steps_started IS NULL THEN
            CASE WHEN k.expires_at <= now() THEN 'expired' ELSE 'open' END
        WHEN k.status = 'open' AND k.retry_until > now() THEN 'open'
        ELSE 'in_doubt'
    END)::text AS state
FROM idem_keys k
-- With a subquery here, Citus would ask every shard about each key.
LEFT JOIN idem_leases l ON l.key = k.key AND l.token = k.token;

-- The first release's view. What it could not resume it sees as running, and so leaves alone.
CREATE OR REPLACE VIEW idem_key_states AS
SELECT
    token, retention_ms, created_at, claimed_at, updated_at, lease_until, retry_until, expires_at,
    attempts, at_most_once, status, key, scope, fingerprint, owner, operation, labels, last_error,
    steps_started, steps_finished, result,
    (CASE WHEN format > 1 AND status <> 'done' THEN 'running' ELSE state END)::text AS state
FROM idem_states;

-- Each role may do with the new objects what it may do with their forerunners. One that can change
-- a key can change its steps, which used to be columns of it.
DO $pgidem$
DECLARE
    carried record;
BEGIN
    FOR carried IN
        SELECT
            heir.privileges, heir.relation,
            CASE WHEN held.grantee = 0 THEN 'PUBLIC' ELSE held.grantee::regrole::text END AS grantee
        FROM (VALUES
            ('idem_key_states'::regclass, 'SELECT', 'idem_states'::regclass, 'SELECT'),
            ('idem_key_states'::regclass, 'SELECT', 'idem_steps'::regclass, 'SELECT'),
            ('idem_key_states'::regclass, 'SELECT', 'idem_operations'::regclass, 'SELECT'),
            ('idem_keys'::regclass, 'UPDATE', 'idem_steps'::regclass, 'SELECT, INSERT, UPDATE'),
            ('idem_keys'::regclass, 'UPDATE', 'idem_operations'::regclass, 'SELECT, UPDATE, DELETE'),
            ('idem_keys'::regclass, 'INSERT', 'idem_operations'::regclass, 'INSERT')
        ) AS heir (forerunner, privilege, relation, privileges)
        JOIN pg_catalog.pg_class c ON c.oid = heir.forerunner
        JOIN aclexplode(coalesce(c.relacl, acldefault('r', c.relowner))) AS held ON held.privilege_type = heir.privilege
    LOOP
        EXECUTE format('GRANT %s ON %s TO %s', carried.privileges, carried.relation, carried.grantee);
    END LOOP;
END
$pgidem$;

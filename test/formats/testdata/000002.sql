-- pgidem's tables. A migration that the database has already is skipped.
DO $pgidem_script$
BEGIN

-- pgidem: 000001_keys.up.sql
IF to_regclass('idem_key_states') IS NULL THEN

-- One row a key. Inputs are never stored, and every time comes from the database's clock.
CREATE TABLE idem_keys (
    -- The holder's proof of ownership: random, and new with every claim and every operator's change.
    token bigint NOT NULL,
    retention_ms bigint NOT NULL,
    created_at timestamptz NOT NULL,
    claimed_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    -- The lease that came with the claim. Renewals go to idem_leases.
    lease_until timestamptz NOT NULL,
    -- The first attempt plus the retention. From then on half-done work is in doubt.
    retry_until timestamptz NOT NULL,
    -- When a key that is not half-done is new again.
    expires_at timestamptz NOT NULL,
    attempts integer NOT NULL,
    at_most_once boolean NOT NULL,
    -- What the last writer recorded. idem_key_states says what that means now.
    status text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    -- The entry point's namespace, a colon, and the user's scope: "http:acct_42".
    scope text COLLATE "C" NOT NULL,
    fingerprint bytea NOT NULL,
    owner text NOT NULL,
    operation text NOT NULL,
    labels jsonb,
    last_error text,
    steps_started jsonb,  -- {"charge": time}
    steps_finished jsonb, -- {"charge": {"at": time, "result": base64}}
    result bytea,
    CONSTRAINT idem_keys_pkey PRIMARY KEY (key, scope)
) WITH (
    -- Every row is updated once soon after its insert: leave room for that on its page.
    fillfactor = 70,
    autovacuum_vacuum_scale_factor = 0.05
);

-- Prune's index. A save changes no indexed column, so it writes no index entry.
CREATE INDEX idem_keys_retry_until ON idem_keys (retry_until);

-- Renewals stay off the key's row: a write there would fail the save of a REPEATABLE READ handler.
CREATE TABLE idem_leases (
    token bigint NOT NULL,
    lease_until timestamptz NOT NULL,
    key text COLLATE "C" NOT NULL,
    CONSTRAINT idem_leases_pkey PRIMARY KEY (key, token)
);

-- What operators did by hand. A record outlives its key.
CREATE TABLE idem_audit (
    at timestamptz NOT NULL,
    key text COLLATE "C" NOT NULL,
    scope text COLLATE "C" NOT NULL,
    action text NOT NULL,
    step text NOT NULL,
    previous_state text NOT NULL,
    actor text NOT NULL,
    reason text NOT NULL,
    CONSTRAINT idem_audit_pkey PRIMARY KEY (key, scope, at)
);

-- The one place that derives a key's state. It judges by now(), which is never later than the
-- statement's snapshot, so a lease that reads as lapsed has no renewal that arrived in time.
CREATE VIEW idem_key_states AS
SELECT
    k.*,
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
-- With a subquery here, Citus would ask every shard about each key.
LEFT JOIN idem_leases l ON l.key = k.key AND l.token = k.token;

END IF;

-- pgidem: 000002_recovery.up.sql
IF to_regclass('idem_states') IS NULL THEN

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

END IF;

-- Lets idemctl tell the version.
IF to_regclass('idem_schema_migrations') IS NULL THEN
    CREATE TABLE idem_schema_migrations (version bigint NOT NULL PRIMARY KEY, dirty boolean NOT NULL);
END IF;
DELETE FROM idem_schema_migrations WHERE version <= 2;
INSERT INTO idem_schema_migrations (version, dirty) SELECT 2, false WHERE NOT EXISTS (SELECT FROM idem_schema_migrations);

END
$pgidem_script$;

INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":5407428364253947377,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.267515+00:00","claimed_at":"2026-12-26T20:54:39.267515+00:00","updated_at":"2026-12-26T20:54:39.268021+00:00","lease_until":"2026-12-26T21:54:39.267515+00:00","retry_until":"2026-12-27T20:54:39.267515+00:00","expires_at":"2026-12-27T20:54:39.268021+00:00","attempts":1,"at_most_once":true,"status":"in_doubt","key":"at-most-once","scope":"do:acct_42","fingerprint":"\\x01f09264405eb569cf02ead99ffd34dbc52ed94d6991ec7d55a3e7e355e4e449b9","owner":"host:1","operation":"charge","labels":{"order": "7"},"last_error":"the provider timed out","steps_started":null,"steps_finished":null,"result":null,"format":1,"operation_named":true}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":8727170835723643697,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.303319+00:00","claimed_at":"2026-12-26T20:54:39.303319+00:00","updated_at":"2026-12-26T20:54:39.303319+00:00","lease_until":"2026-12-26T20:54:39.303319+00:00","retry_until":"2026-12-27T20:54:39.303319+00:00","expires_at":"2026-12-27T20:54:39.303319+00:00","attempts":1,"at_most_once":false,"status":"done","key":"batched","scope":"do:acct_42","fingerprint":"\\x01f09264405eb569cf02ead99ffd34dbc52ed94d6991ec7d55a3e7e355e4e449b9","owner":"host:1","operation":"charge","labels":{"order": "7"},"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x01016e756c6c","format":1,"operation_named":true}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":8305069516435220819,"retention_ms":86400000,"created_at":"2026-12-26T20:54:38.922954+00:00","claimed_at":"2026-12-26T20:54:38.922954+00:00","updated_at":"2026-12-26T20:54:38.925174+00:00","lease_until":"2026-12-26T21:54:38.922954+00:00","retry_until":"2026-12-27T20:54:38.922954+00:00","expires_at":"2026-12-27T20:54:38.925174+00:00","attempts":1,"at_most_once":false,"status":"done","key":"bytes-input","scope":"do:","fingerprint":"\\x014ba06e2b5fbaee2b1956379add6879a81db20f5a13b05a4a1390242ec3e4d3d1","owner":"host:1","operation":"formats_test.succeed","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x010122666972737422","format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":2093303835029200203,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.748543+00:00","claimed_at":"2026-12-26T20:54:39.748543+00:00","updated_at":"2026-12-26T20:54:39.749987+00:00","lease_until":"2026-12-26T21:54:39.748543+00:00","retry_until":"2026-12-27T20:54:39.748543+00:00","expires_at":"2026-12-27T20:54:39.749987+00:00","attempts":1,"at_most_once":false,"status":"done","key":"connect-error","scope":"http:acct_42","fingerprint":"\\x01f140688c1027a22fc448b19a9976b3e1729767c23fea14cf48eb7f5771fe8ebc","owner":"host:1","operation":"POST /shop.Till/Charge","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x0110900300010c436f6e74656e742d5479706501306170706c69636174696f6e2f70726f746f3b206d657373616765747970653d676f6f676c652e7270632e537461747573000106416476696365010463616c6c080912086e6f2066756e6473","format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":5585905367525706639,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.751348+00:00","claimed_at":"2026-12-26T20:54:39.751348+00:00","updated_at":"2026-12-26T20:54:39.754213+00:00","lease_until":"2026-12-26T21:54:39.751348+00:00","retry_until":"2026-12-27T20:54:39.751348+00:00","expires_at":"2026-12-27T20:54:39.754213+00:00","attempts":1,"at_most_once":false,"status":"open","key":"connect-failed","scope":"http:acct_42","fingerprint":"\\x01f140688c1027a22fc448b19a9976b3e1729767c23fea14cf48eb7f5771fe8ebc","owner":"host:1","operation":"POST /shop.Till/Charge","labels":null,"last_error":"the handler answered with status 500","steps_started":null,"steps_finished":null,"result":null,"format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":2054713189340963433,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.717268+00:00","claimed_at":"2026-12-26T20:54:39.717268+00:00","updated_at":"2026-12-26T20:54:39.718098+00:00","lease_until":"2026-12-26T21:54:39.717268+00:00","retry_until":"2026-12-27T20:54:39.717268+00:00","expires_at":"2026-12-27T20:54:39.718098+00:00","attempts":1,"at_most_once":false,"status":"done","key":"connect-message","scope":"http:acct_42","fingerprint":"\\x01f140688c1027a22fc448b19a9976b3e1729767c23fea14cf48eb7f5771fe8ebc","owner":"host:1","operation":"POST /shop.Till/Charge","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x0110c80100020442616e6b01056e6f7274680c436f6e74656e742d54797065013a6170706c69636174696f6e2f70726f746f3b206d657373616765747970653d676f6f676c652e70726f746f6275662e537472696e6756616c756500010641647669636501046b6565700a056669727374","format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":7620870899234801321,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.128169+00:00","claimed_at":"2026-12-26T20:54:39.128169+00:00","updated_at":"2026-12-26T20:54:39.128169+00:00","lease_until":"2026-12-26T19:54:39.128169+00:00","retry_until":"2026-12-27T18:54:39.128169+00:00","expires_at":"2026-12-27T18:54:39.128169+00:00","attempts":1,"at_most_once":false,"status":"running","key":"crashed","scope":"do:acct_42","fingerprint":"\\x01f09264405eb569cf02ead99ffd34dbc52ed94d6991ec7d55a3e7e355e4e449b9","owner":"host:1","operation":"charge","labels":{"order": "7"},"last_error":null,"steps_started":null,"steps_finished":null,"result":null,"format":1,"operation_named":true}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":1510137969983714063,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.094575+00:00","claimed_at":"2026-12-26T20:54:39.094575+00:00","updated_at":"2026-12-26T20:54:39.101639+00:00","lease_until":"2026-12-26T20:55:09.094575+00:00","retry_until":"2026-12-27T20:54:39.094575+00:00","expires_at":"2026-12-27T20:54:39.101639+00:00","attempts":1,"at_most_once":false,"status":"done","key":"encrypted","scope":"do:acct_42","fingerprint":"\\x01f09264405eb569cf02ead99ffd34dbc52ed94d6991ec7d55a3e7e355e4e449b9","owner":"host:1","operation":"charge","labels":{"order": "7"},"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x022e04b27c0e51cfe4b6ac07d43160849a28f5340ead5c839bd0f96ad42f77960bdab5ab4fa7f71a98","format":1,"operation_named":true}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":2048730399072401441,"retention_ms":3024000000,"created_at":"2026-12-26T20:54:39.828105+00:00","claimed_at":"2026-12-26T20:54:39.828105+00:00","updated_at":"2026-12-26T20:54:39.828635+00:00","lease_until":"2026-12-26T21:54:39.828105+00:00","retry_until":"2027-01-30T20:54:39.828105+00:00","expires_at":"2027-01-30T20:54:39.828635+00:00","attempts":1,"at_most_once":false,"status":"done","key":"evt_1","scope":"webhook:stripe","fingerprint":"\\x016473e53c79842f4950138bf58a90ed7124918235227f9708f2ff3f76b7936700","owner":"host:1","operation":"stripe","labels":{"type": "invoice.paid"},"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x01016e756c6c","format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":372562751393670061,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.107147+00:00","claimed_at":"2026-12-26T20:54:39.107147+00:00","updated_at":"2026-12-26T20:54:39.107879+00:00","lease_until":"2026-12-24T21:54:39.107147+00:00","retry_until":"2026-12-25T20:54:39.107147+00:00","expires_at":"2026-12-25T20:54:39.107879+00:00","attempts":1,"at_most_once":false,"status":"done","key":"expired","scope":"do:acct_42","fingerprint":"\\x01f09264405eb569cf02ead99ffd34dbc52ed94d6991ec7d55a3e7e355e4e449b9","owner":"host:1","operation":"charge","labels":{"order": "7"},"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x010122666972737422","format":1,"operation_named":true}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":370663778212242987,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.120615+00:00","claimed_at":"2026-12-26T20:54:39.120615+00:00","updated_at":"2026-12-26T20:54:39.124104+00:00","lease_until":"2026-12-26T21:54:39.120615+00:00","retry_until":"2026-12-27T20:54:39.120615+00:00","expires_at":"2026-12-27T20:54:39.124104+00:00","attempts":1,"at_most_once":false,"status":"open","key":"failed","scope":"do:acct_42","fingerprint":"\\x01f09264405eb569cf02ead99ffd34dbc52ed94d6991ec7d55a3e7e355e4e449b9","owner":"host:1","operation":"charge","labels":{"order": "7"},"last_error":"the provider timed out","steps_started":null,"steps_finished":null,"result":null,"format":1,"operation_named":true}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":767534520476856225,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.791721+00:00","claimed_at":"2026-12-26T20:54:39.791721+00:00","updated_at":"2026-12-26T20:54:39.803357+00:00","lease_until":"2026-12-26T21:54:39.791721+00:00","retry_until":"2026-12-27T20:54:39.791721+00:00","expires_at":"2026-12-27T20:54:39.803357+00:00","attempts":1,"at_most_once":false,"status":"done","key":"fiber-error","scope":"http:acct_42","fingerprint":"\\x010f049dafd6a6d4f8a90e2335081da905b6a18461d61b1cf37b480c9005018138","owner":"host:1","operation":"POST /charges/café","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x011092030001084c6f636174696f6e010a2f636861726765732f3100006e6f2066756e6473","format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":6141887167852557629,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.817999+00:00","claimed_at":"2026-12-26T20:54:39.817999+00:00","updated_at":"2026-12-26T20:54:39.824606+00:00","lease_until":"2026-12-26T21:54:39.817999+00:00","retry_until":"2026-12-27T20:54:39.817999+00:00","expires_at":"2026-12-27T20:54:39.824606+00:00","attempts":1,"at_most_once":false,"status":"open","key":"fiber-failed","scope":"http:acct_42","fingerprint":"\\x010f049dafd6a6d4f8a90e2335081da905b6a18461d61b1cf37b480c9005018138","owner":"host:1","operation":"POST /charges/café","labels":null,"last_error":"the handler answered with status 500","steps_started":null,"steps_finished":null,"result":null,"format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":7703543524409467181,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.773405+00:00","claimed_at":"2026-12-26T20:54:39.773405+00:00","updated_at":"2026-12-26T20:54:39.789433+00:00","lease_until":"2026-12-26T21:54:39.773405+00:00","retry_until":"2026-12-27T20:54:39.773405+00:00","expires_at":"2026-12-27T20:54:39.789433+00:00","attempts":1,"at_most_once":false,"status":"done","key":"fiber-json","scope":"http:acct_42","fingerprint":"\\x01f57563c26f21508b7fb82c9362d58dc6b21f896a096b3b59ec4121a71db2a07c","owner":"host:1","operation":"POST /charges/café","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x0110c90100020c436f6e74656e742d54797065011f6170706c69636174696f6e2f6a736f6e3b20636861727365743d7574662d38084c6f636174696f6e010a2f636861726765732f31000022666972737422","format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":8404798916684253465,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.790325+00:00","claimed_at":"2026-12-26T20:54:39.790325+00:00","updated_at":"2026-12-26T20:54:39.791237+00:00","lease_until":"2026-12-26T21:54:39.790325+00:00","retry_until":"2026-12-27T20:54:39.790325+00:00","expires_at":"2026-12-27T20:54:39.791237+00:00","attempts":1,"at_most_once":false,"status":"done","key":"fiber-multipart","scope":"http:acct_42","fingerprint":"\\x01e4076c9754f95920f6cd11717188bd759c56d7ba1184fc2d97fa161936a6db8e","owner":"host:1","operation":"POST /charges/café","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x0110c90100020c436f6e74656e742d54797065011f6170706c69636174696f6e2f6a736f6e3b20636861727365743d7574662d38084c6f636174696f6e010a2f636861726765732f31000022666972737422","format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":9057006516384198851,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.807783+00:00","claimed_at":"2026-12-26T20:54:39.807783+00:00","updated_at":"2026-12-26T20:54:39.811565+00:00","lease_until":"2026-12-26T21:54:39.807783+00:00","retry_until":"2026-12-27T20:54:39.807783+00:00","expires_at":"2026-12-27T20:54:39.811565+00:00","attempts":1,"at_most_once":false,"status":"done","key":"fiber-stream","scope":"http:acct_42","fingerprint":"\\x010f049dafd6a6d4f8a90e2335081da905b6a18461d61b1cf37b480c9005018138","owner":"host:1","operation":"POST /charges/café","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x0110c8010001084c6f636174696f6e010a2f636861726765732f31000073747265616d6564","format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":4917611446654051569,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.812161+00:00","claimed_at":"2026-12-26T20:54:39.812161+00:00","updated_at":"2026-12-26T20:54:39.815329+00:00","lease_until":"2026-12-26T21:54:39.812161+00:00","retry_until":"2026-12-27T20:54:39.812161+00:00","expires_at":"2026-12-27T20:54:39.815329+00:00","attempts":1,"at_most_once":false,"status":"done","key":"fiber-too-large","scope":"http:acct_42","fingerprint":"\\x010f049dafd6a6d4f8a90e2335081da905b6a18461d61b1cf37b480c9005018138","owner":"host:1","operation":"POST /charges/café","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x0110c90101020c436f6e74656e742d54797065011f6170706c69636174696f6e2f6a736f6e3b20636861727365743d7574662d38084c6f636174696f6e010a2f636861726765732f310000","format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":7454902688497166013,"retention_ms":86400000,"created_at":"2026-12-26T20:54:38.916807+00:00","claimed_at":"2026-12-26T20:54:38.916807+00:00","updated_at":"2026-12-26T20:54:38.917459+00:00","lease_until":"2026-12-26T21:54:38.916807+00:00","retry_until":"2026-12-27T20:54:38.916807+00:00","expires_at":"2026-12-27T20:54:38.917459+00:00","attempts":1,"at_most_once":false,"status":"done","key":"final-error","scope":"do:acct_42","fingerprint":"\\x01f09264405eb569cf02ead99ffd34dbc52ed94d6991ec7d55a3e7e355e4e449b9","owner":"host:1","operation":"charge","labels":{"order": "7"},"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x01020d636172645f6465636c696e65646e6f2066756e6473","format":1,"operation_named":true}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":8589370527586748511,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.668582+00:00","claimed_at":"2026-12-26T20:54:39.668582+00:00","updated_at":"2026-12-26T20:54:39.688731+00:00","lease_until":"2026-12-26T21:54:39.668582+00:00","retry_until":"2026-12-27T20:54:39.668582+00:00","expires_at":"2026-12-27T20:54:39.688731+00:00","attempts":1,"at_most_once":false,"status":"done","key":"grpc-error","scope":"http:acct_42","fingerprint":"\\x01f140688c1027a22fc448b19a9976b3e1729767c23fea14cf48eb7f5771fe8ebc","owner":"host:1","operation":"POST /shop.Till/Charge","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x0110900300020442616e6b01056e6f7274680c436f6e74656e742d5479706501306170706c69636174696f6e2f70726f746f3b206d657373616765747970653d676f6f676c652e7270632e53746174757300010a4164766963652d42696e010200ff080912086e6f2066756e64731a3b0a28747970652e676f6f676c65617069732e636f6d2f676f6f676c652e7270632e4572726f72496e666f120f0a0d434152445f4445434c494e4544","format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":2872286468067547319,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.712029+00:00","claimed_at":"2026-12-26T20:54:39.712029+00:00","updated_at":"2026-12-26T20:54:39.715635+00:00","lease_until":"2026-12-26T21:54:39.712029+00:00","retry_until":"2026-12-27T20:54:39.712029+00:00","expires_at":"2026-12-27T20:54:39.715635+00:00","attempts":1,"at_most_once":false,"status":"open","key":"grpc-failed","scope":"http:acct_42","fingerprint":"\\x01f140688c1027a22fc448b19a9976b3e1729767c23fea14cf48eb7f5771fe8ebc","owner":"host:1","operation":"POST /shop.Till/Charge","labels":null,"last_error":"the handler answered with status 500","steps_started":null,"steps_finished":null,"result":null,"format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":734597857545575169,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.642698+00:00","claimed_at":"2026-12-26T20:54:39.642698+00:00","updated_at":"2026-12-26T20:54:39.663148+00:00","lease_until":"2026-12-26T21:54:39.642698+00:00","retry_until":"2026-12-27T20:54:39.642698+00:00","expires_at":"2026-12-27T20:54:39.663148+00:00","attempts":1,"at_most_once":false,"status":"done","key":"grpc-message","scope":"http:acct_42","fingerprint":"\\x01f140688c1027a22fc448b19a9976b3e1729767c23fea14cf48eb7f5771fe8ebc","owner":"host:1","operation":"POST /shop.Till/Charge","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x0110c80100020442616e6b01056e6f7274680c436f6e74656e742d54797065013a6170706c69636174696f6e2f70726f746f3b206d657373616765747970653d676f6f676c652e70726f746f6275662e537472696e6756616c756500010a4164766963652d42696e010200ff0a056669727374","format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":5295684949575477009,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.697094+00:00","claimed_at":"2026-12-26T20:54:39.697094+00:00","updated_at":"2026-12-26T20:54:39.706005+00:00","lease_until":"2026-12-26T21:54:39.697094+00:00","retry_until":"2026-12-27T20:54:39.697094+00:00","expires_at":"2026-12-27T20:54:39.706005+00:00","attempts":1,"at_most_once":false,"status":"done","key":"grpc-too-large","scope":"http:acct_42","fingerprint":"\\x01f140688c1027a22fc448b19a9976b3e1729767c23fea14cf48eb7f5771fe8ebc","owner":"host:1","operation":"POST /shop.Till/Charge","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x0110c80101020442616e6b01056e6f7274680c436f6e74656e742d54797065013a6170706c69636174696f6e2f70726f746f3b206d657373616765747970653d676f6f676c652e70726f746f6275662e537472696e6756616c756500010a4164766963652d42696e010200ff","format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":3264716284610578775,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.13019+00:00","claimed_at":"2026-12-26T20:54:39.13019+00:00","updated_at":"2026-12-26T20:54:39.146244+00:00","lease_until":"2026-12-26T21:54:39.13019+00:00","retry_until":"2026-12-27T20:54:39.13019+00:00","expires_at":"2026-12-27T20:54:39.146244+00:00","attempts":1,"at_most_once":false,"status":"open","key":"half-done","scope":"do:acct_42","fingerprint":"\\x01f09264405eb569cf02ead99ffd34dbc52ed94d6991ec7d55a3e7e355e4e449b9","owner":"host:1","operation":"charge","labels":{"order": "7"},"last_error":"the provider timed out","steps_started":null,"steps_finished":null,"result":null,"format":2,"operation_named":true}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":5396590294775336787,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.233014+00:00","claimed_at":"2026-12-26T20:54:39.233014+00:00","updated_at":"2026-12-26T20:54:39.259998+00:00","lease_until":"2026-12-26T20:55:09.233014+00:00","retry_until":"2026-12-27T20:54:39.233014+00:00","expires_at":"2026-12-27T20:54:39.259998+00:00","attempts":1,"at_most_once":false,"status":"open","key":"half-done-encrypted","scope":"do:acct_42","fingerprint":"\\x01f09264405eb569cf02ead99ffd34dbc52ed94d6991ec7d55a3e7e355e4e449b9","owner":"host:1","operation":"charge","labels":{"order": "7"},"last_error":"the provider timed out","steps_started":null,"steps_finished":null,"result":null,"format":2,"operation_named":true}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":434742142345633743,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.260655+00:00","claimed_at":"2026-12-26T20:54:39.260655+00:00","updated_at":"2026-12-26T20:54:39.264085+00:00","lease_until":"2026-12-24T21:54:39.260655+00:00","retry_until":"2026-12-25T20:54:39.260655+00:00","expires_at":"2026-12-25T20:54:39.264085+00:00","attempts":1,"at_most_once":false,"status":"open","key":"half-done-long-ago","scope":"do:acct_42","fingerprint":"\\x01f09264405eb569cf02ead99ffd34dbc52ed94d6991ec7d55a3e7e355e4e449b9","owner":"host:1","operation":"charge","labels":{"order": "7"},"last_error":"the provider timed out","steps_started":null,"steps_finished":null,"result":null,"format":2,"operation_named":true}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":8963630494995212937,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.28107+00:00","claimed_at":"2026-12-26T20:54:39.28107+00:00","updated_at":"2026-12-26T20:54:39.293102+00:00","lease_until":"2026-12-26T21:54:39.28107+00:00","retry_until":"2026-12-27T20:54:39.28107+00:00","expires_at":"2026-12-27T20:54:39.293102+00:00","attempts":1,"at_most_once":false,"status":"open","key":"half-undone","scope":"do:acct_42","fingerprint":"\\x01f09264405eb569cf02ead99ffd34dbc52ed94d6991ec7d55a3e7e355e4e449b9","owner":"host:1","operation":"charge","labels":{"order": "7"},"last_error":"pgidem: the work is being undone, and undo \"refund\" has not finished: the provider timed out: retry with the same key","steps_started":null,"steps_finished":null,"result":null,"format":2,"operation_named":true}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":3034101503098286263,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.632778+00:00","claimed_at":"2026-12-26T20:54:39.632778+00:00","updated_at":"2026-12-26T20:54:39.633103+00:00","lease_until":"2026-12-26T21:54:39.632778+00:00","retry_until":"2026-12-27T20:54:39.632778+00:00","expires_at":"2026-12-27T20:54:39.633103+00:00","attempts":1,"at_most_once":false,"status":"done","key":"http-bad-json","scope":"http:acct_42","fingerprint":"\\x01d39f57ca598c8844d9bed5cefd271b3bc58cf3488555487f27b82856f8cd5c4f","owner":"host:1","operation":"POST /charges/café","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x0110c9010001084c6f636174696f6e010a2f636861726765732f310000666972737400ff","format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":2321463019137746737,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.638966+00:00","claimed_at":"2026-12-26T20:54:39.638966+00:00","updated_at":"2026-12-26T20:54:39.63934+00:00","lease_until":"2026-12-26T21:54:39.638966+00:00","retry_until":"2026-12-27T20:54:39.638966+00:00","expires_at":"2026-12-27T20:54:39.63934+00:00","attempts":1,"at_most_once":false,"status":"done","key":"http-empty","scope":"http:acct_42","fingerprint":"\\x010937c8a501774326d007511c934d4bc76e7eeb9a319d864c0884d0398dde72c2","owner":"host:1","operation":"POST /charges/café","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x0110c9010001084c6f636174696f6e010a2f636861726765732f310000666972737400ff","format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":8337755505163700713,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.640445+00:00","claimed_at":"2026-12-26T20:54:39.640445+00:00","updated_at":"2026-12-26T20:54:39.640759+00:00","lease_until":"2026-12-26T21:54:39.640445+00:00","retry_until":"2026-12-27T20:54:39.640445+00:00","expires_at":"2026-12-27T20:54:39.640759+00:00","attempts":1,"at_most_once":false,"status":"open","key":"http-failed","scope":"http:acct_42","fingerprint":"\\x01f57563c26f21508b7fb82c9362d58dc6b21f896a096b3b59ec4121a71db2a07c","owner":"host:1","operation":"POST /charges/café","labels":null,"last_error":"the handler answered with status 502","steps_started":null,"steps_finished":null,"result":null,"format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":49019465856858699,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.635103+00:00","claimed_at":"2026-12-26T20:54:39.635103+00:00","updated_at":"2026-12-26T20:54:39.635438+00:00","lease_until":"2026-12-26T21:54:39.635103+00:00","retry_until":"2026-12-27T20:54:39.635103+00:00","expires_at":"2026-12-27T20:54:39.635438+00:00","attempts":1,"at_most_once":false,"status":"done","key":"http-form","scope":"http:acct_42","fingerprint":"\\x01de91b83a6dc04633778ece999e23754fe05e08f921a51f0c11c7b7fbf6bfe7c6","owner":"host:1","operation":"POST /charges/café","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x0110c9010001084c6f636174696f6e010a2f636861726765732f310000666972737400ff","format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":8112738667048470769,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.632079+00:00","claimed_at":"2026-12-26T20:54:39.632079+00:00","updated_at":"2026-12-26T20:54:39.632452+00:00","lease_until":"2026-12-26T21:54:39.632079+00:00","retry_until":"2026-12-27T20:54:39.632079+00:00","expires_at":"2026-12-27T20:54:39.632452+00:00","attempts":1,"at_most_once":false,"status":"done","key":"http-json","scope":"http:acct_42","fingerprint":"\\x01f57563c26f21508b7fb82c9362d58dc6b21f896a096b3b59ec4121a71db2a07c","owner":"host:1","operation":"POST /charges/café","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x0110c9010001084c6f636174696f6e010a2f636861726765732f310000666972737400ff","format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":542962718491852935,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.635817+00:00","claimed_at":"2026-12-26T20:54:39.635817+00:00","updated_at":"2026-12-26T20:54:39.636117+00:00","lease_until":"2026-12-26T21:54:39.635817+00:00","retry_until":"2026-12-27T20:54:39.635817+00:00","expires_at":"2026-12-27T20:54:39.636117+00:00","attempts":1,"at_most_once":false,"status":"done","key":"http-multipart","scope":"http:acct_42","fingerprint":"\\x01e4076c9754f95920f6cd11717188bd759c56d7ba1184fc2d97fa161936a6db8e","owner":"host:1","operation":"POST /charges/café","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x0110c9010001084c6f636174696f6e010a2f636861726765732f310000666972737400ff","format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":4011575434822612001,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.638325+00:00","claimed_at":"2026-12-26T20:54:39.638325+00:00","updated_at":"2026-12-26T20:54:39.638658+00:00","lease_until":"2026-12-26T21:54:39.638325+00:00","retry_until":"2026-12-27T20:54:39.638325+00:00","expires_at":"2026-12-27T20:54:39.638658+00:00","attempts":1,"at_most_once":false,"status":"done","key":"http-raw","scope":"http:acct_42","fingerprint":"\\x019db30d965eb6fda411c72ef7c03189beb90664aeec2ae48d242386bf6ee04edd","owner":"host:1","operation":"POST /charges/café","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x0110c9010001084c6f636174696f6e010a2f636861726765732f310000666972737400ff","format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":7383609799767043631,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.625338+00:00","claimed_at":"2026-12-26T20:54:39.625338+00:00","updated_at":"2026-12-26T20:54:39.631092+00:00","lease_until":"2026-12-26T21:54:39.625338+00:00","retry_until":"2026-12-27T20:54:39.625338+00:00","expires_at":"2026-12-27T20:54:39.631092+00:00","attempts":1,"at_most_once":false,"status":"done","key":"http-redirected","scope":"http:acct_42","fingerprint":"\\x0129232ae2fd28e00c15e41a9a9dff70eac385a6d41aec11153443f1f76e823bcb","owner":"host:1","operation":"POST /orders/","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x0110c90100000000","format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":6316747833298973791,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.639668+00:00","claimed_at":"2026-12-26T20:54:39.639668+00:00","updated_at":"2026-12-26T20:54:39.640113+00:00","lease_until":"2026-12-26T21:54:39.639668+00:00","retry_until":"2026-12-27T20:54:39.639668+00:00","expires_at":"2026-12-27T20:54:39.640113+00:00","attempts":1,"at_most_once":false,"status":"done","key":"http-too-large","scope":"http:acct_42","fingerprint":"\\x010937c8a501774326d007511c934d4bc76e7eeb9a319d864c0884d0398dde72c2","owner":"host:1","operation":"POST /charges/café","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x0110c9010101084c6f636174696f6e010a2f636861726765732f310000","format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":2300967185352031953,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.313184+00:00","claimed_at":"2026-12-26T20:54:39.313184+00:00","updated_at":"2026-12-26T20:54:39.313184+00:00","lease_until":"2026-12-26T20:54:39.313184+00:00","retry_until":"2026-12-27T20:54:39.313183+00:00","expires_at":"2026-12-27T20:54:39.313184+00:00","attempts":1,"at_most_once":false,"status":"done","key":"imported","scope":"do:acct_42","fingerprint":"\\x00","owner":"host:1","operation":"","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x01012266726f6d206265666f726522","format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":3827500418434413947,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.841562+00:00","claimed_at":"2026-12-26T20:54:39.841562+00:00","updated_at":"2026-12-26T20:54:39.841562+00:00","lease_until":"2026-12-26T20:54:39.841562+00:00","retry_until":"2026-12-26T20:54:39.841562+00:00","expires_at":"2026-12-26T21:09:39.841562+00:00","attempts":0,"at_most_once":false,"status":"open","key":"intent-confirmed","scope":"agent:acct_42","fingerprint":"\\x01774c098e92f0b1e28e368b48b4c75639be58f6c7a19ab0b08ce24f0ca142c71b","owner":"host:1","operation":"upgrade","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":null,"format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":472885851779279237,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.842767+00:00","claimed_at":"2026-12-26T20:54:39.853509+00:00","updated_at":"2026-12-26T20:54:39.858612+00:00","lease_until":"2026-12-26T21:54:39.853509+00:00","retry_until":"2026-12-27T20:54:39.853509+00:00","expires_at":"2026-12-27T20:54:39.858612+00:00","attempts":1,"at_most_once":false,"status":"done","key":"intent-done","scope":"agent:acct_42","fingerprint":"\\x01774c098e92f0b1e28e368b48b4c75639be58f6c7a19ab0b08ce24f0ca142c71b","owner":"host:1","operation":"upgrade","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x010122666972737422","format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":7194571077587161939,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.8636+00:00","claimed_at":"2026-12-26T20:54:39.8636+00:00","updated_at":"2026-12-26T20:54:39.866016+00:00","lease_until":"2026-12-26T20:54:39.8636+00:00","retry_until":"2026-12-26T20:54:39.8636+00:00","expires_at":"2026-12-27T20:54:39.866016+00:00","attempts":0,"at_most_once":false,"status":"revoked","key":"intent-revoked","scope":"agent:acct_42","fingerprint":"\\x01774c098e92f0b1e28e368b48b4c75639be58f6c7a19ab0b08ce24f0ca142c71b","owner":"host:1","operation":"upgrade","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":null,"format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":4754011579151280321,"retention_ms":86400000,"created_at":"2026-12-26T20:54:38.926323+00:00","claimed_at":"2026-12-26T20:54:38.926323+00:00","updated_at":"2026-12-26T20:54:38.931378+00:00","lease_until":"2026-12-26T21:54:38.926323+00:00","retry_until":"2026-12-27T20:54:38.926323+00:00","expires_at":"2026-12-27T20:54:38.931378+00:00","attempts":1,"at_most_once":false,"status":"done","key":"map-input","scope":"do:","fingerprint":"\\x011cb9ba37857b7d35ece07635c190abde38c77fae12488c01b1d5a3ebaa7c9db6","owner":"host:1","operation":"formats_test.succeed","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x010122666972737422","format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":7343479664326807555,"retention_ms":86400000,"created_at":"2026-12-26T20:54:38.920136+00:00","claimed_at":"2026-12-26T20:54:38.920136+00:00","updated_at":"2026-12-26T20:54:38.922269+00:00","lease_until":"2026-12-26T21:54:38.920136+00:00","retry_until":"2026-12-27T20:54:38.920136+00:00","expires_at":"2026-12-27T20:54:38.922269+00:00","attempts":1,"at_most_once":false,"status":"done","key":"nil-input","scope":"do:","fingerprint":"\\x01bd09105cfecb45091b4502a6c4c2a566d63b264adc494d85b72f1691b744061c","owner":"host:1","operation":"formats_test.succeed","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x010122666972737422","format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":6182469711978397553,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.359498+00:00","claimed_at":"2026-12-26T20:54:39.359498+00:00","updated_at":"2026-12-26T20:54:39.377461+00:00","lease_until":"2026-12-26T20:55:09.359498+00:00","retry_until":"2026-12-27T20:54:39.359498+00:00","expires_at":"2026-12-27T20:54:39.377461+00:00","attempts":1,"at_most_once":false,"status":"done","key":"operation-done","scope":"operation/operation-done:acct_42","fingerprint":"\\x01f09264405eb569cf02ead99ffd34dbc52ed94d6991ec7d55a3e7e355e4e449b9","owner":"host:1","operation":"operation-done","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x01012266697273742c20666972737422","format":2,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":7453857680669807883,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.516375+00:00","claimed_at":"2026-12-26T20:54:39.516375+00:00","updated_at":"2026-12-26T20:54:39.5484+00:00","lease_until":"2026-12-26T20:55:09.516375+00:00","retry_until":"2026-12-27T20:54:39.516375+00:00","expires_at":"2026-12-27T20:54:39.5484+00:00","attempts":1,"at_most_once":false,"status":"open","key":"operation-encrypted","scope":"operation/operation-encrypted:acct_42","fingerprint":"\\x01f09264405eb569cf02ead99ffd34dbc52ed94d6991ec7d55a3e7e355e4e449b9","owner":"host:1","operation":"operation-encrypted","labels":null,"last_error":"the provider timed out","steps_started":null,"steps_finished":null,"result":null,"format":2,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":6286566361051820397,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.439596+00:00","claimed_at":"2026-12-26T20:54:39.439596+00:00","updated_at":"2026-12-26T20:54:39.471356+00:00","lease_until":"2026-12-26T20:55:09.439596+00:00","retry_until":"2026-12-27T20:54:39.439596+00:00","expires_at":"2026-12-27T20:54:39.471356+00:00","attempts":1,"at_most_once":false,"status":"open","key":"operation-failed","scope":"operation/operation-failed:acct_42","fingerprint":"\\x01f09264405eb569cf02ead99ffd34dbc52ed94d6991ec7d55a3e7e355e4e449b9","owner":"host:1","operation":"operation-failed","labels":null,"last_error":"the provider timed out","steps_started":null,"steps_finished":null,"result":null,"format":2,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":3707661652133108923,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.589727+00:00","claimed_at":"2026-12-26T20:54:39.589727+00:00","updated_at":"2026-12-26T20:54:39.612963+00:00","lease_until":"2026-12-26T20:55:09.589727+00:00","retry_until":"2026-12-27T20:54:39.589727+00:00","expires_at":"2026-12-27T20:54:39.612963+00:00","attempts":1,"at_most_once":false,"status":"in_doubt","key":"operation-parked","scope":"operation/operation-parked:acct_42","fingerprint":"\\x01f09264405eb569cf02ead99ffd34dbc52ed94d6991ec7d55a3e7e355e4e449b9","owner":"host:1","operation":"operation-parked","labels":null,"last_error":"the provider timed out","steps_started":null,"steps_finished":null,"result":null,"format":2,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":3830974811678681777,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.1293+00:00","claimed_at":"2026-12-26T20:54:39.1293+00:00","updated_at":"2026-12-26T20:54:39.129796+00:00","lease_until":"2026-12-26T21:54:39.1293+00:00","retry_until":"2026-12-27T20:54:39.1293+00:00","expires_at":"2026-12-27T20:54:39.129796+00:00","attempts":1,"at_most_once":false,"status":"stuck","key":"panicked","scope":"do:acct_42","fingerprint":"\\x01f09264405eb569cf02ead99ffd34dbc52ed94d6991ec7d55a3e7e355e4e449b9","owner":"host:1","operation":"charge","labels":{"order": "7"},"last_error":"panic: the provider timed out","steps_started":null,"steps_finished":null,"result":null,"format":1,"operation_named":true}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":8865031235514553777,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.624265+00:00","claimed_at":"2026-12-26T20:54:39.624265+00:00","updated_at":"2026-12-26T20:54:39.624915+00:00","lease_until":"2026-12-26T21:54:39.624265+00:00","retry_until":"2026-12-27T20:54:39.624265+00:00","expires_at":"2026-12-27T20:54:39.624915+00:00","attempts":1,"at_most_once":false,"status":"done","key":"redirect:60a3add661b88d371c6fd16557d48bbd32b3f4cec1fb609194c8cfbca6a052fd","scope":"http:acct_42","fingerprint":"\\x01c2bbd667c2e378ada4f3f295ec59915371fc56cf3759ebf46aa28ac4eebe51df","owner":"host:1","operation":"POST /orders","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x0110b3020001084c6f636174696f6e01082f6f72646572732f0000","format":1,"operation_named":false}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":7520547262539988411,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.102866+00:00","claimed_at":"2026-12-26T20:54:39.102866+00:00","updated_at":"2026-12-26T20:54:39.102866+00:00","lease_until":"2026-12-26T19:54:39.102866+00:00","retry_until":"2026-12-27T18:54:39.102866+00:00","expires_at":"2026-12-27T18:54:39.102866+00:00","attempts":1,"at_most_once":false,"status":"running","key":"renewed","scope":"do:acct_42","fingerprint":"\\x01f09264405eb569cf02ead99ffd34dbc52ed94d6991ec7d55a3e7e355e4e449b9","owner":"host:1","operation":"charge","labels":{"order": "7"},"last_error":null,"steps_started":null,"steps_finished":null,"result":null,"format":1,"operation_named":true}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":3732735887022754797,"retention_ms":86400000,"created_at":"2026-12-26T20:54:38.981253+00:00","claimed_at":"2026-12-26T20:54:38.981253+00:00","updated_at":"2026-12-26T20:54:39.031973+00:00","lease_until":"2026-12-26T21:54:38.981253+00:00","retry_until":"2026-12-27T20:54:39.031394+00:00","expires_at":"2026-12-27T20:54:39.031973+00:00","attempts":1,"at_most_once":true,"status":"done","key":"resolved","scope":"do:acct_42","fingerprint":"\\x01f09264405eb569cf02ead99ffd34dbc52ed94d6991ec7d55a3e7e355e4e449b9","owner":"host:1","operation":"charge","labels":{"order": "7"},"last_error":"the provider timed out","steps_started":null,"steps_finished":null,"result":"\\x01012262792068616e6422","format":1,"operation_named":true}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":5008467116914060729,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.102362+00:00","claimed_at":"2026-12-26T20:54:39.102362+00:00","updated_at":"2026-12-26T20:54:39.102362+00:00","lease_until":"2026-12-26T21:54:39.102362+00:00","retry_until":"2026-12-27T20:54:39.102362+00:00","expires_at":"2026-12-27T20:54:39.102362+00:00","attempts":1,"at_most_once":false,"status":"running","key":"running","scope":"do:acct_42","fingerprint":"\\x01f09264405eb569cf02ead99ffd34dbc52ed94d6991ec7d55a3e7e355e4e449b9","owner":"host:1","operation":"charge","labels":{"order": "7"},"last_error":null,"steps_started":null,"steps_finished":null,"result":null,"format":1,"operation_named":true}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":993186276943807919,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.270464+00:00","claimed_at":"2026-12-26T20:54:39.270464+00:00","updated_at":"2026-12-26T20:54:39.277414+00:00","lease_until":"2026-12-26T21:54:39.270464+00:00","retry_until":"2026-12-27T20:54:39.270464+00:00","expires_at":"2026-12-27T20:54:39.277414+00:00","attempts":1,"at_most_once":false,"status":"open","key":"step-declined","scope":"do:acct_42","fingerprint":"\\x01f09264405eb569cf02ead99ffd34dbc52ed94d6991ec7d55a3e7e355e4e449b9","owner":"host:1","operation":"charge","labels":{"order": "7"},"last_error":"the provider timed out","steps_started":null,"steps_finished":null,"result":null,"format":2,"operation_named":true}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":8231733040124162065,"retention_ms":86400000,"created_at":"2026-12-26T20:54:39.277897+00:00","claimed_at":"2026-12-26T20:54:39.277897+00:00","updated_at":"2026-12-26T20:54:39.278993+00:00","lease_until":"2026-12-26T21:54:39.277897+00:00","retry_until":"2026-12-27T20:54:39.277897+00:00","expires_at":"2026-12-27T20:54:39.278993+00:00","attempts":1,"at_most_once":false,"status":"open","key":"step-unanswered","scope":"do:acct_42","fingerprint":"\\x01f09264405eb569cf02ead99ffd34dbc52ed94d6991ec7d55a3e7e355e4e449b9","owner":"host:1","operation":"charge","labels":{"order": "7"},"last_error":"the provider timed out","steps_started":null,"steps_finished":null,"result":null,"format":2,"operation_named":true}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":717185980038853293,"retention_ms":86400000,"created_at":"2026-12-26T20:54:38.974374+00:00","claimed_at":"2026-12-26T20:54:38.974374+00:00","updated_at":"2026-12-26T20:54:38.980137+00:00","lease_until":"2026-12-26T21:54:38.974374+00:00","retry_until":"2026-12-27T20:54:38.974374+00:00","expires_at":"2026-12-27T20:54:38.980137+00:00","attempts":1,"at_most_once":false,"status":"done","key":"transaction","scope":"do:acct_42","fingerprint":"\\x01f09264405eb569cf02ead99ffd34dbc52ed94d6991ec7d55a3e7e355e4e449b9","owner":"host:1","operation":"charge","labels":{"order": "7"},"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x010122666972737422","format":1,"operation_named":true}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":4450432703671671395,"retention_ms":86400000,"created_at":"2026-12-26T20:54:38.917938+00:00","claimed_at":"2026-12-26T20:54:38.917938+00:00","updated_at":"2026-12-26T20:54:38.918421+00:00","lease_until":"2026-12-26T21:54:38.917938+00:00","retry_until":"2026-12-27T20:54:38.917938+00:00","expires_at":"2026-12-27T20:54:38.918421+00:00","attempts":1,"at_most_once":false,"status":"done","key":"unencodable","scope":"do:acct_42","fingerprint":"\\x01f09264405eb569cf02ead99ffd34dbc52ed94d6991ec7d55a3e7e355e4e449b9","owner":"host:1","operation":"charge","labels":{"order": "7"},"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x0103737472696e673a207468652074657874206973206e6f742076616c6964205554462d382c20616e64204a534f4e20776f756c64207265706c61636520746865206261642062797465733a20757365205b5d6279746520666f722062696e6172792064617461","format":1,"operation_named":true}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":1579922235053548301,"retention_ms":86400000,"created_at":"2026-12-26T20:54:38.896158+00:00","claimed_at":"2026-12-26T20:54:38.896158+00:00","updated_at":"2026-12-26T20:54:38.915354+00:00","lease_until":"2026-12-26T21:54:38.896158+00:00","retry_until":"2026-12-27T20:54:38.896158+00:00","expires_at":"2026-12-27T20:54:38.915354+00:00","attempts":1,"at_most_once":false,"status":"done","key":"value","scope":"do:acct_42","fingerprint":"\\x01f09264405eb569cf02ead99ffd34dbc52ed94d6991ec7d55a3e7e355e4e449b9","owner":"host:1","operation":"charge","labels":{"order": "7"},"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x010122666972737422","format":1,"operation_named":true}$$);
INSERT INTO idem_leases SELECT * FROM json_populate_record(NULL::idem_leases, $${"token":7520547262539988411,"lease_until":"2026-12-26T21:54:39.104456+00:00","key":"renewed"}$$);
INSERT INTO idem_audit SELECT * FROM json_populate_record(NULL::idem_audit, $${"at":"2026-12-26T20:54:39.031394+00:00","key":"resolved","scope":"do:acct_42","action":"record_result","step":"","previous_state":"in_doubt","actor":"on-call","reason":"found at the provider"}$$);
INSERT INTO idem_steps SELECT * FROM json_populate_record(NULL::idem_steps, $${"started_at":"2026-12-26T20:54:39.133546+00:00","updated_at":"2026-12-26T20:54:39.143171+00:00","alive_until":null,"position":1,"revision":2,"kind":"step","key":"half-done","scope":"do:acct_42","name":"reserve","result":"\\x010122666972737422"}$$);
INSERT INTO idem_steps SELECT * FROM json_populate_record(NULL::idem_steps, $${"started_at":"2026-12-26T20:54:39.251769+00:00","updated_at":"2026-12-26T20:54:39.255472+00:00","alive_until":null,"position":1,"revision":2,"kind":"step","key":"half-done-encrypted","scope":"do:acct_42","name":"reserve","result":"\\x022e04b27cf4656d3f81a2b24a8fdf6a1511deaac2de150999fd4fc6dab5bcafee0d9fbf6371ae3aed"}$$);
INSERT INTO idem_steps SELECT * FROM json_populate_record(NULL::idem_steps, $${"started_at":"2026-12-26T20:54:39.261331+00:00","updated_at":"2026-12-26T20:54:39.263691+00:00","alive_until":null,"position":1,"revision":2,"kind":"step","key":"half-done-long-ago","scope":"do:acct_42","name":"reserve","result":"\\x010122666972737422"}$$);
INSERT INTO idem_steps SELECT * FROM json_populate_record(NULL::idem_steps, $${"started_at":"2026-12-26T20:54:39.28755+00:00","updated_at":"2026-12-26T20:54:39.28755+00:00","alive_until":null,"position":4,"revision":1,"kind":"decision","key":"half-undone","scope":"do:acct_42","name":"","result":"\\x01020d636172645f6465636c696e65646e6f2066756e6473"}$$);
INSERT INTO idem_steps SELECT * FROM json_populate_record(NULL::idem_steps, $${"started_at":"2026-12-26T20:54:39.286774+00:00","updated_at":"2026-12-26T20:54:39.287266+00:00","alive_until":null,"position":3,"revision":2,"kind":"step","key":"half-undone","scope":"do:acct_42","name":"reserve","result":"\\x010122666972737422"}$$);
INSERT INTO idem_steps SELECT * FROM json_populate_record(NULL::idem_steps, $${"started_at":"2026-12-26T20:54:39.28916+00:00","updated_at":"2026-12-26T20:54:39.291688+00:00","alive_until":null,"position":2,"revision":2,"kind":"undo","key":"half-undone","scope":"do:acct_42","name":"restock","result":"\\x01016e756c6c"}$$);
INSERT INTO idem_steps SELECT * FROM json_populate_record(NULL::idem_steps, $${"started_at":"2026-12-26T20:54:39.292784+00:00","updated_at":"2026-12-26T20:54:39.292784+00:00","alive_until":null,"position":1,"revision":1,"kind":"undo","key":"half-undone","scope":"do:acct_42","name":"refund","result":null}$$);
INSERT INTO idem_steps SELECT * FROM json_populate_record(NULL::idem_steps, $${"started_at":"2026-12-26T20:54:39.373436+00:00","updated_at":"2026-12-26T20:54:39.374212+00:00","alive_until":null,"position":1,"revision":2,"kind":"step","key":"operation-done","scope":"operation/operation-done:acct_42","name":"reserve","result":"\\x010122666972737422"}$$);
INSERT INTO idem_steps SELECT * FROM json_populate_record(NULL::idem_steps, $${"started_at":"2026-12-26T20:54:39.539957+00:00","updated_at":"2026-12-26T20:54:39.543111+00:00","alive_until":null,"position":1,"revision":2,"kind":"step","key":"operation-encrypted","scope":"operation/operation-encrypted:acct_42","name":"reserve","result":"\\x022e04b27cf848d20901dba25fdc70669f7175133e920c458e3931652e4ef3eed134254c566ca0dab3"}$$);
INSERT INTO idem_steps SELECT * FROM json_populate_record(NULL::idem_steps, $${"started_at":"2026-12-26T20:54:39.452313+00:00","updated_at":"2026-12-26T20:54:39.455129+00:00","alive_until":null,"position":1,"revision":2,"kind":"step","key":"operation-failed","scope":"operation/operation-failed:acct_42","name":"reserve","result":"\\x010122666972737422"}$$);
INSERT INTO idem_steps SELECT * FROM json_populate_record(NULL::idem_steps, $${"started_at":"2026-12-26T20:54:39.602871+00:00","updated_at":"2026-12-26T20:54:39.611779+00:00","alive_until":null,"position":1,"revision":2,"kind":"step","key":"operation-parked","scope":"operation/operation-parked:acct_42","name":"reserve","result":"\\x010122666972737422"}$$);
INSERT INTO idem_steps SELECT * FROM json_populate_record(NULL::idem_steps, $${"started_at":"2026-12-26T20:54:39.276649+00:00","updated_at":"2026-12-26T20:54:39.27707+00:00","alive_until":null,"position":1,"revision":2,"kind":"step","key":"step-declined","scope":"do:acct_42","name":"card","result":"\\x01020d636172645f6465636c696e65646e6f2066756e6473"}$$);
INSERT INTO idem_steps SELECT * FROM json_populate_record(NULL::idem_steps, $${"started_at":"2026-12-26T20:54:39.278374+00:00","updated_at":"2026-12-26T20:54:39.278685+00:00","alive_until":"2026-12-26T20:54:39.278685+00:00","position":1,"revision":2,"kind":"step","key":"step-unanswered","scope":"do:acct_42","name":"wire","result":null}$$);
INSERT INTO idem_operations SELECT * FROM json_populate_record(NULL::idem_operations, $${"due_at":"2026-12-26T20:54:39.5504+00:00","excused_attempts":0,"name":"operation-encrypted","key":"operation-encrypted","scope":"operation/operation-encrypted:acct_42","input":"\\x022e04b27c23052b0adf646362ee0bf0f59101e7644f56d279631949c563955a4420776999cefd1c278202c581a726099fad2170d6067cfa12fe482044510ec99f1cd5b2fc6a518f8dce2662839bc77dda9946ac1fe69de5b99a3f1b01ab"}$$);
INSERT INTO idem_operations SELECT * FROM json_populate_record(NULL::idem_operations, $${"due_at":"2026-12-26T20:54:39.473356+00:00","excused_attempts":0,"name":"operation-failed","key":"operation-failed","scope":"operation/operation-failed:acct_42","input":"\\x01017b2263656e7473223a393030373139393235343734303939332c2272617465223a302e312c226e6f7465223a22c3a9203c263e205c7532303238227d"}$$);
INSERT INTO idem_operations SELECT * FROM json_populate_record(NULL::idem_operations, $${"due_at":null,"excused_attempts":0,"name":"operation-parked","key":"operation-parked","scope":"operation/operation-parked:acct_42","input":"\\x01017b2263656e7473223a393030373139393235343734303939332c2272617465223a302e312c226e6f7465223a22c3a9203c263e205c7532303238227d"}$$);

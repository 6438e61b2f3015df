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

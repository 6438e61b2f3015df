-- pgidem: 000001_keys.up.sql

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

-- Lets idemctl tell the version.
CREATE TABLE IF NOT EXISTS idem_schema_migrations (version bigint NOT NULL PRIMARY KEY, dirty boolean NOT NULL);
DELETE FROM idem_schema_migrations;
INSERT INTO idem_schema_migrations (version, dirty) VALUES (1, false);

INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":6204974976509236515,"retention_ms":86400000,"created_at":"2026-12-26T19:17:19.06378+00:00","claimed_at":"2026-12-26T19:17:19.06378+00:00","updated_at":"2026-12-26T19:17:19.068598+00:00","lease_until":"2026-12-26T20:17:19.06378+00:00","retry_until":"2026-12-27T19:17:19.06378+00:00","expires_at":"2026-12-27T19:17:19.068598+00:00","attempts":1,"at_most_once":false,"status":"done","key":"connect-error","scope":"http:acct_42","fingerprint":"\\x01f140688c1027a22fc448b19a9976b3e1729767c23fea14cf48eb7f5771fe8ebc","owner":"host:1","operation":"POST /shop.Till/Charge","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x0110900300010c436f6e74656e742d5479706501306170706c69636174696f6e2f70726f746f3b206d657373616765747970653d676f6f676c652e7270632e537461747573000106416476696365010463616c6c080912086e6f2066756e6473"}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":9000740969189778825,"retention_ms":86400000,"created_at":"2026-12-26T19:17:19.070258+00:00","claimed_at":"2026-12-26T19:17:19.070258+00:00","updated_at":"2026-12-26T19:17:19.070968+00:00","lease_until":"2026-12-26T20:17:19.070258+00:00","retry_until":"2026-12-27T19:17:19.070258+00:00","expires_at":"2026-12-27T19:17:19.070968+00:00","attempts":1,"at_most_once":false,"status":"open","key":"connect-failed","scope":"http:acct_42","fingerprint":"\\x01f140688c1027a22fc448b19a9976b3e1729767c23fea14cf48eb7f5771fe8ebc","owner":"host:1","operation":"POST /shop.Till/Charge","labels":null,"last_error":"the handler answered with status 500","steps_started":null,"steps_finished":null,"result":null}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":5713672921345765871,"retention_ms":86400000,"created_at":"2026-12-26T19:17:19.044673+00:00","claimed_at":"2026-12-26T19:17:19.044673+00:00","updated_at":"2026-12-26T19:17:19.045484+00:00","lease_until":"2026-12-26T20:17:19.044673+00:00","retry_until":"2026-12-27T19:17:19.044673+00:00","expires_at":"2026-12-27T19:17:19.045484+00:00","attempts":1,"at_most_once":false,"status":"done","key":"connect-message","scope":"http:acct_42","fingerprint":"\\x01f140688c1027a22fc448b19a9976b3e1729767c23fea14cf48eb7f5771fe8ebc","owner":"host:1","operation":"POST /shop.Till/Charge","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x0110c80100020442616e6b01056e6f7274680c436f6e74656e742d54797065013a6170706c69636174696f6e2f70726f746f3b206d657373616765747970653d676f6f676c652e70726f746f6275662e537472696e6756616c756500010641647669636501046b6565700a056669727374"}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":8686891291290178677,"retention_ms":86400000,"created_at":"2026-12-26T19:17:19.098731+00:00","claimed_at":"2026-12-26T19:17:19.098731+00:00","updated_at":"2026-12-26T19:17:19.119218+00:00","lease_until":"2026-12-26T20:17:19.098731+00:00","retry_until":"2026-12-27T19:17:19.098731+00:00","expires_at":"2026-12-27T19:17:19.119218+00:00","attempts":1,"at_most_once":false,"status":"done","key":"fiber-error","scope":"http:acct_42","fingerprint":"\\x010f049dafd6a6d4f8a90e2335081da905b6a18461d61b1cf37b480c9005018138","owner":"host:1","operation":"POST /charges/café","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x011092030001084c6f636174696f6e010a2f636861726765732f3100006e6f2066756e6473"}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":4234273832189712511,"retention_ms":86400000,"created_at":"2026-12-26T19:17:19.148803+00:00","claimed_at":"2026-12-26T19:17:19.148803+00:00","updated_at":"2026-12-26T19:17:19.149851+00:00","lease_until":"2026-12-26T20:17:19.148803+00:00","retry_until":"2026-12-27T19:17:19.148803+00:00","expires_at":"2026-12-27T19:17:19.149851+00:00","attempts":1,"at_most_once":false,"status":"open","key":"fiber-failed","scope":"http:acct_42","fingerprint":"\\x010f049dafd6a6d4f8a90e2335081da905b6a18461d61b1cf37b480c9005018138","owner":"host:1","operation":"POST /charges/café","labels":null,"last_error":"the handler answered with status 500","steps_started":null,"steps_finished":null,"result":null}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":2455932790954948375,"retention_ms":86400000,"created_at":"2026-12-26T19:17:19.072199+00:00","claimed_at":"2026-12-26T19:17:19.072199+00:00","updated_at":"2026-12-26T19:17:19.072904+00:00","lease_until":"2026-12-26T20:17:19.072199+00:00","retry_until":"2026-12-27T19:17:19.072199+00:00","expires_at":"2026-12-27T19:17:19.072904+00:00","attempts":1,"at_most_once":false,"status":"done","key":"fiber-json","scope":"http:acct_42","fingerprint":"\\x01f57563c26f21508b7fb82c9362d58dc6b21f896a096b3b59ec4121a71db2a07c","owner":"host:1","operation":"POST /charges/café","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x0110c90100020c436f6e74656e742d54797065011f6170706c69636174696f6e2f6a736f6e3b20636861727365743d7574662d38084c6f636174696f6e010a2f636861726765732f31000022666972737422"}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":5295410756635971815,"retention_ms":86400000,"created_at":"2026-12-26T19:17:19.085732+00:00","claimed_at":"2026-12-26T19:17:19.085732+00:00","updated_at":"2026-12-26T19:17:19.092832+00:00","lease_until":"2026-12-26T20:17:19.085732+00:00","retry_until":"2026-12-27T19:17:19.085732+00:00","expires_at":"2026-12-27T19:17:19.092832+00:00","attempts":1,"at_most_once":false,"status":"done","key":"fiber-multipart","scope":"http:acct_42","fingerprint":"\\x01e4076c9754f95920f6cd11717188bd759c56d7ba1184fc2d97fa161936a6db8e","owner":"host:1","operation":"POST /charges/café","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x0110c90100020c436f6e74656e742d54797065011f6170706c69636174696f6e2f6a736f6e3b20636861727365743d7574662d38084c6f636174696f6e010a2f636861726765732f31000022666972737422"}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":3914069559313475837,"retention_ms":86400000,"created_at":"2026-12-26T19:17:19.121357+00:00","claimed_at":"2026-12-26T19:17:19.121357+00:00","updated_at":"2026-12-26T19:17:19.12724+00:00","lease_until":"2026-12-26T20:17:19.121357+00:00","retry_until":"2026-12-27T19:17:19.121357+00:00","expires_at":"2026-12-27T19:17:19.12724+00:00","attempts":1,"at_most_once":false,"status":"done","key":"fiber-stream","scope":"http:acct_42","fingerprint":"\\x010f049dafd6a6d4f8a90e2335081da905b6a18461d61b1cf37b480c9005018138","owner":"host:1","operation":"POST /charges/café","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x0110c8010001084c6f636174696f6e010a2f636861726765732f31000073747265616d6564"}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":9199290723899367893,"retention_ms":86400000,"created_at":"2026-12-26T19:17:19.130866+00:00","claimed_at":"2026-12-26T19:17:19.130866+00:00","updated_at":"2026-12-26T19:17:19.138761+00:00","lease_until":"2026-12-26T20:17:19.130866+00:00","retry_until":"2026-12-27T19:17:19.130866+00:00","expires_at":"2026-12-27T19:17:19.138761+00:00","attempts":1,"at_most_once":false,"status":"done","key":"fiber-too-large","scope":"http:acct_42","fingerprint":"\\x010f049dafd6a6d4f8a90e2335081da905b6a18461d61b1cf37b480c9005018138","owner":"host:1","operation":"POST /charges/café","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x0110c90101020c436f6e74656e742d54797065011f6170706c69636174696f6e2f6a736f6e3b20636861727365743d7574662d38084c6f636174696f6e010a2f636861726765732f310000"}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":2850575277350927415,"retention_ms":86400000,"created_at":"2026-12-26T19:17:18.951592+00:00","claimed_at":"2026-12-26T19:17:18.951592+00:00","updated_at":"2026-12-26T19:17:18.952795+00:00","lease_until":"2026-12-26T20:17:18.951592+00:00","retry_until":"2026-12-27T19:17:18.951592+00:00","expires_at":"2026-12-27T19:17:18.952795+00:00","attempts":1,"at_most_once":false,"status":"done","key":"grpc-error","scope":"http:acct_42","fingerprint":"\\x01f140688c1027a22fc448b19a9976b3e1729767c23fea14cf48eb7f5771fe8ebc","owner":"host:1","operation":"POST /shop.Till/Charge","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x0110900300020442616e6b01056e6f7274680c436f6e74656e742d5479706501306170706c69636174696f6e2f70726f746f3b206d657373616765747970653d676f6f676c652e7270632e53746174757300010a4164766963652d42696e010200ff080912086e6f2066756e64731a3b0a28747970652e676f6f676c65617069732e636f6d2f676f6f676c652e7270632e4572726f72496e666f120f0a0d434152445f4445434c494e4544"}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":8985276511245044293,"retention_ms":86400000,"created_at":"2026-12-26T19:17:19.014207+00:00","claimed_at":"2026-12-26T19:17:19.014207+00:00","updated_at":"2026-12-26T19:17:19.022478+00:00","lease_until":"2026-12-26T20:17:19.014207+00:00","retry_until":"2026-12-27T19:17:19.014207+00:00","expires_at":"2026-12-27T19:17:19.022478+00:00","attempts":1,"at_most_once":false,"status":"open","key":"grpc-failed","scope":"http:acct_42","fingerprint":"\\x01f140688c1027a22fc448b19a9976b3e1729767c23fea14cf48eb7f5771fe8ebc","owner":"host:1","operation":"POST /shop.Till/Charge","labels":null,"last_error":"the handler answered with status 500","steps_started":null,"steps_finished":null,"result":null}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":208743231077519823,"retention_ms":86400000,"created_at":"2026-12-26T19:17:18.933859+00:00","claimed_at":"2026-12-26T19:17:18.933859+00:00","updated_at":"2026-12-26T19:17:18.948077+00:00","lease_until":"2026-12-26T20:17:18.933859+00:00","retry_until":"2026-12-27T19:17:18.933859+00:00","expires_at":"2026-12-27T19:17:18.948077+00:00","attempts":1,"at_most_once":false,"status":"done","key":"grpc-message","scope":"http:acct_42","fingerprint":"\\x01f140688c1027a22fc448b19a9976b3e1729767c23fea14cf48eb7f5771fe8ebc","owner":"host:1","operation":"POST /shop.Till/Charge","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x0110c80100020442616e6b01056e6f7274680c436f6e74656e742d54797065013a6170706c69636174696f6e2f70726f746f3b206d657373616765747970653d676f6f676c652e70726f746f6275662e537472696e6756616c756500010a4164766963652d42696e010200ff0a056669727374"}$$);
INSERT INTO idem_keys SELECT * FROM json_populate_record(NULL::idem_keys, $${"token":4569114519916139451,"retention_ms":86400000,"created_at":"2026-12-26T19:17:18.986556+00:00","claimed_at":"2026-12-26T19:17:18.986556+00:00","updated_at":"2026-12-26T19:17:18.995173+00:00","lease_until":"2026-12-26T20:17:18.986556+00:00","retry_until":"2026-12-27T19:17:18.986556+00:00","expires_at":"2026-12-27T19:17:18.995173+00:00","attempts":1,"at_most_once":false,"status":"done","key":"grpc-too-large","scope":"http:acct_42","fingerprint":"\\x01f140688c1027a22fc448b19a9976b3e1729767c23fea14cf48eb7f5771fe8ebc","owner":"host:1","operation":"POST /shop.Till/Charge","labels":null,"last_error":null,"steps_started":null,"steps_finished":null,"result":"\\x0110c80101020442616e6b01056e6f7274680c436f6e74656e742d54797065013a6170706c69636174696f6e2f70726f746f3b206d657373616765747970653d676f6f676c652e70726f746f6275662e537472696e6756616c756500010a4164766963652d42696e010200ff"}$$);

DROP VIEW idem_key_states;
DROP TABLE idem_audit;
DROP TABLE idem_leases;
DROP TABLE idem_keys;

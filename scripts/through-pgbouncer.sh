#!/usr/bin/env bash
# Runs a command with IDEM_TEST_DATABASE_URL naming a PgBouncer in transaction mode, in front of
# the server that libpq's variables name.
set -euo pipefail

port=${PGBOUNCER_PORT:-26432}
dir=$(mktemp -d)
cat >"$dir/pgbouncer.ini" <<INI
[databases]
* = host=$PGHOST port=$PGPORT user=$PGUSER password=$PGPASSWORD

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $port
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 40
max_client_conn = 1000
INI
as_user=()
if [[ $EUID == 0 ]]; then as_user=(--user nobody); fi

PATH=$PATH:/usr/sbin pgbouncer --quiet "${as_user[@]}" "$dir/pgbouncer.ini" &
pgbouncer=$!
trap 'kill $pgbouncer; rm -r "$dir"' EXIT
timeout 30 sh -c "until pg_isready -q -h 127.0.0.1 -p $port; do sleep 0.1; done"

# PgBouncer before 1.21 cannot keep prepared statements.
export IDEM_TEST_DATABASE_URL="postgres://$PGUSER@127.0.0.1:$port/postgres?sslmode=disable&default_query_exec_mode=exec"
env -u PGHOST -u PGPORT -u PGUSER -u PGPASSWORD -u PGDATABASE "$@"

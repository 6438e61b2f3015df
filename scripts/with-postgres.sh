#!/usr/bin/env bash
# Runs a command with IDEM_TEST_DATABASE_URL naming a new server, whose programs are in the directory $1.
# The packages then share it, which is faster than a server each. It runs as root, on a machine of its own.
set -euo pipefail
bin=$1 port=26433
shift

dir=$(mktemp -d)
chown nobody "$dir"
as_nobody() { (cd "$dir" && runuser -u nobody -- "$@" >/dev/null); }

as_nobody "$bin/initdb" --auth=trust --username=postgres --encoding=UTF8 --no-locale --no-sync data
as_nobody "$bin/pg_ctl" start -D data -l log -o "-p $port -h 127.0.0.1 -k '' -c max_connections=500"
trap 'as_nobody "$bin/pg_ctl" stop -D data -m immediate; rm -r "$dir"' EXIT

IDEM_TEST_POSTGRES_BIN=$bin IDEM_TEST_DATABASE_URL="postgres://postgres@127.0.0.1:$port/postgres?sslmode=disable" "$@"

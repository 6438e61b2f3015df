# docs/design.md says what each target needs.

MODULES := $(patsubst %/go.mod,%,$(wildcard ./go.mod contrib/*/go.mod examples/go.mod test/go.mod))

# The core's packages, but for those whose tests send no SQL. The adapters send none of their own.
SQL_PACKAGES = $(shell go list ./... | grep -vE '/(docs|fingerprint|journal|jsonvalue|response|seal|transport)$$')

# The target vet checks what go test would. Tests wait much, so each target runs more at once than CI has cores.
GO_TEST := go test -vet=off -timeout 30m

.PHONY: check static test race example vet lint generate generated modules installable api postgres pgbouncer citus fuzz bench opsbench chaos release

check: static race example

static: vet lint generated modules installable api

test:
	go test work

race:
	$(GO_TEST) -parallel 3 -race work

example:
	go run ./examples/checkout

vet:
	go build work
	go vet -tags citus work

lint: bin/golangci-lint
	bin/golangci-lint run $(addsuffix /...,$(MODULES))

generate: bin/sqlc
	bin/sqlc generate
	bin/sqlc generate -f test/interop/orms/sqlcdb/sqlc.yaml

generated: bin/sqlc
	bin/sqlc diff
	bin/sqlc diff -f test/interop/orms/sqlcdb/sqlc.yaml

# Users get each module without the workspace.
modules:
	for module in $(MODULES); do (cd $$module && export GOWORK=off && go mod tidy -diff && go build ./...) || exit 1; done

installable:
	scripts/check-install.sh

api: bin/apidiff
	scripts/check-api.sh

postgres:
	$(GO_TEST) -parallel 4 -count=1 $(SQL_PACKAGES) ./test/formats ./test/faults/histories

pgbouncer:
	pg_virtualenv -t -o max_connections=500 -o fsync=on scripts/through-pgbouncer.sh \
		$(GO_TEST) -parallel 4 -count=1 $(SQL_PACKAGES) ./test/faults/crash ./test/faults/outages ./test/interop/orms ./test/interop/transactions

citus:
	go test -count=1 -p 1 -tags citus ./test/interop/citus
	go test -count=1 -p 1 -tags citus -run Citus ./test/formats ./test/faults/upgrade

fuzz:
	scripts/fuzz.sh

bench:
	go run ./test/benchmarks/bench $(ARGS)

opsbench:
	go run ./test/benchmarks/opsbench $(ARGS)

chaos:
	go run ./test/faults/chaos -ops 100000 -faults 200 -seed 1 $(ARGS)

release:
	scripts/release.sh $(VERSION)

bin/sqlc: PACKAGE := github.com/sqlc-dev/sqlc/cmd/sqlc
bin/golangci-lint: PACKAGE := github.com/golangci/golangci-lint/v2/cmd/golangci-lint
bin/apidiff: PACKAGE := golang.org/x/exp/cmd/apidiff
bin/%: tools/go.mod
	GOWORK=off CGO_ENABLED=0 go build -C tools -race=false -o ../$@ $(PACKAGE)

package testdb

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	embeddedpostgres "github.com/fergusstrange/embedded-postgres/v2"
	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/modules/postgres"
	"go.uber.org/goleak"
)

const (
	urlVariable    = "IDEM_TEST_DATABASE_URL"
	binDirVariable = "IDEM_TEST_POSTGRES_BIN"

	maxConnections = "500"
	nobody         = 65534 // Postgres refuses to run as root
)

// reaperConnection is testcontainers' way to have a container removed when this process dies.
var reaperConnection = goleak.IgnoreAnyFunction("github.com/testcontainers/testcontainers-go.(*Reaper).connect.func1")

// Start returns the URL of a Postgres server, and a function that stops it: the server that
// IDEM_TEST_DATABASE_URL names; else a container, if Docker answers; else a child process.
// A server that it started also stops when this process dies.
func Start(ctx context.Context) (url string, stop func() error, err error) {
	if url := os.Getenv(urlVariable); url != "" {
		return url, func() error { return nil }, nil
	}
	start := startProcess
	if os.Getenv(binDirVariable) == "" && exec.CommandContext(ctx, "docker", "info").Run() == nil {
		start = startContainer
	}
	if url, stop, err = start(context.WithoutCancel(ctx)); err != nil {
		return "", nil, fmt.Errorf("could not start Postgres: install it, start Docker, or set %s: %w", urlVariable, err)
	}
	return url, stop, nil
}

func startContainer(ctx context.Context) (string, func() error, error) {
	container, err := postgres.Run(ctx, "postgres:18-alpine",
		postgres.BasicWaitStrategies(), testcontainers.WithCmd("postgres", "-c", "max_connections="+maxConnections))
	if err != nil {
		return "", nil, err
	}
	url, err := container.ConnectionString(ctx, "sslmode=disable")
	return url, func() error { return testcontainers.TerminateContainer(container) }, err
}

// startProcess runs the installed Postgres, or else the one that embedded-postgres downloads.
func startProcess(ctx context.Context) (string, func() error, error) {
	supervisor, err := exec.CommandContext(ctx, "go", "tool", "-n", "embedded-postgres").Output()
	if err != nil {
		return "", nil, fmt.Errorf("`go tool -n embedded-postgres`, which needs to run inside the checkout: %w", err)
	}
	cfg := embeddedpostgres.DefaultConfig().Port(0).Encoding("UTF8").Logger(io.Discard).
		Supervisor(strings.TrimSpace(string(supervisor))).
		StartParameters(map[string]string{"max_connections": maxConnections})
	if os.Geteuid() == 0 {
		cfg = cfg.RunAs(embeddedpostgres.User{UID: nobody, GID: nobody})
	}
	if dir, err := BinDir(); err == nil {
		version, err := exec.CommandContext(ctx, filepath.Join(dir, "postgres"), "--version").Output()
		if err != nil {
			return "", nil, err
		}
		major := regexp.MustCompile(`\d+`).FindString(string(version))
		cfg = cfg.Provider(embeddedpostgres.LocalProvider(filepath.Dir(dir))).Version(embeddedpostgres.PostgresVersion(major + ".0.0"))
	}
	server := embeddedpostgres.NewDatabase(cfg)
	if err := server.StartContext(ctx); err != nil {
		return "", nil, err
	}
	return server.ConnectionURL(), server.Close, nil
}

// BinDir returns the directory of an installed Postgres's programs: IDEM_TEST_POSTGRES_BIN; else
// Debian's newest; else the one of the initdb on PATH.
func BinDir() (string, error) {
	if dir := os.Getenv(binDirVariable); dir != "" {
		return dir, nil
	}
	if debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(debian) > 0 {
		return filepath.Dir(slices.Max(debian)), nil
	}
	initdb, err := exec.LookPath("initdb")
	if err != nil {
		return "", errors.New("no Postgres is installed: install it, or set " + binDirVariable + " to the directory of its programs")
	}
	initdb, err = filepath.EvalSymlinks(initdb)
	return filepath.Dir(initdb), err
}

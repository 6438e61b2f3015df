package main

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgidem/pgidem/idem"
	"github.com/pgidem/pgidem/internal/seal"
)

const (
	exitFailed      = 1
	exitUsage       = 2
	exitAttention   = 3
	exitNotFound    = 4
	exitRefused     = 5
	exitInterrupted = 130
)

const exitCodesHelp = `Exit codes:
  0    success
  1    failure, such as an unreachable database
  2    bad flags or arguments
  3    a check found something: stuck --exit-code, migrate status, doctor
  4    no such key, or --all matched nothing
  5    a change was refused or not confirmed
  130  interrupted`

type exitError struct {
	error
	code int
}

func (e *exitError) Unwrap() error { return e.error }

func withExit(code int, err error) error {
	if err == nil {
		return nil
	}
	return &exitError{err, code}
}

func usageErrorf(format string, args ...any) error {
	return withExit(exitUsage, fmt.Errorf(format, args...))
}

// rejected gives code to an error with which the Client has refused a request. An outage, an
// unreadable result and an error that has a code of its own keep theirs.
func rejected(code int, err error) error {
	if errors.Is(err, idem.ErrUnavailable) || errors.Is(err, idem.ErrUnreadable) || exitCode(err) != exitFailed {
		return err
	}
	return withExit(code, err)
}

func exitCode(err error) int {
	if exit, ok := errors.AsType[*exitError](err); ok {
		return exit.code
	}
	switch {
	case errors.Is(err, idem.ErrInvalidKey):
		return exitUsage
	case errors.Is(err, idem.ErrNotFound):
		return exitNotFound
	default:
		return exitFailed
	}
}

// A usage error repeats what was typed, and that may be a connection string in the wrong place.
var (
	passwordInURL     = regexp.MustCompile(`(://[^:/]*:).*@`)
	passwordInSetting = regexp.MustCompile(`(?i)(password\s*=).*`)
)

// explain words an error as one line, with the fix where the library cannot know it.
func explain(err error) string {
	text := oneLine(strings.TrimPrefix(err.Error(), "pgidem: "))
	text = passwordInURL.ReplaceAllString(text, "${1}xxxxx@")
	text = passwordInSetting.ReplaceAllString(text, "${1}xxxxx")
	_, unreachable := errors.AsType[*pgconn.ConnectError](err)
	switch {
	case unreachable && errors.Is(err, idem.ErrUnavailable):
		return "check that Postgres is running, and --database-url or DATABASE_URL: " + text
	case errors.Is(err, seal.ErrMissingKey):
		return text + ", in " + encryptionKeysVariable + " or --encryption-keys-file"
	default:
		return text
	}
}

package idem

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/schema"
)

const (
	defaultLease     = 30 * time.Second
	defaultRetention = 24 * time.Hour
	defaultMaxRun    = 15 * time.Minute

	defaultRecoverEvery  = 2 * time.Second
	defaultMaxRecovering = 64

	minInterval = 10 * time.Millisecond // of a lease, and between background chores
)

// Config configures a [Client]. The zero value is ready for production.
type Config struct {
	// Schema is the schema that holds pgidem's tables, spelt exactly and without quotes.
	// By default the connection's search_path decides.
	Schema string

	// Lease is how long a key stays in progress after its holder has died. The lease is renewed while
	// the work runs, so the work may take longer. At least 10 milliseconds. Default: 30 seconds.
	Lease time.Duration

	// Retention is how long a result is kept after it was saved. Then the key is new again. Half-done
	// work may be retried for as long, and is then in doubt. So keep Retention within the time for
	// which providers remember their keys. Default: 24 hours.
	Retention time.Duration

	// MaxRun is how long work may run. Then its context ends and its lease is no longer renewed.
	// Default: 15 minutes.
	MaxRun time.Duration

	// PruneEvery is how often, at least, expired keys are deleted in the background. Instances take
	// turns at it, and half-done work is never deleted. If PruneEvery is negative, this instance
	// deletes no key. Default: soon after the first call, and then about every minute while there are
	// calls.
	PruneEvery time.Duration

	// RecoverEvery is how often, at least, this instance looks for abandoned keys of the operations
	// that it has registered. If RecoverEvery is negative, this instance leaves those keys to others.
	// Default: 2 seconds.
	RecoverEvery time.Duration

	// MaxRecovering is how many keys of each operation this instance retries at once, after they
	// have failed or crashed. Default: 64.
	MaxRecovering int

	// EncryptionKeys turns on AES-256-GCM encryption of results and of operations' inputs. Each key is
	// 32 random bytes. The first key encrypts, and all of them decrypt. To rotate, deploy the new key
	// last in the list, and then deploy it first. A result whose key is missing gives [ErrUnreadable],
	// and its work does not run again.
	EncryptionKeys [][]byte

	// Logger receives warnings about takeovers, lost leases and unsaved results.
	// Default: [slog.Default].
	Logger *slog.Logger

	// Hooks observe calls, for metrics and traces.
	Hooks Hooks
}

func (cfg Config) check() error {
	schemaErr := schema.Check(cfg.Schema)
	if schemaErr != nil {
		schemaErr = fmt.Errorf("pgidem: Config.Schema: %w", schemaErr)
	}
	return errors.Join(
		schemaErr,
		checkDuration("Config.Lease", cfg.Lease, minInterval),
		checkDuration("Config.Retention", cfg.Retention, time.Millisecond),
		checkDuration("Config.MaxRun", cfg.MaxRun, time.Millisecond),
		checkDuration("Config.PruneEvery", max(cfg.PruneEvery, 0), minInterval),
		checkDuration("Config.RecoverEvery", max(cfg.RecoverEvery, 0), minInterval),
		checkCount("Config.MaxRecovering", cfg.MaxRecovering),
	)
}

func checkCount(field string, value int) error {
	if value < 0 {
		return fmt.Errorf("pgidem: %s is %d: it must be positive, or zero for the default", field, value)
	}
	return nil
}

// checkDuration's lower bound catches a count of seconds that lacks its unit.
func checkDuration(field string, value, least time.Duration) error {
	if value != 0 && (value < least || value > engine.MaxRetention) {
		return fmt.Errorf("pgidem: %s is %v: it must be between %v and 100 years, or zero for the default", field, value, least)
	}
	return nil
}

// requireDuration is checkDuration for a value that has no default.
func requireDuration(field string, value time.Duration) error {
	if value < time.Millisecond || value > engine.MaxRetention {
		return fmt.Errorf("pgidem: %s is %v: it must be between 1ms and 100 years", field, value)
	}
	return nil
}

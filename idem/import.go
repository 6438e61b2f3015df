package idem

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"time"

	"github.com/pgidem/pgidem/internal/engine"
	"github.com/pgidem/pgidem/internal/fingerprint"
	"github.com/pgidem/pgidem/internal/operator"
	"github.com/pgidem/pgidem/internal/store"
)

// An ImportedKey is work that finished before the application used pgidem.
type ImportedKey struct {
	Scope, Key string // as the application will send them

	// Input is the [Request.Input] that a retry must have. Nil needs [ImportOptions.AnyInput]:
	// for a request without an input, give json.RawMessage("null").
	// Keys of the "http" and "webhook" namespaces take none.
	Input any

	// Result is what a retry gets. Nothing here can check that it decodes into what the
	// application's function returns.
	Result Saved

	// FinishedAt is when the retention begins. A zero or future time counts as the start of the import.
	FinishedAt time.Time

	Operation string
	Labels    map[string]string
}

// ImportOptions configure [Client.Import].
type ImportOptions struct {
	// Namespace is the entry point that retries will come through, as in [Call]. Default: "do".
	Namespace string

	// Retention is how long each key lasts. Default: [Config.Retention]. Webhooks, whose senders
	// redeliver for much longer, have no default.
	Retention time.Duration

	// AnyInput accepts keys without an Input, which then replay to a request with any input.
	// The "http" namespace needs it.
	AnyInput bool

	// ExactKeys accepts keys and scopes with quotes or spaces around them. By default they are
	// refused: a table of raw headers has such keys, and no retry would find them.
	ExactKeys bool

	// DryRun checks every row, and stores none.
	DryRun bool

	// Progress is called after each batch with the counts so far.
	Progress func(ImportReport)
}

// An ImportReport counts the Rows that [Client.Import] has read. Each was Imported, or left out as
// Existing or as Expired. A dry run counts only Rows and Expired.
type ImportReport = operator.ImportReport

// Import stores finished keys from another system, so that a retry across the cut-over replays.
// It replaces a stored key only if that has expired, so it is safe to repeat and to run beside
// live traffic. It holds one batch of rows in memory.
//
// Import stops at the first row that is bad or comes with an error, and names that row. The earlier
// rows are stored. The report is valid even if there is an error.
func (c *Client) Import(ctx context.Context, rows iter.Seq2[ImportedKey, error], opts ImportOptions) (ImportReport, error) {
	namespace := cmp.Or(engine.Namespace(opts.Namespace), engine.Do)
	switch err := namespace.Check(); {
	case err != nil:
		return ImportReport{}, err
	case rows == nil:
		return ImportReport{}, errors.New("pgidem: the rows to import are nil")
	case namespace == engine.Agent:
		return ImportReport{}, errors.New("pgidem: an agent's intents cannot be imported: only pgidem makes their IDs")
	case namespace == engine.Webhook && opts.Retention == 0:
		return ImportReport{}, errors.New("pgidem: webhook keys need a retention: give the handler's, which is 35 days by default")
	case opts.Retention < 0 || opts.Retention > engine.MaxRetention:
		return ImportReport{}, fmt.Errorf("pgidem: Retention is %v, and must be between zero and 100 years", opts.Retention)
	}
	keys := func(yield func(store.Finished, error) bool) {
		number := 0
		for row, readErr := range rows {
			number++
			key, err := row.stored(namespace)
			switch err = cmp.Or(readErr, err, opts.checkMeant(namespace, row)); {
			case err != nil && row.Key == "":
				err = fmt.Errorf("pgidem: row %d: %w", number, err)
			case err != nil:
				err = fmt.Errorf("pgidem: row %d, with the key %.80q: %w", number, row.Key, err)
			}
			if !yield(key, err) {
				return
			}
		}
	}
	job := operator.Import{Retention: cmp.Or(opts.Retention, engine.Of(c).Config().Retention), DryRun: opts.DryRun, Progress: opts.Progress}
	return job.Run(ctx, engine.Of(c), keys)
}

// checkMeant refuses a row that could be stored, but would probably answer the wrong retries.
func (opts ImportOptions) checkMeant(namespace engine.Namespace, k ImportedKey) error {
	switch {
	case !opts.ExactKeys && (wrapped.MatchString(k.Key) || wrapped.MatchString(k.Scope)):
		return errors.New("the key or the scope has quotes or spaces around it: trim them, or set ExactKeys (--exact-keys) if the application sends them too")
	case !opts.AnyInput && k.Input == nil && namespace != engine.Webhook:
		return errors.New("it has no input, so a request with any input would get its result: set AnyInput (--any-input) to accept that")
	}
	return nil
}

// wrapped matches text in quotes, or with a space or an invisible character at one end.
var wrapped = regexp.MustCompile(`^".*"$|^'.*'$|^[\pZ\p{Cf}]|[\pZ\p{Cf}]$`)

func (k ImportedKey) stored(namespace engine.Namespace) (key store.Finished, err error) {
	if err := cmp.Or(checkKey(k.Key), engine.CheckFilter(k.Operation, []string{k.Scope}, k.Labels)); err != nil {
		return key, err
	}
	key = store.Finished{Operation: k.Operation, Labels: k.Labels, At: k.FinishedAt}
	key.Key, key.Scope = k.Key, namespace.StoredScope(k.Scope)
	if key.Fingerprint, err = k.fingerprint(namespace); err != nil {
		return key, err
	}
	key.Result, err = k.Result.encode(namespace == engine.HTTP, false)
	return key, err
}

func (k ImportedKey) fingerprint(namespace engine.Namespace) ([]byte, error) {
	switch named := namespace == engine.HTTP || namespace == engine.Webhook; {
	case named && k.Scope == "":
		return nil, fmt.Errorf("the scope is empty, and no %s key's is: give the caller's scope, or the webhook's name", namespace)
	case named && k.Input != nil:
		return nil, fmt.Errorf("%s keys are imported without an input: leave it out", namespace)
	case namespace == engine.Webhook:
		return fingerprint.Bytes(nil), nil // every webhook event has this fingerprint
	case k.Input == nil:
		return fingerprint.Any(), nil
	}
	sum, err := fingerprint.Value(k.Input)
	if err != nil {
		return nil, fmt.Errorf("the input cannot be fingerprinted: %w", err)
	}
	return sum, nil
}

package operator

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/pgidem/pgidem/internal/journal"
	"github.com/pgidem/pgidem/internal/result"
	"github.com/pgidem/pgidem/internal/store"
)

var keyCreated = time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)

// shownKey has finished the step "charge", and started "mail".
func shownKey(state store.State) store.Record {
	return store.Record{
		Version: store.Version{State: state}, Attempts: 1, CreatedAt: keyCreated, ReadAt: keyCreated.Add(time.Hour), Retention: 24 * time.Hour,
		Steps: []store.Step{
			{Record: journal.Record{Name: "charge", StartedAt: keyCreated, Result: []byte{1}}},
			{Record: journal.Record{Name: "mail", StartedAt: keyCreated}},
		},
	}
}

func TestWhatAnOperatorMayDoWithAKey(t *testing.T) {
	reserved := shownKey(store.StateOpen)
	reserved.Attempts = 0
	parked, undoable, decided := shownKey(store.StateInDoubt), shownKey(store.StateOpen), shownKey(store.StateInDoubt)
	parked.Registered, decided.Registered = &store.Registered{}, &store.Registered{}
	undoable.Steps = append(undoable.Steps, store.Step{Record: journal.Record{Name: "refund", Kind: journal.KindUndo}})
	value, declined, lost := result.EncodeJSON([]byte("1")), result.EncodeFinal(&result.FinalError{Code: "declined"}), result.EncodeFailure(errors.New("NaN"))
	decided.Steps = append(decided.Steps, store.Step{Record: journal.Record{Kind: journal.KindDecision, Result: declined}})
	twoBarred, shipped, strict := shownKey(store.StateInDoubt), shownKey(store.StateInDoubt), undoable
	twoBarred.Steps[0].Result, twoBarred.Retention = nil, time.Minute
	shipped.Registered, shipped.Steps[1].Irreversible, strict.AtMostOnce = &store.Registered{}, true, true
	covered := shownKey(store.StateInDoubt)
	covered.Retention, covered.Steps = time.Minute, append(covered.Steps, store.Step{Record: journal.Record{Name: "card", Parent: "charge", StartedAt: keyCreated}})
	recorded := func(action, step string, after time.Duration) []store.AuditRow {
		return []store.AuditRow{{Action: action, Step: step, At: keyCreated.Add(after)}}
	}
	for name, tc := range map[string]struct {
		action, step string
		replace      bool
		key          store.Record
		history      []store.AuditRow
		replaced     []byte
		want         store.Status
		refusal      string
	}{
		"reopen stuck":       {action: AuditReopen, key: shownKey(store.StateStuck), want: store.StatusOpen},
		"reopen in doubt":    {action: AuditReopen, key: shownKey(store.StateInDoubt), want: store.StatusOpen},
		"reopen open":        {action: AuditReopen, key: shownKey(store.StateOpen), want: store.StatusOpen},
		"reopen running":     {action: AuditReopen, key: shownKey(store.StateRunning), refusal: "live lease"},
		"reopen done":        {action: AuditReopen, key: shownKey(store.StateDone), refusal: "nothing to resolve"},
		"reopen revoked":     {action: AuditReopen, key: shownKey(store.StateRevoked), refusal: "nothing to resolve"},
		"reopen expired":     {action: AuditReopen, key: shownKey(store.StateExpired), refusal: "nothing to resolve"},
		"reopen reserved":    {action: AuditReopen, key: reserved, refusal: "never attempted"},
		"record in doubt":    {action: AuditRecordResult, key: shownKey(store.StateInDoubt), want: store.StatusDone},
		"record done":        {action: AuditRecordResult, key: shownKey(store.StateDone), refusal: "nothing to resolve"},
		"an unfinished step": {action: AuditRecordStep, step: "mail", key: shownKey(store.StateStuck), want: store.StatusOpen},
		"a finished step":    {action: AuditRecordStep, step: "charge", key: shownKey(store.StateStuck), refusal: "has its result already"},
		"an unknown step":    {action: AuditRecordStep, step: "ship", key: shownKey(store.StateStuck), refusal: `["mail"]`},
		"delete done":        {action: AuditDelete, key: shownKey(store.StateDone)},
		"delete reserved":    {action: AuditDelete, key: reserved},
		"delete running":     {action: AuditDelete, key: shownKey(store.StateRunning), refusal: "live lease"},

		"reopen two unknown steps":             {action: AuditReopen, key: twoBarred, refusal: "settle each by itself"},
		"reopen beside one in a finished step": {action: AuditReopen, key: covered, want: store.StatusOpen},
		"one of them did not run":              {action: AuditNotRun, step: "mail", key: twoBarred, want: store.StatusOpen},
		"a finished one did not":               {action: AuditNotRun, step: "charge", key: parked, refusal: "has its result already"},
		"abort after the point of no return":   {action: AuditAbort, key: shipped, refusal: `irreversible step "mail"`},
		"abort under AtMostOnce":               {action: AuditAbort, key: strict, want: store.StatusInDoubt},

		"retry parked":       {action: AuditRetry, key: parked, want: store.StatusOpen},
		"retry being undone": {action: AuditRetry, key: decided, want: store.StatusOpen},
		"retry a key of Do":  {action: AuditRetry, key: undoable, refusal: "only its caller"},
		"retry done":         {action: AuditRetry, key: shownKey(store.StateDone), refusal: "the key is done"},
		"abort parked":       {action: AuditAbort, key: parked, want: store.StatusOpen},
		"abort with an undo": {action: AuditAbort, key: undoable, want: store.StatusOpen},
		"abort without one":  {action: AuditAbort, key: shownKey(store.StateStuck), refusal: "has no undo"},
		"abort twice":        {action: AuditAbort, key: decided, refusal: "being undone already"},
		"abort running":      {action: AuditAbort, key: shownKey(store.StateRunning), refusal: "live lease"},

		"replace a lost result":  {action: AuditRecordResult, replace: true, key: shownKey(store.StateDone), replaced: lost, want: store.StatusDone},
		"replace a key's error":  {action: AuditRecordResult, replace: true, key: shownKey(store.StateDone), replaced: declined, refusal: "none to replace"},
		"replace a lost step":    {action: AuditRecordStep, step: "charge", replace: true, key: parked, replaced: lost, want: store.StatusOpen},
		"replace a step's error": {action: AuditRecordStep, step: "charge", replace: true, key: parked, replaced: declined, want: store.StatusOpen},
		"replace a step's value": {action: AuditRecordStep, step: "charge", replace: true, key: parked, replaced: value, refusal: "none to replace"},

		"replace an operator's result": {
			action: AuditRecordResult, replace: true, key: shownKey(store.StateDone),
			history: recorded(AuditRecordResult, "", time.Hour), want: store.StatusDone,
		},
		"replace the work's result": {action: AuditRecordResult, replace: true, key: shownKey(store.StateDone), refusal: "none to replace"},
		"replace a result of the key's earlier life": {
			action: AuditRecordResult, replace: true, key: shownKey(store.StateDone),
			history: recorded(AuditRecordResult, "", -time.Hour), refusal: "none to replace",
		},
		"replace an expired result": {
			action: AuditRecordResult, replace: true, key: shownKey(store.StateExpired),
			history: recorded(AuditRecordResult, "", time.Hour), refusal: "no retry will read",
		},
		"replace an operator's step": {
			action: AuditRecordStep, step: "charge", replace: true, key: shownKey(store.StateOpen),
			history: recorded(AuditRecordStep, "charge", time.Hour), want: store.StatusOpen,
		},
		"replace another step": {
			action: AuditRecordStep, step: "charge", replace: true, key: shownKey(store.StateOpen),
			history: recorded(AuditRecordStep, "mail", time.Hour), refusal: "none to replace",
		},
		"replace a step of a done key": {
			action: AuditRecordStep, step: "charge", replace: true, key: shownKey(store.StateDone),
			history: recorded(AuditRecordStep, "charge", time.Hour), refusal: "no retry will read",
		},
		"replace a reopening": {
			action: AuditReopen, replace: true, key: shownKey(store.StateOpen),
			history: recorded(AuditReopen, "", time.Hour), refusal: "none to replace",
		},
	} {
		change := Change{Audit: store.Audit{Action: tc.action, Step: tc.step}, Revision: Revision(tc.key.Version), Replace: tc.replace}
		status, err := change.judge(tc.key, tc.history, tc.replaced)
		if tc.refusal == "" && (err != nil || status != tc.want) {
			t.Errorf("%s: %q, %v; want %q", name, status, err, tc.want)
		}
		if tc.refusal != "" && (err == nil || !strings.Contains(err.Error(), tc.refusal)) {
			t.Errorf("%s: %v; want a refusal with %q", name, err, tc.refusal)
		}
	}
}

func TestAChangeIsForTheRevisionThatWasShown(t *testing.T) {
	change := Change{Audit: store.Audit{Action: AuditDelete}, Revision: Revision(shownKey(store.StateStuck).Version)}
	for name, write := range map[string]func(*store.Record){
		"a new holder": func(key *store.Record) { key.Token++ },
		"a new status": func(key *store.Record) { key.Status = store.StatusDone },
		"any write":    func(key *store.Record) { key.UpdatedAt = keyCreated },
	} {
		key := shownKey(store.StateStuck)
		write(&key)
		if _, err := change.judge(key, nil, nil); !errors.Is(err, ErrChanged) {
			t.Errorf("after %s: %v; want ErrChanged", name, err)
		}
	}
}

func TestWhatASweepDoesWithAKey(t *testing.T) {
	plain, halfDone, early := SweepRule{}, SweepRule{HalfDone: true}, SweepRule{BeforeRetention: true}
	all := SweepRule{HalfDone: true, BeforeRetention: true}
	for _, tc := range []struct {
		rule                           SweepRule
		state                          store.State
		stepStarted, recent, retryOver bool
		want                           Fate
	}{
		{rule: plain, state: store.StateExpired, retryOver: true, want: Deleted},
		{rule: plain, state: store.StateExpired, retryOver: true, recent: true, want: KeptRecent},
		{rule: plain, state: store.StateExpired, want: KeptWithinRetention},
		{rule: plain, state: store.StateDone, stepStarted: true, retryOver: true, want: KeptWithinRetention},
		{rule: plain, state: store.StateOpen, retryOver: true, want: KeptWithinRetention},
		{rule: plain, state: store.StateOpen, stepStarted: true, want: KeptHalfDone},
		{rule: plain, state: store.StateInDoubt, retryOver: true, recent: true, want: KeptHalfDone},
		{rule: early, state: store.StateAwaiting, stepStarted: true, want: KeptAwaiting},
		{rule: halfDone, state: store.StateAwaiting, stepStarted: true, want: KeptWithinRetention},
		{rule: halfDone, state: store.StateInDoubt, retryOver: true, want: DeletedHalfDone},
		{rule: halfDone, state: store.StateStuck, want: KeptWithinRetention},
		{rule: early, state: store.StateDone, want: Deleted},
		{rule: early, state: store.StateRevoked, want: Deleted},
		{rule: early, state: store.StateStuck, want: KeptHalfDone},
		{rule: all, state: store.StateOpen, stepStarted: true, want: DeletedHalfDone},
		{rule: all, state: store.StateStuck, recent: true, want: KeptRecent},
		{rule: all, state: store.StateRunning, retryOver: true, want: KeptRunning},
	} {
		if got := tc.rule.FateOf(tc.state, tc.stepStarted, tc.recent, tc.retryOver); got != tc.want {
			t.Errorf("%+v: got fate %d", tc, got)
		}
	}
}

func TestARetryIsOfferedUnlessItWouldParkTheKeyAgain(t *testing.T) {
	decision := store.Step{Record: journal.Record{Kind: journal.KindDecision, Result: []byte{1}}}
	for name, tc := range map[string]struct {
		mail           journal.Record // unknown, and past its time
		decided, parks bool
	}{
		"a step":                      {parks: true},
		"a StepOnce":                  {mail: journal.Record{Mode: journal.ModeOnce}},
		"undoing a step":              {decided: true},
		"undoing a step with an undo": {mail: journal.Record{Undo: "recall"}, decided: true, parks: true},
		"an undo":                     {mail: journal.Record{Kind: journal.KindUndo}, decided: true, parks: true},
	} {
		key := shownKey(store.StateInDoubt)
		tc.mail.Name, tc.mail.StartedAt = "mail", keyCreated
		key.Retention, key.Steps[1].Record = time.Minute, tc.mail
		if tc.decided {
			key.Steps = append(key.Steps, decision)
		}
		if got := parksAgain(key); got != tc.parks {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

package engine

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/pgidem/pgidem/internal/fingerprint"
	"github.com/pgidem/pgidem/internal/store"
)

func TestWhatARequestMayDoWithTheKeyThatItFinds(t *testing.T) {
	type verdict struct {
		action
		error
	}
	var (
		replaces, replays, resumes = verdict{action: replace}, verdict{action: replay}, verdict{action: resume}
		mismatch, inProgress       = verdict{refuse, ErrMismatch}, verdict{refuse, ErrInProgress}
		inDoubt, notReserved       = verdict{refuse, ErrInDoubt}, verdict{refuse, ErrNotReserved}
	)
	stored := fingerprint.Bytes([]byte("20"))
	requests := [4]Request{
		{Fingerprint: stored},
		{Fingerprint: fingerprint.Bytes([]byte("200"))},
		{Fingerprint: stored, AtMostOnce: true},
		{Fingerprint: stored, MustExist: true},
	}
	for state, verdicts := range map[store.State][4]verdict{
		store.StateNone:    {replaces, replaces, replaces, notReserved},
		store.StateExpired: {replaces, replaces, replaces, notReserved},
		store.StateRevoked: {notReserved, notReserved, notReserved, notReserved},
		store.StateDone:    {replays, mismatch, replays, replays},
		store.StateRunning: {inProgress, mismatch, inProgress, inProgress},
		store.StateOpen:    {resumes, mismatch, resumes, resumes},
		store.StateStuck:   {resumes, mismatch, inDoubt, resumes},
		store.StateInDoubt: {inDoubt, mismatch, inDoubt, inDoubt},
		"of a later date":  {inDoubt, mismatch, inDoubt, inDoubt},
	} {
		for i, want := range verdicts {
			got, err := judge(&requests[i], store.Row{State: state, Fingerprint: stored})
			if got != want.action || !errors.Is(err, want.error) {
				t.Errorf("request %d on a key that is %q: %d, %v; want %+v", i, state, got, err, want)
			}
		}
	}
	if got, err := judge(&requests[0], store.Row{State: store.StateDone, Fingerprint: []byte{200}}); got != refuse || !errors.Is(err, ErrUnreadable) {
		t.Errorf("a fingerprint in an unknown format: %d, %v", got, err)
	}
}

func TestHowAnAttemptLeavesItsKey(t *testing.T) {
	for _, c := range []struct {
		how                         How
		usual, atMostOnce, takeover store.Status
	}{
		{Succeeded, store.StatusDone, store.StatusDone, store.StatusDone},
		{Declined, store.StatusDone, store.StatusDone, store.StatusDone},
		{Unencodable, store.StatusDone, store.StatusDone, store.StatusDone},
		{Undone, store.StatusDone, store.StatusDone, store.StatusDone},
		{Waiting, store.StatusOpen, store.StatusOpen, store.StatusStuck},
		{InDoubt, store.StatusInDoubt, store.StatusInDoubt, store.StatusInDoubt},
		{Failed, store.StatusOpen, store.StatusInDoubt, store.StatusStuck},
		{HadNoEffect, store.StatusOpen, store.StatusOpen, store.StatusStuck},
		{Crashed, store.StatusStuck, store.StatusInDoubt, store.StatusStuck},
	} {
		got := [3]store.Status{statusAfter(c.how, false, false), statusAfter(c.how, true, false), statusAfter(c.how, false, true)}
		if want := [3]store.Status{c.usual, c.atMostOnce, c.takeover}; got != want {
			t.Errorf("ending %d: %s, want %s", c.how, got, want)
		}
	}
}

func TestWhatAnAttemptsEvidenceMakesOfItsEnding(t *testing.T) {
	errStep, errOther := errors.New("step"), errors.New("other")
	seen, cut := failure{err: errStep}, failure{err: errStep, cutShort: true}
	after := func(s unfinishedStep) evidence { return evidence{unfinished: []unfinishedStep{s}} }
	strictlyAfter := func(f failure) evidence {
		return evidence{atMostOnce: true, unfinished: []unfinishedStep{{failure: f}}}
	}
	declined, byStatus := Ending{How: Declined, Err: errOther}, Ending{How: HadNoEffect, Err: errOther}
	for name, c := range map[string]struct {
		evidence
		said Ending
		want How
	}{
		"a mark on the step's error":       {strictlyAfter(cut), Failure(NotRun(errStep)), HadNoEffect},
		"a mark on another error":          {strictlyAfter(seen), Failure(NotRun(errOther)), Failed},
		"a status after a step's error":    {strictlyAfter(seen), byStatus, HadNoEffect},
		"a status after a cancelled step":  {strictlyAfter(cut), byStatus, Failed},
		"declined after a step's error":    {strictlyAfter(seen), declined, Declined},
		"declined after a cancelled step":  {strictlyAfter(cut), declined, Failed},
		"the same where steps may repeat":  {after(unfinishedStep{failure: cut}), declined, Declined},
		"declined after a cancelled Once":  {after(unfinishedStep{cut, true, true}), declined, Failed},
		"declined before an earlier Once":  {evidence{unasked: "wire"}, declined, InDoubt},
		"failed before it":                 {evidence{unasked: "wire"}, Failure(errOther), Failed},
		"declined beside a timeout":        {evidence{atMostOnce: true}, Ending{How: Declined, Err: context.DeadlineExceeded}, Failed},
		"failed after a Once without Find": {after(unfinishedStep{seen, true, false}), Failure(errStep), InDoubt},
		"a success despite it":             {after(unfinishedStep{seen, true, false}), Success(nil), Succeeded},
		"a success after a halt":           {evidence{halted: &Ending{How: Waiting}}, Success(nil), Waiting},
		"a crash after a halt":             {evidence{halted: &Ending{How: Waiting}}, Crash(nil), Crashed},
		"the last attempt fails":           {evidence{lastAttempt: true}, Failure(NotRun(errOther)), InDoubt},
		"the last attempt waits":           {evidence{lastAttempt: true}, Ending{How: Waiting}, Waiting},
	} {
		if got := c.endingOf(c.said); got.How != c.want || IsNotRun(got.Err) {
			t.Errorf("%s: %+v, want %d and no mark", name, got, c.want)
		}
	}
}

func TestTheRetryDelayDoublesUpToItsCap(t *testing.T) {
	for _, c := range []struct {
		first    time.Duration
		failures int
		want     time.Duration
	}{{time.Second, 1, time.Second}, {time.Second, 4, 8 * time.Second}, {time.Second, 1000, maxRetryDelay}, {time.Hour, 3, time.Hour}} {
		if got := retryDelay(c.first, c.failures); got != c.want {
			t.Errorf("%+v: %v", c, got)
		}
	}
}

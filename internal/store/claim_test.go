package store_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/pgidem/pgidem/internal/store"
	"github.com/pgidem/pgidem/internal/testkit"
)

// A crowd's jobs travel as sets. Each must get its own answer: odd keys belong to another token.
func TestEachOfACrowdGetsItsOwnAnswer(t *testing.T) {
	r := newRig(t)
	const crowd = 64
	for i := 1; i < crowd; i += 2 {
		r.must(r.store.Save(t.Context(), done(r.win(strconv.Itoa(i)), "earlier "+strconv.Itoa(i))))
	}
	r.proxy.SetDelay(20 * time.Millisecond)
	testkit.Together(crowd, func(i int) {
		c, taken := r.newClaim(strconv.Itoa(i)), i%2 == 1
		row, err := r.store.Claim(t.Context(), c)
		if err != nil || (row.Token != c.Token) != taken || taken && string(row.Result) != "earlier "+c.Key {
			t.Errorf("the claim of %d found %+v: %v", i, row, err)
		}
		var want error
		if taken {
			want = store.ErrNotHeld
		}
		renewErr, saveErr := r.store.Renew(t.Context(), c.Hold), r.store.Save(t.Context(), done(c, "new "+c.Key))
		if !errors.Is(renewErr, want) || !errors.Is(saveErr, want) {
			t.Errorf("%d: Renew = %v and Save = %v, want %v", i, renewErr, saveErr, want)
		}
	})
	if right := r.Count("idem_keys WHERE encode(result, 'escape') = (ARRAY['new ', 'earlier '])[1 + key::int % 2] || key"); right != crowd {
		t.Errorf("%d keys have the right result", right)
	}
	if min(r.claims.Load(), r.saves.Load(), r.renewals.Load()) < 2 {
		t.Errorf("the largest sets had %d claims, %d saves and %d renewals", r.claims.Load(), r.saves.Load(), r.renewals.Load())
	}
}

func TestEachKeyOfAGroupKeepsItsOwnColumns(t *testing.T)       { sendGroups(t, 2) }
func TestKeysOfAGroupShareTheColumnsThatAreAlike(t *testing.T) { sendGroups(t, 1) }

// sendGroups claims and releases keys whose columns come in so many variants, and checks each row.
func sendGroups(t *testing.T, variants int) {
	r := newRig(t)
	r.proxy.SetDelay(20 * time.Millisecond) // so that jobs wait for each other, and travel together
	const keys = 40
	testkit.Together(keys, func(i int) {
		v := 1 + i%variants
		c, text := r.newClaim(strconv.Itoa(i)), strconv.Itoa(v)
		c.Scope, c.Operation, c.Labels, c.Retention = ":"+text, text, `{"v": `+text+`}`, time.Duration(v)*time.Hour
		c.OperationNamed, c.AtMostOnce = v == 1, v == 1
		_, claimErr := r.store.Claim(t.Context(), c)
		status := []store.Status{store.StatusOpen, store.StatusStuck}[v-1]
		if err := errors.Join(claimErr, r.store.Save(t.Context(), &store.Save{Hold: c.Hold, Status: status, Error: text, Retention: c.Retention})); err != nil {
			t.Error(err)
		}
	})
	right := r.Count(fmt.Sprintf(`idem_keys, LATERAL (SELECT 1 + key::int %% %d) AS variant (v)
			WHERE (scope, operation, labels ->> 'v', last_error) = (':' || v, v::text, v::text, v::text)
				AND (operation_named, at_most_once, status = 'open') = (v = 1, v = 1, v = 1)
				AND retention_ms = v * 3600000 AND expires_at - updated_at = v * interval '1 h'`, variants))
	if right != keys || r.claims.Load() < 3 || r.saves.Load() < 3 {
		t.Errorf("%d of %d keys are right, from groups of up to %d claims and %d saves", right, keys, r.claims.Load(), r.saves.Load())
	}
}

func TestATakeoverFencesTheHolderUntilItIsHandedBack(t *testing.T) {
	r := newRig(t)
	holder := r.win("k")
	rival := r.takeOver("k")
	if renewErr, saveErr := r.store.Renew(t.Context(), holder.Hold), r.store.Save(t.Context(), done(holder, "late")); !errors.Is(renewErr, store.ErrNotHeld) || !errors.Is(saveErr, store.ErrNotHeld) {
		t.Errorf("Renew = %v, Save = %v", renewErr, saveErr)
	}
	r.must(r.store.HandBack(t.Context(), rival))
	r.wantState("k", "stuck")
	r.must(r.store.Save(t.Context(), done(holder, "in time")))
	r.wantState("k", "done")
}

func TestOnlyAReleaseThatWentUnansweredIsExcusedForMissing(t *testing.T) {
	r := newRig(t)
	holder := r.win("k")
	r.takeOver("k")
	release := func() *store.Save { return &store.Save{Hold: holder.Hold, Status: store.StatusOpen, Error: "marker"} }
	answered := r.store.Save(t.Context(), release())
	r.proxy.DropReplyTo("marker")
	unanswered := r.store.Save(t.Context(), release())
	r.proxy.DropReplyTo("marker")
	result := r.store.Save(t.Context(), done(holder, "marker"))
	if !errors.Is(answered, store.ErrNotHeld) || unanswered != nil || !errors.Is(result, store.ErrNotHeld) {
		t.Errorf("an answered release got %v, an unanswered one %v, and an unanswered result %v", answered, unanswered, result)
	}
}

func TestAClaimThatIsHandedBackLeavesNoKey(t *testing.T) {
	r := newRig(t)
	r.must(r.store.HandBack(t.Context(), r.win("k")))
	r.wantState("k", "none")
}

func TestAClaimThatArrivesAfterItWasHandedBackIsBarred(t *testing.T) {
	r := newRig(t)
	r.win("prepares the statement")
	held := r.proxy.HoldRequest("the-key")
	c := r.win("the-key") // by its second send
	r.must(r.store.HandBack(t.Context(), c))
	(<-held)()
	r.wantState("the-key", "expired")

	next := r.newClaim("the-key")
	bar, err := r.store.Claim(t.Context(), next)
	r.must(err)
	if row, err := r.store.Replace(t.Context(), next, bar); err != nil || row.Token != next.Token {
		t.Errorf("the next claim found %+v: %v", row, err)
	}
}

func TestAnOpenTransactionsClaimMakesOthersAskAgain(t *testing.T) {
	r := newRig(t)
	tx, err := r.store.BeginOn(t.Context(), store.DB{}, 0)
	r.must(err)
	defer tx.Abort(t.Context())
	first, second := r.newClaim("k"), r.newClaim("k")
	_, err = tx.Claim(t.Context(), first)
	r.must(err)
	if _, err := r.store.Claim(t.Context(), second); !errors.Is(err, store.ErrBusy) || second.MayHold() {
		t.Errorf("got %v, and MayHold is %v", err, second.MayHold())
	}
	r.must(tx.SaveOwn(t.Context(), done(first, "result")))
	r.must(tx.Commit(t.Context()))
	if row, err := r.store.Claim(t.Context(), second); err != nil || string(row.Result) != "result" {
		t.Errorf("after the commit it found %+v: %v", row, err)
	}
}

func TestALargeResultIsReadApart(t *testing.T) {
	r := newRig(t)
	large, c := strings.Repeat("x", 1<<20), r.win("k")
	r.must(r.store.Save(t.Context(), done(c, large)))
	row, err := r.store.Claim(t.Context(), r.newClaim("k"))
	r.must(err)
	if result, err := r.store.LoadResult(t.Context(), c.ID, row); err != nil || row.Result != nil || string(result) != large {
		t.Errorf("%d bytes came with the claim, and %d after it: %v", len(row.Result), len(result), err)
	}
	r.must(r.store.Forget(t.Context(), c.Hold))
	if _, err := r.store.LoadResult(t.Context(), c.ID, row); !errors.Is(err, store.ErrBusy) {
		t.Errorf("after the key was deleted: %v", err)
	}
}

func TestAReservationIsOpenForItsTimeAndStaysRevoked(t *testing.T) {
	r := newRig(t)
	reserve := func(ctx context.Context, key string) store.Row {
		row, err := r.store.Reserve(ctx, r.newClaim(key), time.Minute)
		r.must(err)
		return row
	}
	reserve(t.Context(), "left")
	_, err := r.store.Revoke(t.Context(), r.newClaim("revoked"), reserve(t.Context(), "revoked"))
	r.must(err)
	r.wantState("left", "open")
	r.Age(2 * time.Minute)
	r.wantState("left", "expired")
	if row := reserve(t.Context(), "revoked"); row.State != store.StateRevoked {
		t.Errorf("a second reservation found %+v", row)
	}
}

// Postgres takes any setting with a dot in its name, so it can be sent the statements that are meant for Citus.
func TestTheStatementsForCitusClaimReplayAndReplace(t *testing.T) {
	r := newRig(t)
	database := r.Pool.Config().ConnConfig.Database
	r.Exec("ALTER DATABASE " + database + " SET citus.version = '13'; ALTER DATABASE " + database + " SET citus.propagate_set_commands = 'none'")
	other, err := url.Parse(r.URL)
	r.must(err)
	other.Path = "/postgres" // sessions that a pooler keeps would lack the settings
	testkit.Exec(t, testkit.Connect(t, other.String()), "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = $1", database)
	r.Pool.Reset()

	r.proxy.SetDelay(10 * time.Millisecond)
	testkit.Together(40, func(i int) {
		first, second := r.newClaim(strconv.Itoa(i)), r.newClaim(strconv.Itoa(i))
		first.Recoverable, first.Input = i%2 == 1, []byte("input")
		won, firstErr := r.store.Claim(t.Context(), first)
		saveErr := r.store.Save(t.Context(), done(first, "result"))
		seen, secondErr := r.store.Claim(t.Context(), second)
		replaced, replaceErr := r.store.Replace(t.Context(), second, seen)
		if err := errors.Join(firstErr, saveErr, secondErr, replaceErr); err != nil || won.Token != first.Token ||
			string(seen.Result) != "result" || seen.Resumable != first.Recoverable || replaced.Token != second.Token {
			t.Errorf("the claims found %+v, %+v and %+v: %v", won, seen, replaced, err)
		}
	})
	// Only the insert for Citus takes its time from the transaction, which a group shares.
	if r.Count("idem_states WHERE state = 'running'") != 40 || r.Count("(SELECT DISTINCT created_at FROM idem_keys) AS times") == 40 {
		t.Error("the keys are not running, or were inserted as for Postgres")
	}
}

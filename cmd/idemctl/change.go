package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pgidem/pgidem/idem"
)

// auditFlags fill an audit record.
type auditFlags struct{ idem.Change }

func (f *auditFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.Reason, "reason", "", "the `text` that says why, for the audit record")
	flags.StringVar(&f.Actor, "actor", "", "the `name` of who decided, for the audit record (default: user@host)")
	flags.BoolVar(&f.DryRun, "dry-run", false, "say what would happen, and change nothing")
}

func (f *auditFlags) change() (idem.Change, error) {
	if strings.TrimSpace(f.Reason) == "" {
		return idem.Change{}, usageErrorf("--reason is missing: say why, for the audit record")
	}
	change := f.Change
	change.Actor = cmp.Or(change.Actor, defaultActor())
	return change, nil
}

func defaultActor() string {
	name := fmt.Sprint("uid ", os.Getuid()) // all that a container may know
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, _ := os.Hostname() // the name alone is still a clue
	return name + "@" + host
}

// changeFlags are those of the commands that change one key.
type changeFlags struct {
	scopeFlags
	auditFlags
	revision string
	yes      bool
}

func (f *changeFlags) addTo(cmd *cobra.Command) {
	f.addWithoutRevisionTo(cmd)
	cmd.Flags().StringVar(&f.revision, "revision", "", "fail unless the key still has this `revision`, as printed by show")
}

func (f *changeFlags) addWithoutRevisionTo(cmd *cobra.Command) {
	f.scopeFlags.addTo(cmd)
	f.auditFlags.addTo(cmd)
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask")
}

// A keyChange is what a command does to one key.
type keyChange struct {
	question        string
	caveat          func(idem.KeyDetail) string // may be nil; said before the question, or else after the change
	becomes         idem.State                  // empty if the state stays
	undoes, reopens bool                        // see stateAfter
	records         *idem.Saved                 // shown before the question
	apply           func(client *idem.Client, ctx context.Context, id idem.KeyID, revision string, change idem.Change) error
}

// stateAfter returns the state that the change leaves. Work under AtMostOnce that is to be undone stays
// in doubt until it is reopened, since collecting its undos runs it again.
func (c keyChange) stateAfter(k idem.KeyDetail) idem.State {
	if c.becomes == idem.StateOpen && k.AtMostOnce && (c.undoes || isDecided(k)) && !c.reopens {
		return idem.StateInDoubt
	}
	return cmp.Or(c.becomes, k.State)
}

// changedKey is the JSON of a keyChange.
type changedKey struct {
	idem.KeyID
	PreviousState idem.State `json:"previous_state"`
	State         idem.State `json:"state"`
	DryRun        bool       `json:"dry_run"`
}

// changeKey finds the key, checks the change, asks, and makes it if the key is still as it was shown.
func (a *app) changeKey(cmd *cobra.Command, key string, f *changeFlags, c keyChange) error {
	ctx := cmd.Context()
	change, err := f.change()
	if err != nil {
		return err
	}
	return a.withClient(ctx, func(client *idem.Client) error {
		seen, err := a.findOne(ctx, client, key, f.within())
		if err != nil {
			return rejected(exitRefused, err)
		}
		if c.records != nil {
			if err := a.checkMayStore(ctx, client, seen.Namespace); err != nil {
				return err
			}
		}
		revision := cmp.Or(strings.ToLower(f.revision), seen.Revision)
		var caveat string
		if c.caveat != nil {
			caveat = c.caveat(seen)
		}
		asks := !f.yes && !change.DryRun
		if asks {
			trial := change
			trial.DryRun = true
			if err := c.apply(client, ctx, seen.KeyID, revision, trial); err != nil {
				return rejected(exitRefused, err)
			}
			writeKey(a.stderr, newShownKey(seen, nil))
			writeSaved(a.stderr, "TO RECORD", c.records)
			a.note("")
			if err := a.confirm(ctx, strings.TrimSpace(caveat+" "+c.question)); err != nil {
				return err
			}
		}
		if err := c.apply(client, ctx, seen.KeyID, revision, change); err != nil {
			return rejected(exitRefused, err)
		}
		if !asks && caveat != "" {
			a.note("%s", caveat)
		}
		changed := changedKey{seen.KeyID, seen.State, c.stateAfter(seen), change.DryRun}
		return a.print(changed, func(w io.Writer) { changed.write(w, isOperation(seen)) })
	})
}

func (c changedKey) write(w io.Writer, isOperation bool) {
	switch stays := c.State == c.PreviousState; {
	case c.DryRun && stays:
		line(w, "Key %s would accept that. Nothing was changed.", c.Key)
	case c.DryRun:
		line(w, "Key %s is %s, and would be %s. Nothing was changed.", c.Key, c.PreviousState, c.State)
	case stays:
		line(w, "Key %s has accepted that.", c.Key)
	default:
		line(w, "Key %s was %s, and is now %s.", c.Key, c.PreviousState, c.State)
	}
	switch {
	case c.DryRun:
	case c.State == idem.StateOpen && isOperation:
		line(w, "An instance that has registered its operation goes on with it.")
	case c.State == idem.StateOpen:
		line(w, "Nothing runs until its caller retries with the same key.")
	case c.State == idem.StateInDoubt:
		line(w, "It is still in doubt: `idemctl show` says what you can do next.")
	}
}

func (a *app) findOne(ctx context.Context, client *idem.Client, key string, within idem.Within) (idem.KeyDetail, error) {
	found, err := lookUp(ctx, client, key, idem.LookupOptions{Within: within})
	found = slices.DeleteFunc(found, func(k idem.KeyDetail) bool { return k.State == idem.StateDeleted })
	switch {
	case err != nil:
		return idem.KeyDetail{}, err
	case len(found) == 0:
		return idem.KeyDetail{}, idem.ErrNotFound
	case found[0].Key != key:
		return idem.KeyDetail{}, withExit(exitNotFound, fmt.Errorf("there is no key %q, but there is %q: leave out the spaces or quotes around it", key, found[0].Key))
	case len(found) == 1:
		return found[0], nil
	}
	rows := [][]string{{"SCOPE", "NAMESPACE", "STATE", "OPERATION", "AGE"}}
	for _, k := range found {
		rows = append(rows, []string{formatScope(k.Scope), k.Namespace, string(k.State), k.Operation, formatAge(k.AgeSeconds)})
	}
	table(a.stderr, rows)
	return idem.KeyDetail{}, errors.New("these scopes all have the key: pick one with --scope and --namespace")
}

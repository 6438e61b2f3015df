package main

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/pgidem/pgidem/idem"
)

var stateMeanings = map[idem.State]string{
	idem.StateRunning: "an attempt holds a live lease",
	idem.StateDone:    "a retry gets the saved result",
	idem.StateOpen:    "a retry runs, after any finished steps",
	idem.StateStuck:   "its holder died, and a retry takes over",
	idem.StateInDoubt: "retries are refused until `idemctl resolve` settles it",
	idem.StateRevoked: "the intent was taken back",
	idem.StateExpired: "past its retention, so new again",
	idem.StateDeleted: "only its audit records remain",
}

func writeKey(w io.Writer, k shownKey) {
	table(w, summaryRows(k.KeyInfo))
	section(w, []string{"TIME", "EVENT"}, timelineRows(k.KeyDetail))

	var steps, downstream, audit [][]string
	for _, step := range k.Steps {
		steps = append(steps, []string{step.Name, formatTime(step.StartedAt), cmp.Or(formatTime(step.FinishedAt), "not finished")})
	}
	for _, name := range slices.Sorted(maps.Keys(k.DownstreamKeys)) {
		downstream = append(downstream, []string{name, k.DownstreamKeys[name]})
	}
	for _, r := range k.Audit {
		audit = append(audit, []string{formatTime(r.At), strings.TrimSpace(r.Action + " " + r.Step), string(r.PreviousState), r.Actor, r.Reason})
	}
	section(w, []string{"STEP", "STARTED", "FINISHED"}, steps)
	section(w, []string{"CALL", "DOWNSTREAM KEY"}, downstream)
	section(w, []string{"AUDIT", "ACTION", "WAS", "ACTOR", "REASON"}, audit)

	for _, step := range k.Steps {
		writeSaved(w, "RESULT OF STEP "+step.Name, step.Result)
	}
	writeSaved(w, "RESULT", k.Result)
}

func section(w io.Writer, header []string, rows [][]string) {
	if len(rows) > 0 {
		line(w, "")
		table(w, append([][]string{header}, rows...))
	}
}

func summaryRows(k idem.KeyInfo) [][]string {
	rows := [][]string{
		{"Key", k.Key},
		{"Scope", formatScope(k.Scope)},
		{"Namespace", k.Namespace},
		{"State", fmt.Sprintf("%s (%s)", k.State, stateMeanings[k.State])},
	}
	if k.State == idem.StateDeleted {
		return rows
	}
	attempts := strconv.Itoa(k.Attempts)
	if k.AtMostOnce {
		attempts += " (at most once)"
	}
	return append(rows, [][]string{
		{"Revision", k.Revision},
		{"Operation", k.Operation},
		{"Owner", k.Owner},
		{"Age", formatAge(k.AgeSeconds)},
		{"Attempts", attempts},
		{"Labels", formatLabels(k.Labels)},
		{"Last error", k.LastError},
	}...)
}

func timelineRows(k idem.KeyDetail) [][]string {
	type event struct {
		at   time.Time
		what string
	}
	events := []event{{k.CreatedAt, "created"}, {k.ClaimedAt, fmt.Sprintf("attempt %d began", k.Attempts)}}
	for _, step := range k.Steps {
		events = append(events, event{step.StartedAt, "step " + step.Name + " started"}, event{step.FinishedAt, "step " + step.Name + " finished"})
	}
	lastWrite, lease := "last written", "lease ran out"
	switch k.State {
	case idem.StateDone:
		lastWrite = "result saved"
	case idem.StateRunning:
		lease = "lease ends, unless it is renewed"
	}
	events = append(events, event{k.UpdatedAt, lastWrite}, event{k.LeaseUntil, lease}, event{k.ExpiresAt, "retention ends"})
	if k.State != idem.StateInDoubt {
		events = append(events, event{k.RetryUntil, "in doubt, if still unfinished"})
	}
	slices.SortStableFunc(events, func(a, b event) int { return a.at.Compare(b.at) })

	var rows [][]string
	for _, e := range events {
		if !e.at.IsZero() {
			rows = append(rows, []string{formatTime(e.at), e.what})
		}
	}
	return rows
}

func writeSaved(w io.Writer, title string, saved *idem.Saved) {
	if saved == nil {
		return
	}
	line(w, "")
	line(w, "%s", title)
	switch {
	case saved.Response != nil:
		writeResponse(w, saved.Response)
	case saved.Error != nil:
		line(w, "final error %s: %s", saved.Error.Code, saved.Error.Message)
	default:
		writeLines(w, string(saved.Value))
	}
}

func writeResponse(w io.Writer, r *idem.SavedResponse) {
	line(w, "HTTP %d %s", r.Status, http.StatusText(r.Status))
	for _, name := range slices.Sorted(maps.Keys(r.Header)) {
		for _, value := range r.Header[name] {
			line(w, "%s: %s", name, value)
		}
	}
	line(w, "")
	switch {
	case r.TooLarge:
		line(w, "(the body was too large to keep)")
	case !utf8.Valid(r.Body):
		line(w, "(%d bytes that are not text, as base64)", len(r.Body))
		line(w, "%s", base64.StdEncoding.EncodeToString(r.Body))
	default:
		writeLines(w, string(r.Body))
	}
}

// writeLines indents, so that a user's lines cannot pass for idemctl's own.
func writeLines(w io.Writer, text string) {
	for each := range strings.Lines(text) {
		line(w, "  %s", strings.TrimSuffix(each, "\n"))
	}
}

package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pgidem/pgidem/idem"
)

// formatAge keeps the two largest units.
func formatAge(seconds float64) string {
	const minute, hour, day = 60, 60 * 60, 24 * 60 * 60
	switch s := int64(seconds); {
	case s < minute:
		return fmt.Sprintf("%ds", s)
	case s < hour:
		return fmt.Sprintf("%dm%ds", s/minute, s%minute)
	case s < day:
		return fmt.Sprintf("%dh%dm", s/hour, s%hour/minute)
	default:
		return fmt.Sprintf("%dd%dh", s/day, s%day/hour)
	}
}

func formatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format("2006-01-02T15:04:05.000Z")
}

func formatBytes(bytes int64) string {
	size, units := float64(bytes)/1024, []string{"KiB", "MiB", "GiB", "TiB"}
	for size >= 1024 && len(units) > 1 {
		size, units = size/1024, units[1:]
	}
	return fmt.Sprintf("%.1f %s", size, units[0])
}

// formatScope shows the empty scope as it is typed after --scope.
func formatScope(scope string) string { return cmp.Or(scope, `""`) }

func formatLabels(labels map[string]string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, name+"="+labels[name])
	}
	return strings.Join(pairs, " ")
}

func formatEnding(e *idem.Ending) string {
	switch {
	case e == nil:
		return ""
	case e.Kind == idem.EndedWithResponse:
		return fmt.Sprint("HTTP ", e.Status)
	default:
		return strings.TrimSpace(string(e.Kind) + " " + e.Code)
	}
}

func formatAwaiting(wait *idem.Awaiting) string {
	if wait == nil {
		return ""
	}
	return wait.Name + " until " + formatTime(wait.Until)
}

func countOfKeys[N int | int64](n N) string { return countOf(n, "key") }

func countOf[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// abridge keeps a table's row short. `show` and --json have the whole text.
func abridge(text string) string {
	const most = 80
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most-3]) + "..."
	}
	return text
}

func oneLine(text string) string { return strings.NewReplacer("\n\t", " ", "\n", " ").Replace(text) }

package main

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A durationFlag is a time.Duration that also knows days and weeks, and is never negative.
type durationFlag time.Duration

var (
	daysOrWeeks = regexp.MustCompile(`(\d+\.?\d*|\.\d+)[dw]`)
	// Whoever writes 1M may mean a month, and to prune what is a minute old instead would hurt.
	maybeMonths = regexp.MustCompile(`M($|[^sS])`)

	errDuration = errors.New("write a number and a unit (ms, s, m, h, d or w), as in 90s, 24h, 7d or 1d12h")
)

func (d *durationFlag) Set(text string) error {
	if maybeMonths.MatchString(text) {
		return errDuration
	}
	text = daysOrWeeks.ReplaceAllStringFunc(strings.ToLower(strings.TrimSpace(text)), func(part string) string {
		days, _ := strconv.ParseFloat(part[:len(part)-1], 64) // too large a number fails below
		if strings.HasSuffix(part, "w") {
			days *= 7
		}
		return strconv.FormatFloat(days*24, 'f', -1, 64) + "h"
	})
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed < 0 {
		return errDuration
	}
	*d = durationFlag(parsed)
	return nil
}

func (d *durationFlag) String() string {
	if *d == 0 {
		return "0" // which the help leaves out
	}
	return time.Duration(*d).String()
}

func (*durationFlag) Type() string { return "duration" }

func durationVar(p *time.Duration) *durationFlag { return (*durationFlag)(p) }

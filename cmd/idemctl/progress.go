package main

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/term"
)

// A progressLine rewrites one line of a terminal. Anywhere else it writes nothing.
type progressLine struct {
	terminal *os.File // or nil
	verb     string
	shownAt  time.Time
}

const eraseLine = "\r\x1b[K"

func (a *app) newProgressLine(verb string) *progressLine {
	p := &progressLine{verb: verb}
	if file, ok := a.stderr.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		p.terminal = file
	}
	return p
}

func (p *progressLine) update(keys int64) {
	if p.terminal != nil && time.Since(p.shownAt) >= 100*time.Millisecond {
		p.shownAt = time.Now()
		fmt.Fprintf(p.terminal, "%s%s %s so far", eraseLine, countOfKeys(keys), p.verb)
	}
}

func (p *progressLine) erase() {
	if !p.shownAt.IsZero() {
		fmt.Fprint(p.terminal, eraseLine)
	}
}

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
)

var errNotConfirmed = withExit(exitRefused, errors.New("not confirmed, so nothing was changed: answer y, or pass --yes"))

// confirm asks a question that only "y" or "yes" answers.
func (a *app) confirm(ctx context.Context, question string) error {
	fmt.Fprint(a.stderr, printable(question), " [y/N] ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(a.stdin).ReadString('\n') // no answer is a no
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	defer a.note("")
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return errNotConfirmed
}

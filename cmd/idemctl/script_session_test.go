package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// A session is a run of the binary that a script talks to while other things happen.
type session struct {
	cmd    *exec.Cmd
	stdin  io.Writer
	stdout strings.Builder
}

const sessionStderr = "session.stderr"

// start idemctl ARGS begins a session.
func (w *world) start(ts *testscript.TestScript, args []string) {
	s := &session{cmd: exec.CommandContext(w.Context(), w.binary, args[1:]...)}
	stderr, err := os.Create(ts.MkAbs(sessionStderr))
	ts.Check(err)
	defer stderr.Close()
	s.cmd.Env, s.cmd.Stdout, s.cmd.Stderr = []string{"DATABASE_URL=" + ts.Getenv("DATABASE_URL")}, &s.stdout, stderr
	s.stdin, err = s.cmd.StdinPipe()
	ts.Check(err)
	ts.Check(s.cmd.Start())
	w.background = s
}

// asked waits for the session's question.
func (*world) asked(ts *testscript.TestScript, _ []string) {
	eventually(ts, "a question", func() bool { return strings.HasSuffix(ts.ReadFile(sessionStderr), "[y/N] ") })
}

// answer TEXT types a line.
func (w *world) answer(ts *testscript.TestScript, args []string) {
	_, err := fmt.Fprintln(w.background.stdin, args[0])
	ts.Check(err)
}

// interrupt is Ctrl-C.
func (w *world) interrupt(ts *testscript.TestScript, _ []string) {
	ts.Check(w.background.cmd.Process.Signal(os.Interrupt))
}

// ends CODE waits for the session, which must end with that code.
func (w *world) ends(ts *testscript.TestScript, args []string) {
	err := w.background.cmd.Wait()
	stdout, stderr := w.background.stdout.String(), ts.ReadFile(sessionStderr)
	fmt.Fprint(ts.Stdout(), stdout)
	fmt.Fprint(ts.Stderr(), stderr)
	checkEnd(ts, args[0], err, stdout+stderr)
}

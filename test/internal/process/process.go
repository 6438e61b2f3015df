//go:build unix

// Package process runs child processes that tests can kill and pause, and that never outlive them.
package process

import (
	"errors"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

// A Process is a running child.
type Process struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

// Start starts cmd beside a watchdog, which sends it the named signal if this process dies first.
// That also covers a test that times out, and a child that is paused at the time.
func Start(cmd *exec.Cmd, orphanSignal string) (*Process, error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	watchdog := exec.Command("sh", "-c", `read -r line || kill -s "$0" "$1"`, orphanSignal, strconv.Itoa(cmd.Process.Pid))
	watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of the reach of Ctrl-C
	lifeline, err := watchdog.StdinPipe()
	if err == nil {
		err = watchdog.Start()
	}
	if err != nil {
		return nil, errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait()
		_, _ = lifeline.Write([]byte("\n"))
		_ = watchdog.Wait()
	}()
	return p, nil
}

// Signal fails if the process has ended.
func (p *Process) Signal(signal syscall.Signal) error { return p.cmd.Process.Signal(signal) }

// Stop signals the process and waits for its end. It fails if the process had ended already.
func (p *Process) Stop(signal syscall.Signal) error {
	err := p.Signal(signal)
	<-p.exited
	return err
}

// Exited is closed once the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Killed reports whether a process that has exited was ended by SIGKILL.
func (p *Process) Killed() bool {
	status, ok := p.cmd.ProcessState.Sys().(syscall.WaitStatus)
	return ok && status.Signaled() && status.Signal() == syscall.SIGKILL
}

// A Socket is a loopback address that stays open while the servers behind it come and go.
// Connections wait there until a server accepts them.
type Socket struct {
	Addr string
	file *os.File
}

// Listen opens a Socket on a free port.
func Listen() (*Socket, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	file, err := listener.File()
	return &Socket{Addr: listener.Addr().String(), file: file}, err
}

// Close closes this process's copy of the socket.
func (s *Socket) Close() { _ = s.file.Close() }

// StartServer starts cmd, which must call [Serve].
func (s *Socket) StartServer(cmd *exec.Cmd) (*Process, error) {
	cmd.ExtraFiles = []*os.File{s.file}
	return Start(cmd, "KILL")
}

// Serve serves the socket that [Socket.StartServer] gave this process.
func Serve(handler http.Handler) error {
	listener, err := net.FileListener(os.NewFile(3, "socket"))
	if err != nil {
		return err
	}
	return (&http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}).Serve(listener)
}

//go:build unix

package replicated

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/pgidem/pgidem/test/internal/process"
)

// A node is one server.
type node struct {
	port, dir string
	process   *process.Process
}

func (n *node) addr() string    { return net.JoinHostPort("127.0.0.1", n.port) }
func (n *node) logFile() string { return n.dir + ".log" }

func (n *node) logTail() []byte {
	log, _ := os.ReadFile(n.logFile())
	return log[max(0, len(log)-2000):]
}

// crash ends every process of the server where it stands, with no checkpoint. SIGKILL would reach
// the postmaster alone, and leave its children to finish their statements.
func (n *node) crash() error {
	if err := n.process.Stop(syscall.SIGQUIT); err != nil {
		return fmt.Errorf("the server on port %s had ended by itself: %w\n%s", n.port, err, n.logTail())
	}
	return nil
}

// An installation runs Postgres's programs in a temporary directory.
type installation struct {
	bin, home string
	account   *syscall.Credential // nil for this process's own
}

func install(bin string) (installation, error) {
	in := installation{bin: bin}
	var err error
	if in.account, err = unprivilegedAccount(); err != nil {
		return in, err
	}
	if in.home, err = os.MkdirTemp("", "pgidem-chaos-"); err != nil || in.account == nil {
		return in, err
	}
	if err := os.Chown(in.home, int(in.account.Uid), int(in.account.Gid)); err != nil {
		return in, err
	}
	if in.run(context.Background(), "postgres", "--version") == nil {
		return in, nil
	}
	// The account cannot reach the programs, as when they were downloaded to root's cache.
	in.bin = filepath.Join(in.home, "postgres", filepath.Base(bin))
	return in, os.CopyFS(filepath.Dir(in.bin), os.DirFS(filepath.Dir(bin)))
}

// unprivilegedAccount returns nil unless this process is root's, as which Postgres refuses to run.
func unprivilegedAccount() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, fmt.Errorf("root cannot run Postgres, so run the tests as another user: %w", err)
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}

func (in installation) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(in.bin, program), args...)
	cmd.Dir = in.home
	cmd.Env = []string{"LC_ALL=C", "HOME=" + in.home, "PATH=" + os.Getenv("PATH")} // and none of the user's PG variables
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: in.account}
	return cmd
}

func (in installation) run(ctx context.Context, program string, args ...string) error {
	if output, err := in.command(ctx, program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, output)
	}
	return nil
}

func (in installation) start(n *node) error {
	log, err := os.Create(n.logFile())
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := in.command(context.Background(), "postgres", "-D", n.dir, "-p", n.port)
	cmd.Stdout, cmd.Stderr = log, log
	n.process, err = process.Start(cmd, "QUIT")
	return err
}

// freePorts looks below the range that the kernel hands out, where no other test's socket can
// take a port while its server is down.
func freePorts(count int) (ports []string, err error) {
	for range 100 {
		port := strconv.Itoa(20000 + rand.IntN(10000))
		listener, listenErr := net.Listen("tcp", "127.0.0.1:"+port)
		if err = listenErr; err != nil {
			continue
		}
		defer listener.Close()
		if ports = append(ports, port); len(ports) == count {
			return ports, nil
		}
	}
	return nil, fmt.Errorf("no free port: %w", err)
}

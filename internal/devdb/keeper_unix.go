//go:build unix

package devdb

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"syscall"
	"time"
)

// keeperScript leads the process group that PostgreSQL's programs join. Its
// input ends when this process closes it or dies, SIGKILL included. Descriptor
// 3 ends when the last of those programs, which all hold it open, has gone.
const keeperScript = `
trap '' HUP INT QUIT TERM
read -r _
kill -s QUIT 0
read -r _ <&3
[ -z "$1" ] || rm -rf -- "$1"
`

// A keeper owns a server's directory, and a shell that outlives this process
// just long enough to clean up. The shell's process group is its own, so Ctrl-C
// does not stop the database under a node that is still draining.
type keeper struct {
	dir   string
	user  *syscall.Credential // nil unless this process is root
	shell *exec.Cmd
	input io.Closer
	alive *os.File // the other end of the shell's descriptor 3
	lock  *os.File
}

// keep claims dir, or a temporary directory if dir is empty.
func keep(ctx context.Context, dir string) (_ *keeper, err error) {
	k := &keeper{}
	if k.user, err = serverUser(); err != nil {
		return nil, err
	}
	if k.dir, err = claimDir(dir); err != nil {
		return nil, err
	}
	if k.lock, err = lockDir(ctx, k.dir); err != nil {
		return nil, err
	}
	remove := ""
	if dir == "" {
		remove = k.dir
	}
	if err := errors.Join(k.handOver(k.dir), k.startShell(ctx, remove)); err != nil {
		return nil, errors.Join(err, k.close())
	}
	return k, nil
}

func (k *keeper) startShell(ctx context.Context, remove string) error {
	gone, alive, err := os.Pipe()
	if err != nil {
		return err
	}
	defer gone.Close()
	k.alive = alive
	k.shell = exec.CommandContext(context.WithoutCancel(ctx), "/bin/sh", "-c", keeperScript, "sluice-postgres-keeper", remove)
	k.shell.Env = []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH")}
	k.shell.ExtraFiles = []*os.File{gone, k.lock}
	k.shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if k.input, err = k.shell.StdinPipe(); err != nil {
		return err
	}
	return k.shell.Start()
}

// start starts cmd as the server's user, bound to end with this process.
func (k *keeper) start(cmd *exec.Cmd) error {
	cmd.ExtraFiles = []*os.File{k.alive}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: k.shell.Process.Pid, Credential: k.user}
	return cmd.Start()
}

// handOver gives a file to the server's user.
func (k *keeper) handOver(path string) error {
	if k.user == nil {
		return nil
	}
	return os.Chown(path, int(k.user.Uid), int(k.user.Gid))
}

// close returns once every program has ended and a temporary directory is gone.
func (k *keeper) close() error {
	defer k.lock.Close()
	if k.input == nil {
		return k.alive.Close()
	}
	return errors.Join(k.alive.Close(), k.input.Close(), k.shell.Wait())
}

// lockDir waits a little for the lock, which the keeper of a process that was
// just killed holds until its server has ended.
func lockDir(ctx context.Context, dir string) (*os.File, error) {
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			return nil, errors.Join(fmt.Errorf("another process is using %s: stop it, or choose another directory", dir), lock.Close())
		}
	}
	return lock, nil
}

// serverUser returns who runs PostgreSQL on behalf of root, which it refuses to be.
func serverUser() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil //nolint:nilnil // To exec, no credential means the caller's own.
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, fmt.Errorf("PostgreSQL does not run as root: %w; add that user, or run as another", err)
	}
	uid, uidErr := strconv.ParseInt(nobody.Uid, 10, 64)
	gid, gidErr := strconv.ParseInt(nobody.Gid, 10, 64)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}

// reaped reports, without waiting, whether a child has ended.
func reaped(p *os.Process) bool {
	pid, _ := syscall.Wait4(p.Pid, nil, syscall.WNOHANG, nil)
	return pid == p.Pid
}

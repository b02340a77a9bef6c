//go:build unix

package program

import (
	"fmt"
	"os/exec"
	"syscall"
)

// watch is the program of a group's watchdog. Its stdin is a pipe that only the
// node holds, so the second read ends when the node does, however it died. It
// ignores the signals that a program might send to its own group.
const watch = `trap '' HUP INT QUIT TERM; read -r pid; read -r _; [ -z "$pid" ] || kill -s KILL -- "-$pid"; kill -s KILL 0`

// Run runs cmd in a new process group, which is killed when cmd is
// cancelled, when it has ended, and when this process dies.
//
// The watchdog founds the group, so that cmd is never without one. Some
// programs, like timeout(1), then found a group under their own pid; that one is
// killed too. A parent-death signal would not do: it is Linux's alone, and spares
// grandchildren.
func Run(cmd *exec.Cmd) error {
	watchdog := exec.Command("/bin/sh", "-c", watch) //nolint:noctx // It must outlive every context.
	watchdog.Env = []string{}
	watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := watchdog.StdinPipe()
	if err != nil {
		return err
	}
	if err := watchdog.Start(); err != nil {
		return fmt.Errorf("its watchdog needs /bin/sh: %w", err)
	}
	kill := func() error {
		if cmd.Process != nil {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		}
		return syscall.Kill(-watchdog.Process.Pid, syscall.SIGKILL)
	}
	defer func() {
		_ = kill()
		_ = watchdog.Wait()
	}()

	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: watchdog.Process.Pid}
	cmd.Cancel = kill
	if err := cmd.Start(); err != nil {
		return err
	}
	_, _ = fmt.Fprintln(lifeline, cmd.Process.Pid)
	return cmd.Wait()
}

//go:build unix

package pgtest

import (
	"bufio"
	"fmt"
	"io"
	"os"
	osexec "os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

const guestEnv = "SLUICE_PGTEST_GUEST"

// A guest says its process id and its server, and stays until it is killed or its input ends.
func TestMain(m *testing.M) {
	if os.Getenv(guestEnv) == "" {
		os.Exit(m.Run())
	}
	url, err := ServerURL()
	fmt.Println(os.Getpid(), url, err)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func TestProcessesShareOneServerThatEndsWhenTheLastIsKilled(t *testing.T) {
	t.Parallel()
	place, err := os.MkdirTemp("/tmp", "pgtest") // The test's own directory is too long for a socket.
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(place)
	guest := func() (url string, kill func()) {
		// The shell stands for the go command, and ends with its guest.
		shell := osexec.Command("/bin/sh", "-c", `"$0"; true`, os.Args[0])
		shell.Env = append(os.Environ(), guestEnv+"=1", "TEST_DATABASE_URL=", "TMPDIR="+place, "DOCKER_HOST=unix://"+place+"/none")
		input, _ := shell.StdinPipe()
		output, _ := shell.StdoutPipe()
		if err := shell.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = input.Close() })
		line, _ := bufio.NewReader(output).ReadString('\n')
		said := strings.Fields(line)
		if len(said) != 3 || said[2] != "<nil>" {
			t.Fatalf("the guest said %q", line)
		}
		return said[1], func() {
			pid, _ := strconv.Atoi(said[0])
			if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
				t.Fatal(err)
			}
			_ = shell.Wait()
		}
	}

	first, killFirst := guest()
	second, killSecond := guest()
	if first != second {
		t.Fatal("two processes have two servers")
	}
	killFirst()
	if err := exec(second, "select pg_sleep(0.3)"); err != nil {
		t.Fatalf("the server ended with the process that started it: %v", err)
	}
	killSecond()
	Eventually(t, "the server to end", func() bool { return exec(second, "select") != nil })
}

package testworker

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// Peer runs the program that command makes for a free port until the test ends.
// It returns the program's address once that takes connections.
func Peer(t *testing.T, command func(port string) *exec.Cmd) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := listener.Addr().String()
	_, port, _ := net.SplitHostPort(address)
	_ = listener.Close()

	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	cmd := command(port)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait()
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-exited
		_ = log.Close()
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("%s wrote:\n%s", cmd.Path, text[max(0, len(text)-4000):])
		}
	})

	for tick, late := time.Tick(50*time.Millisecond), time.After(5*time.Minute); ; {
		if conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address); err == nil {
			_ = conn.Close()
			return address
		}
		select {
		case <-tick:
		case <-exited:
			t.Fatalf("%s exited before it listened", cmd.Path)
		case <-late:
			t.Fatalf("%s does not listen on %s", cmd.Path, address)
		}
	}
}

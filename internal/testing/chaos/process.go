//go:build unix

package chaos

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
)

const specVariable = "SLUICE_TEST_NODE"

// Spec tells a copy of the test binary what node to be.
type Spec struct {
	URL, Name    string
	Lease, Grace time.Duration
	// Role and Journal mean what the function given to [Main] makes of them.
	Role, Journal string
	// Sockets is a directory, for the functions of [Programs].
	Sockets string
}

// Main is a TestMain. In a process that [Start] began, it runs a node in place of the tests.
func Main(m *testing.M, configure func(Spec, *pgxpool.Pool) (sluice.Config, error)) {
	Programs{Configure: configure}.Main(m)
}

// Programs are what a process that [Start] began can be.
type Programs struct {
	Configure func(Spec, *pgxpool.Pool) (sluice.Config, error)
	// Mount, if set, is given each node before it runs.
	Mount func(Spec, *sluice.Node) error
	// Others run in place of a node, by role, until SIGTERM. Each prints a line once it has started.
	Others map[string]func(context.Context, Spec) error
}

// Main is as the function [Main].
func (p Programs) Main(m *testing.M) {
	encoded, isNode := os.LookupEnv(specVariable)
	if !isNode {
		os.Exit(m.Run())
	}
	go func() {
		// The input ends when the tests do, however that happens.
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	if err := p.run(encoded); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func (p Programs) run(encoded string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	var spec Spec
	if err := json.Unmarshal([]byte(encoded), &spec); err != nil {
		return err
	}
	if other := p.Others[spec.Role]; other != nil {
		return other(ctx, spec)
	}
	pool, err := pgxpool.New(ctx, spec.URL)
	if err != nil {
		return err
	}
	config, err := p.Configure(spec, pool)
	if err != nil {
		return err
	}
	config.Name, config.Lease, config.ShutdownGrace = spec.Name, spec.Lease, spec.Grace
	config.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	// Run fails only to start. As a supervisor would, try again if the database was too slow for that.
	for {
		node, err := sluice.New(pool, config)
		if err == nil && p.Mount != nil {
			err = p.Mount(spec, node)
		}
		if err != nil {
			return err
		}
		go func() {
			<-node.Started()
			fmt.Println("started")
		}()
		if err := node.Run(ctx); !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
}

// Process is a node in a process of its own. It is killed when the test ends,
// and the end of its log is shown if the test failed.
type Process struct {
	t     testing.TB
	name  string
	cmd   *exec.Cmd
	ended chan struct{}
}

// Start starts a node, and returns when it is claiming or has ended.
func Start(t testing.TB, spec Spec) *Process {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	encoded, err := json.Marshal(spec)
	must(t, err)

	var log bytes.Buffer
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), specVariable+"="+string(encoded), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	cmd.Stderr = &log
	_, err = cmd.StdinPipe()
	must(t, err)
	started, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	_, _ = started.Read(make([]byte, 64))

	p := &Process{t, spec.Name, cmd, make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(p.ended)
	}()
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() && log.Len() > 0 {
			t.Logf("node %s (%s):\n%s", p.name, cmd.ProcessState, log.Bytes()[max(0, log.Len()-2000):])
		}
	})
	return p
}

// Kill is kill -9. It fails the test if the process had ended with an error by itself.
func (p *Process) Kill() {
	p.t.Helper()
	_ = p.cmd.Process.Kill()
	<-p.ended
	if code := p.cmd.ProcessState.ExitCode(); code > 0 {
		p.t.Errorf("node %s ended by itself, with status %d", p.name, code)
	}
}

// Stop sends SIGTERM, and fails the test unless the node drains and exits with status 0.
func (p *Process) Stop() {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	select {
	case <-p.ended:
	case <-time.After(time.Minute):
		p.t.Fatalf("node %s is still draining after a minute", p.name)
	}
	if !p.cmd.ProcessState.Success() {
		p.t.Fatalf("node %s was asked to stop, and ended with %s", p.name, p.cmd.ProcessState)
	}
}

// Freeze sends SIGSTOP.
func (p *Process) Freeze() { p.signal(syscall.SIGSTOP) }

// Thaw sends SIGCONT.
func (p *Process) Thaw() { p.signal(syscall.SIGCONT) }

// Ended reports whether the process is gone.
func (p *Process) Ended() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

func (p *Process) signal(s syscall.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(s); err != nil {
		p.t.Fatalf("node %s: %v", p.name, err)
	}
}

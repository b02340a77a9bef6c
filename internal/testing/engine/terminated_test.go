//go:build unix

package engine_test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/script"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/routing"
)

// terminable returns a node whose worker is a script with no retry, which hangs in its first attempt
// and succeeds in any other. Terminate sends SIGTERM to that attempt's processes, and waits for its end.
func terminable(t *testing.T, prelude string) (config sluice.Config, terminate func()) {
	file := filepath.Join(t.TempDir(), "pid")
	b, err := script.New(routing.External{BackendName: "script"}, script.Config{Command: []string{
		"sh", "-c", prelude + `[ "$SLUICE_ATTEMPT" = 1 ] || exit 0; sleep 600 >/dev/null 2>&1 & echo $$ >"$0"; wait`, file,
	}})
	must(t, err)
	w := worker("script", nil)
	w.Function, w.Backend, w.Retry.MaxAttempts = routing.None{}, b.Name(), 1
	return sluice.Config{Workers: []routing.Worker{w}, Backends: []routing.Backend{b}, ShutdownGrace: time.Hour}, func() {
		var pid int
		pgtest.Eventually(t, "the script runs", func() bool {
			text, _ := os.ReadFile(file)
			_, err := fmt.Sscanln(string(text), &pid)
			return err == nil
		})
		group, err := syscall.Getpgid(pid)
		must(t, err)
		must(t, syscall.Kill(-group, syscall.SIGTERM))
		pgtest.Eventually(t, "the script has ended", func() bool { return syscall.Kill(pid, 0) != nil })
	}
}

func TestScriptTerminatedWithItsNodeSpendsNoRetry(t *testing.T) {
	for name, prelude := range map[string]string{"dies": "", "catches it and exits 1": "trap 'exit 1' TERM; "} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			config, terminate := terminable(t, prelude)
			stop := c.start(config)
			id := c.add(jobs.Request{})
			terminate()
			stop()
			c.start(config)
			c.succeeds(id)
			c.wantHistory(id, "enqueued started:script interrupted recovered started:script succeeded")
		})
	}
}

func TestScriptTerminatedAloneIsAnError(t *testing.T) {
	c := newCluster(t)
	config, terminate := terminable(t, "")
	c.start(config)
	id := c.add(jobs.Request{})
	terminate()
	c.reach(id, jobs.Faulted, `retries_exhausted: worker "script" errored: sh: signal: terminated`)
}

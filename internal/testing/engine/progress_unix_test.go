//go:build unix

package engine_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/backend/script"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/routing"
)

func TestAScriptRunsOnWhileItAdvances(t *testing.T) {
	c, file := newCluster(t), filepath.Join(t.TempDir(), "token")
	b, err := script.New(routing.External{BackendName: "a"}, script.Config{Command: []string{
		"sh", "-c", `echo "$SLUICE_ATTEMPT_TOKEN" >"$0"; while [ -e "$0" ]; do sleep 0.1; done`, file,
	}})
	must(t, err)
	_, w := newOutside("a")
	c.serveOutside(b, w)
	id := c.add(jobs.Request{Timeout: briefly})
	var token string
	pgtest.Eventually(t, "the script runs", func() bool {
		text, _ := os.ReadFile(file)
		_, err := fmt.Sscanln(string(text), &token)
		return err == nil
	})
	must(t, advance(c.keepStep(token)))
	must(t, os.Remove(file))
	want(t, "attempts", c.succeeds(id).Attempts, 1)
}

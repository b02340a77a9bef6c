package operations_test

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/server/cli/command"
	"github.com/sluice/sluice/internal/server/cli/scheduler"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/server"
)

// furnish leaves job 1 succeeded, job 2 unserved, an absent worker and a schedule.
func (e estate) furnish() {
	stop := e.owner.serve(worker("echo", echo))
	e.owner.succeeded()
	stop()
	e.owner.reach(e.owner.add(jobs.Request{Capability: "nobody"}), jobs.Queued)
	e.owner.exec(`select sluice.schedule('hourly', 'echo', every => '1 hour')`)
}

func TestAPIAndDashboardWorkInTheNodesProfile(t *testing.T) {
	e := newEstate(t)
	e.furnish()
	node, err := sluice.New(e.role("node").pool, sluice.Config{Logger: slog.New(slog.NewTextHandler(refusals{t}, nil))})
	must(t, err)
	handler, err := server.New(node, server.Options{Open: true})
	must(t, err)
	defer handler.Close()
	web := httptest.NewServer(handler)
	defer web.Close()

	for path, text := range map[string]string{
		"/": "Sluice", "/jobs": "nobody", "/jobs/1": "echo", "/jobs/2": "nobody", "/waiting": "nobody", "/faulted": "Sluice",
		"/schedules": "hourly", "/workers": "echo", "/metrics": "sluice_database_up 1",
		"/v1/jobs": "nobody", "/v1/jobs/1": "succeeded", "/v1/schedules": "hourly", "/v1/workers": "echo",
	} {
		if status, body := filledIn(t, web.URL+path); status != http.StatusOK || !strings.Contains(body, text) {
			t.Errorf("%s answered %d, without %q: %s", path, status, text, body)
		}
	}
}

// filledIn asks for a page until it has all its figures, which the dashboard reads in the background.
func filledIn(t *testing.T, url string) (status int, body string) {
	t.Helper()
	pgtest.Eventually(t, url+" to fill in", func() bool {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
		must(t, err)
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		read, err := io.ReadAll(response.Body)
		must(t, err)
		must(t, response.Body.Close())
		status, body = response.StatusCode, string(read)
		return !strings.Contains(body, "Still reading")
	})
	return status, body
}

func TestCommandsWorkInTheLeastProfileThatFits(t *testing.T) {
	e := newEstate(t)
	e.furnish()
	for _, c := range []struct{ profile, lines string }{
		{"reader", "jobs list; jobs show 1; jobs show 2; schedules list; workers list; capabilities list"},
		{"producer", "enqueue echo {}"},
		{"operator", "jobs cancel 2; jobs replay 2; capabilities pause echo; capabilities resume echo; workers retire echo; " +
			"schedules pause hourly; schedules resume hourly; schedules fire hourly; schedules delete hourly"},
	} {
		url := e.role(c.profile).url
		for line := range strings.SplitSeq(c.lines, ";") {
			var out strings.Builder
			root := scheduler.Command()
			root.SetOut(&out)
			root.SetErr(&out)
			if code := command.Run(t.Context(), root, append(strings.Fields(line), "--database-url="+url)); code != command.ExitDone {
				t.Errorf("%s as %s exited %d: %s", line, c.profile, code, &out)
			}
		}
	}
}

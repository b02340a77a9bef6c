package operations_test

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/api"
	"github.com/sluice/sluice/internal/cli/command"
	"github.com/sluice/sluice/internal/cli/scheduler"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/jobs"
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
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	server, err := api.New(api.Config{
		Pool: e.role("node").pool, HTTP: config.Server{Listen: listener.Addr().String()},
		Health: func() sluice.Health { return sluice.Health{Ready: true} }, Logger: slog.New(slog.NewTextHandler(refusals{t}, nil)),
	})
	must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- server.Serve(ctx, listener) }()
	defer func() {
		stop()
		must(t, <-ended)
	}()

	for path, text := range map[string]string{
		"/": "Sluice", "/jobs": "nobody", "/jobs/1": "echo", "/jobs/2": "nobody", "/waiting": "nobody", "/faulted": "Sluice",
		"/schedules": "hourly", "/workers": "echo", "/metrics": "sluice_database_up 1",
		"/v1/jobs": "nobody", "/v1/jobs/1": "succeeded", "/v1/schedules": "hourly", "/v1/workers": "echo",
	} {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+listener.Addr().String()+path, nil)
		must(t, err)
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		body, err := io.ReadAll(response.Body)
		must(t, err)
		must(t, response.Body.Close())
		if response.StatusCode != http.StatusOK || !strings.Contains(string(body), text) {
			t.Errorf("%s answered %s, without %q: %.500s", path, response.Status, text, body)
		}
	}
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

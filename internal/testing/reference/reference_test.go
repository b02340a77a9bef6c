package reference

import (
	"flag"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/server/api"
	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/internal/server/cli/migrate"
	"github.com/sluice/sluice/internal/server/cli/scheduler"
	"github.com/sluice/sluice/internal/server/telemetry"
	"github.com/sluice/sluice/internal/testing/pgtest"
)

var update = flag.Bool("update", false, "write the generated part of each page anew")

// marker ends the written preface of a page.
const marker = "<!-- The rest is generated: edit its sources, and run go test ./internal/testing/reference -update -->\n"

func TestCommittedPagesSayWhatTheirSourcesDo(t *testing.T) {
	pool := pgtest.Pool(t)
	// This machine's settings must not pass for defaults.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); name == "DATABASE_URL" || strings.HasPrefix(name, "SLUICE_") {
			t.Setenv(name, "")
		}
	}
	server, err := api.New(api.Config{Pool: pool, Access: auth.NewOpen()})
	must(t, err)
	defer server.Close()

	for name, generate := range map[string]func() (string, error){
		"commands": func() (string, error) { return commandsPage(scheduler.Command(), migrate.Command()) },
		"config":   func() (string, error) { return configPage(t.Context(), pool, "../../server/config") },
		"http":     func() (string, error) { return httpPage(server.Routes()) },
		"metrics":  func() (string, error) { return metricsPage(telemetry.NewMetrics(pool, nil, "", slog.Default())) },
		"sql":      func() (string, error) { return sqlPage(t.Context(), pool) },
	} {
		t.Run(name, func(t *testing.T) {
			fresh, err := generate()
			must(t, err)
			file := "../../../docs/reference/" + name + ".md"
			text, err := os.ReadFile(file)
			must(t, err)
			preface, committed, _ := strings.Cut(string(text), marker)
			if *update {
				must(t, os.WriteFile(file, []byte(preface+marker+fresh), 0o644))
			} else if diff := cmp.Diff(committed, fresh); diff != "" {
				t.Errorf("%s.md is out of date; run this test with -update (-committed +fresh):\n%s", name, diff)
			}
		})
	}
}

func TestWhatHasNoDescriptionIsNamed(t *testing.T) {
	root, mute := &cobra.Command{Use: "program"}, &cobra.Command{Use: "mute", Run: func(*cobra.Command, []string) {}}
	mute.Flags().Bool("quiet", false, "")
	root.AddCommand(mute)
	_, ofCommands := commandsPage(root)
	// A directory without Go files has no comment for any key.
	_, ofKeys := configPage(t.Context(), pgtest.Pool(t), t.TempDir())
	_, ofAPI := httpPage(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{
			"paths": {"/jobs/{id}": {"get": {"parameters": [{"name": "id", "in": "path", "schema": {}}]}}},
			"components": {"schemas": {"Job": {"properties": {"debounce": {"properties": {"wait": {}}}}}}}}`)
	}))
	for thing, err := range map[string]error{
		"program mute": ofCommands, "program mute --quiet": ofCommands, "the key workers.retry.delay": ofKeys,
		"id of GET /jobs/{id}": ofAPI, "Job.debounce": ofAPI, "Job.debounce.wait": ofAPI,
	} {
		if err == nil || !strings.Contains(err.Error(), thing+" has no description") {
			t.Errorf("%s is not named in: %v", thing, err)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

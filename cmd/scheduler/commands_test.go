package main

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

func TestNumbersKeepEveryDigitThroughMappingsAndAWorker(t *testing.T) {
	s := newSite(t, `workers: [{name: w, capabilities: [echo], map_input: "{a: .n}", map_output: .a, script: {command: [cat]}}]`)
	s.node()
	const numbers = `[123456789012345678901234567890,9007199254740993,0.12345678901234567890123456780]`
	s.shows(s.exits(s.start("\ufeff{\"n\": "+numbers+"}\r\n", "enqueue", "echo", "-", "--wait"), 0), numbers)
	s.shows(s.run(0, "jobs", "show", "1", "--json"), numbers, numbers)
}

func TestOddTenantReachesTheWorkerAndStaysTextInTables(t *testing.T) {
	s := newSite(t, `workers: [{name: w, capabilities: [echo], script: {command: [sh, -c, 'printf %s "$SLUICE_TENANT"']}}]`)
	s.node()
	s.shows(s.run(0, "enqueue", "echo", "--tenant", "é\n\x1b[2J\u009bb", "--wait"), `"é\n\u001b[2J\u009bb"`)
	s.shows(s.run(0, "jobs", "list"), `"é\n\x1b[2J\u009bb"  succeeded`)
	if story := s.run(0, "jobs", "show", "1"); strings.ContainsAny(story, "\x1b\u009b") {
		t.Errorf("%q holds an escape", story)
	}
}

func TestJobsWorkersAndCapabilitiesAreManaged(t *testing.T) {
	s := newSite(t, `workers: [{name: w, capabilities: [read], script: {command: [sh, -c, "echo torn >&2; exit 65"]}}]`)
	node, _ := s.node()
	s.shows(s.run(1, "enqueue", "read", "--wait"), "job 1 is faulted")
	s.shows(s.run(1, "jobs", "cancel", "1", "99"), "job 1 is faulted", "job 99: no such job")
	s.run(0, "capabilities", "pause", "read")
	s.shows(s.run(0, "capabilities", "list"), "read", "paused")
	s.shows(s.run(1, "enqueue", "read", "--group-key", "g", "--key", "k", "--priority", "1", "--wait", "--timeout", "50ms"), "job 2, which goes on")
	s.shows(s.run(0, "jobs", "show", "2"), "held", "paused:", "priority", "1", "key", "k", "group key", "g")
	s.shows(s.run(0, "jobs", "cancel", "--group-key", "g"), "cancelled 1 ")
	s.shows(s.run(0, "jobs", "replay", "1"), "replayed job 1")
	s.run(0, "capabilities", "resume", "read")
	s.history(`replayed.*w:failed.*faulted$`)
	s.shows(s.run(1, "workers", "retire", "w"), "served by a live node")
	s.signal(node, syscall.SIGTERM)
	s.exits(node, 0)
	s.shows(s.run(0, "workers", "list"), "read", "absent")
	s.shows(s.run(0, "workers", "retire", "w"), "retired")
}

func TestBadLineIsNamedAndNothingIsEnqueued(t *testing.T) {
	s := newSite(t, "")
	good := "\ufeff" + strings.Repeat("{\"input\": 1}\r\n\r\n", 1200)
	for line, cause := range map[string]string{
		`{"input": `:                      "not JSON",
		`{"inptu": 1}`:                    `unknown field "inptu"`,
		`{"key": "a", "Key": "b"}`:        "key is given twice",
		`{"priority": 0}`:                 "priority is 0:",
		"{\"tenant\": \"\xe9\"}":          "not UTF-8",
		`{"after": [987654321987654321]}`: "after names job 987654321987654321",
	} {
		s.shows(s.exits(s.start(good+line, "enqueue", "read", "--file", "-"), 2), "line 2401: ", cause, "nothing was enqueued")
	}
	s.shows(s.run(0, "jobs", "list", "--json"), "[]")
	s.shows(s.exits(s.start(good, "enqueue", "read", "--file", "-"), 0), "enqueued 1200 jobs")
}

func TestMistakeThatOnlyAPartSeesNamesItsEntryAndExitsWith2(t *testing.T) {
	s := newSite(t, "")
	for config, cause := range map[string]string{
		`workers: [{name: x, capabilities: [c], map_input: "{", sql: {query: select 1}}]`:                 "map_input",
		`workers: [{name: x, capabilities: [c], http: {url: "http://127.0.0.1", signing_secret: short}}]`: "http: signing_secret",
		`schedules: [{name: x, capability: c, every: 1ms}]`:                                               "every",
	} {
		s.configure(config)
		for _, command := range []string{"check", "run"} {
			s.shows(s.run(2, command), "config.yaml: ", `[0] "x": `, cause)
		}
	}
}

func TestDocumentedWorkersPassCheck(t *testing.T) {
	s := newSite(t, "")
	for _, name := range []string{"reference/workers", "reference/mcp", "reference/github-actions", "how-to/route-between-workers"} {
		page, err := os.ReadFile("../../docs/" + name + ".md")
		examples := regexp.MustCompile("(?s)```yaml\n((?:workers|capabilities):.*?)```").FindAllStringSubmatch(string(page), -1)
		if err != nil || len(examples) == 0 {
			t.Fatalf("%s has no examples: %v", name, err)
		}
		for _, example := range examples {
			s.configure(example[1])
			s.shows(s.run(0, "check"), "read-invoice", "is valid")
		}
	}
	s.dir = "../../examples/camel"
	s.shows(s.run(0, "check"), "camel-reader", "camel-late-reader", "timeout 1h")
}

func TestProgramThatEmbedsANodeLinksOnlyWhatItMounts(t *testing.T) {
	t.Parallel()
	for dir, unwanted := range map[string]string{"../..": `internal/server/|html/template|huma|prometheus`, "../../server": `spf13|google.golang.org/grpc|go-github|modelcontextprotocol`} {
		linked, err := exec.CommandContext(t.Context(), "go", "list", "-deps", dir).Output()
		if err != nil || !strings.Contains(string(linked), "riverqueue") {
			t.Fatalf("go list: %v\n%s", err, linked)
		}
		if heavy := regexp.MustCompile(`(?m)^.*(`+unwanted+`).*$`).FindAll(linked, -1); heavy != nil {
			t.Errorf("%s links %s", dir, heavy)
		}
	}
}

func TestProgramThatOnlyEnqueuesLinksNothingHeavy(t *testing.T) {
	t.Parallel()
	linked, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../../jobs").Output()
	if err != nil || !strings.Contains(string(linked), "jackc/pgx") {
		t.Fatalf("go list: %v\n%s", err, linked)
	}
	if heavy := regexp.MustCompile(`(?m)^(net/http|.*(modelcontextprotocol|go-github|spf13|riverqueue|gojq).*)$`).FindAll(linked, -1); heavy != nil {
		t.Errorf("package jobs links %s", heavy)
	}
}

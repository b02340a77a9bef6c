package main

import (
	"net/http"
	"strings"
	"testing"
)

func TestWhatCameFromAVariableIsBlankedOutOfAWorkersWords(t *testing.T) {
	const password = "correct-horse"
	s := newSite(t, "")
	s.env = []string{"DB_PWD=" + password, "DB_PORT=5432", "KIND=import"}
	calls := make(chan http.Header, 1)
	later := s.serve(func(_ http.ResponseWriter, r *http.Request) { calls <- r.Header })
	down := s.serve(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "no route "+r.URL.Path, http.StatusServiceUnavailable)
	})
	script := func(name, text string) string {
		return `- {name: ` + name + `, capabilities: [` + name + `], retry: {max_attempts: 1},
   script: {command: [sh, -c, '` + text + `'], env: {A: "${DB_PWD}", B: "${DB_PORT}"}}}` + "\n"
	}
	s.configure("log: {level: debug}\nworkers:\n" +
		script("fails", `echo "$A"; echo "import at $B refused $A" >&2; exit 65`) + script("errs", `echo "$A" >&2; exit 1`) + script("works", `echo "$A"`) +
		`- {name: down, capabilities: [down], outage: {wait: 50ms}, retry: {max_attempts: 1}, http: {url: "` + down + `/${DB_PWD}"}}` + "\n" +
		`- {name: later, capabilities: ["${KIND}"], http: {mode: async, url: "` + later + `"}}`)
	node, _ := s.node()

	s.shows(s.run(1, "enqueue", "fails", "--wait"), "import at 5432 refused [redacted]")
	s.shows(s.run(1, "enqueue", "errs", "--wait"), "[redacted]")
	s.run(1, "enqueue", "down", "--wait")
	waiting := s.start("", "enqueue", "import", "--wait")
	call := <-calls
	post := func(url, body string, want int) {
		if status := s.status("POST", url, call.Get("Sluice-Attempt-Token"), body); status != want {
			t.Fatalf("%s answered %d", url, status)
		}
	}
	post(call.Get("Sluice-Attempt-Url")+"/heartbeat", `{"progress": {"message": "trying `+password+`"}}`, http.StatusOK)
	post(call.Get("Sluice-Attempt-Url")+"/result", `{"outcome": "failed", "reason": "first `+password+`"}`, http.StatusOK)
	s.exits(waiting, 1)
	post(call.Get("Sluice-Callback-Url"), `{"outcome": "declined", "reason": "late `+password+`", "output": ["`+password+`"]}`, http.StatusConflict)

	var shown string
	for _, id := range []string{"1", "2", "3", "4"} {
		shown += s.run(0, "jobs", "show", id, "--json")
	}
	s.shows(shown, "no route /[redacted]", "trying [redacted]", "first [redacted]", "late [redacted]")
	if shown += s.run(0, "workers", "list", "--json") + node.stderr.String(); strings.Contains(shown, password) {
		t.Errorf("the password shows in %s", shown)
	}
	s.shows(s.run(0, "enqueue", "works", "--wait"), password)
}

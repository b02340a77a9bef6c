package main

import (
	"net/http"
	"strings"
	"testing"
)

func TestProgressStepsAndAWaitAreShownAndAnOperatorSignals(t *testing.T) {
	s := newSite(t, "")
	calls := make(chan http.Header, 2)
	worker := s.serve(func(_ http.ResponseWriter, r *http.Request) { calls <- r.Header })
	s.configure("workers: [{name: importer, capabilities: [import], may_enqueue: [part], http: {mode: async, url: " + worker + "}}]")
	s.node()
	waiting := s.start("", "enqueue", "import", "--key", "a.csv", "--wait")
	post := func(call http.Header, path, body string) {
		if status := s.status("POST", call.Get("Sluice-Attempt-Url")+path, call.Get("Sluice-Attempt-Token"), body); status != http.StatusOK {
			t.Fatalf("%s answered %d", path, status)
		}
	}

	call := <-calls
	post(call, "/heartbeat", `{"progress": {"done": 25, "total": 100, "message": "rows"}}`)
	post(call, "/steps", `{"name": "download", "result": {"path": "a.csv"}}`)
	post(call, "/children", `{"name": "parts", "jobs": [{"capability": "part"}]}`)
	post(call, "/wait", `{"signal": "approved"}`)
	const bar = "[#####---------------] 25 of 100 (25%): rows"
	s.shows(strings.Join(strings.Fields(s.run(0, "jobs", "show", "1")), " "),
		"jobs signal", bar, `download done {"path":"a.csv"}`, "parts spawned 1 queued", `approved waits for the signal "approved"`)
	s.shows(s.run(0, "jobs", "show", "2", "--json"), `"spawned_by":1`)
	s.await(&waiting.stderr, `(25 of 100)`)

	s.shows(s.run(2, "jobs", "signal", "1", "approved", "{"), "the payload")
	s.shows(s.run(0, "jobs", "signal", "1", "approved", `{"by": "finance"}`, "--signal-id", "evt 1"), "signalled job 1")
	post(<-calls, "/result", `{"outcome": "success"}`)
	s.shows(s.exits(waiting, 0), bar)
	s.shows(s.run(1, "jobs", "signal", "1", "approved"), "job 1 is succeeded")
	s.shows(s.run(0, "jobs", "signal", "--capability", "import", "--key", "a.csv", "approved", "--signal-id", "evt 1"), "signalled job 1")
	s.shows(s.run(1, "jobs", "signal", "--capability", "import", "--key", "b.csv", "approved"), "no such job")
	s.shows(s.run(2, "jobs", "signal", "--key", "a.csv", "approved"), "give both")
}

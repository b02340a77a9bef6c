package api_test

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/routing"
)

func TestNumbersKeepEveryDigitFromInputToOutput(t *testing.T) {
	s := newSite(t)
	s.run(sluice.Config{Workers: []routing.Worker{echo}})
	const numbers = `[9007199254740993,0.10000000000000000000001,12.50,`
	job := s.enqueue(`{"capability": "echo", "input": ` + numbers + `1e400]}`)
	want := numbers + "1" + strings.Repeat("0", 400) + "]"
	s.do("GET "+job+"/wait?timeout=60s", "").is(200, `"state":"succeeded"`, `"input":`+want, `"output":`+want)

	var types []jobs.EventType
	for _, event := range as[struct{ Events []jobs.Event }](s.do("GET "+job+"/events", "")).Events {
		types = append(types, event.Type)
	}
	if got := fmt.Sprint(types); got != "[enqueued started succeeded]" {
		t.Errorf("the history is %s", got)
	}
}

func TestEnqueueTakesEveryArgumentOfTheSQLFunction(t *testing.T) {
	s := newSite(t)
	s.enqueue(`{"capability": "first", "tenant": null, "priority": null, "after": null}`)
	const body = "\ufeff" + `{"capability": "Rechnung: prüfen", "input": {"a": "<b>"}, "tenant": "acme", "key": "k", "priority": 1,` + "\r\n" +
		`"run_at": "2099-01-01T02:00:00+02:00", "group_key": "g", "order_key": "o", "after": [1]}` + "\r\n\r\n"
	job := s.enqueue(body, "Content-Type: Application/JSON; charset=utf-8")
	s.do("GET "+job, "").is(200, `"capability":"Rechnung: prüfen"`, `"input":{"a":"<b>"}`, `"tenant":"acme"`, `"key":"k"`, `"priority":1`,
		`"run_at":"2099-01-01T00:00:00Z"`, `"group_key":"g"`, `"order_key":"o"`, `"after":[1]`, `"state":"held"`)
	if again := s.enqueue(body); again != job {
		t.Errorf("the same key gave %s and then %s", job, again)
	}
	s.enqueue(`{"capability": "c", "input": ` + nested(1000) + `}`)
	s.do("POST /v1/jobs/batch", `{"jobs": [{"capability": "c", "input": `+nested(1000)+`}]}`).is(200)
}

func TestABadJobIsRefusedByNameAndNothingIsEnqueued(t *testing.T) {
	s := newSite(t)
	for fields, want := range map[string]string{
		`"priorty": 1`:                     "priorty",
		`"Capability": "d"`:                "capability is given twice",
		`"priority": 0`:                    "priority is 0",
		`"priority": 1.5`:                  "priority is a JSON number 1.5: use a whole number",
		`"tenant": 7`:                      "tenant is a JSON number: use a string",
		`"tenant": ""`:                     "tenant is a JSON empty string: use a name, or leave it out",
		`"key": ""`:                        "key is a JSON empty string",
		`"order_key": ""`:                  "order_key is a JSON empty string",
		`"group_key": ""`:                  "group_key is a JSON empty string",
		`"tenant": "a\u0000"`:              "tenant",
		`"key": "a\ud83d"`:                 "half of a surrogate pair",
		`"tenant": "` + "\xff" + `"`:       "not valid UTF-8",
		`"run_at": "2027-01-01 09:00"`:     "run_at is",
		`"after": [99]`:                    "after names job 99",
		`"detached": "true"`:               "detached is a JSON string: use true or false",
		`"after": 1`:                       "after is a JSON number: use an array",
		`"input": "\u0000"`:                "NUL",
		`"input": "\ud800"`:                "input",
		`"input": [1e100000000]`:           "exponents",
		`"input": ` + nested(1001):         "nested more than 1000",
		`"input": ` + nested(1_000_000):    "nested more than 1000",
		`"input": {a}`:                     "not JSON",
		`"key": "` + long(2001) + `"`:      "key has 2001 characters",
		`"input": "` + long(1<<20+1) + `"`: "over the limit of 1048576 bytes",
	} {
		bad := `{"capability": "c", ` + fields + `}`
		for _, a := range []answer{s.do("POST /v1/jobs", bad), s.do("POST /v1/jobs/batch", `{"jobs": [{"capability": "c"}, `+bad+`]}`)} {
			if a.is(422, want); len(a.body) > 1000 || a.header.Get("Content-Type") != "application/problem+json" {
				t.Errorf("the refusal of %.40s has %d bytes of %s", fields, len(a.body), a.header.Get("Content-Type"))
			}
		}
	}
	s.do("POST /v1/jobs", `{}`).is(422, "capability")
	s.do("POST /v1/jobs", `[]`).is(422, "use an object")
	s.do("POST /v1/jobs", ``).is(400, "body")
	s.do("POST /v1/jobs", `{"capability": "c"`).is(422, "ends before")
	s.do("POST /v1/jobs", `{"capability": "c"} {"capability": "d"}`).is(422, "more follows")
	s.do("POST /v1/jobs", `{"capability": "c"}`, "Content-Type: text/plain").is(415, "application/json")
	s.do("POST /v1/jobs?tenant=acme", `{"capability": "c"}`).is(422, "query.tenant")
	s.do("POST /v1/jobs/batch", `{}`).is(422, "jobs is missing")
	s.do("POST /v1/jobs/batch", `{"jobs": [{"capability": "c"}, {"capabilty": "c"}]}`).is(422, "jobs[1]", "capabilty")
	s.do("POST /v1/jobs/batch", `{"jobs": [`+strings.Repeat(`{"capability": "c"},`, 10_000)+`{}]}`).is(422, "more than 10000")
	s.wantJobs(0)
}

func long(n int) string { return strings.Repeat("x", n) }

func TestABodyPastTheLimitGets413(t *testing.T) {
	s := newSite(t)
	body := `{"capability": "c", "input": "` + long(8<<20) + `"}`
	s.do("POST /v1/jobs", body, "Expect: 100-continue").is(413, "8388608")
	chunked := io.MultiReader(strings.NewReader(body))
	s.stream("POST /v1/jobs", chunked).is(413, "8388608")
	s.wantJobs(0)
}

func TestCursorsVisitEachMatchingJobOnce(t *testing.T) {
	s := newSite(t)
	pair := `{"capability": "a b/c", "tenant": "acme"}, {"capability": "other"}`
	ids := as[struct{ IDs []int64 }](s.do("POST /v1/jobs/batch", `{"jobs": [`+strings.Repeat(pair+",", 4)+pair+`]}`)).IDs
	var got []int64
	for cursor, more := "", true; more; {
		page := as[struct {
			Jobs []jobs.Job
			Next string
		}](s.do("GET /v1/jobs?capability=a+b/c&tenant=acme&state=queued&limit=2&cursor="+cursor, ""))
		for _, job := range page.Jobs {
			got = append(got, job.ID)
		}
		s.enqueue(`{"capability": "a b/c", "tenant": "acme"}`)
		cursor, more = page.Next, page.Next != ""
	}
	if want := []int64{ids[8], ids[6], ids[4], ids[2], ids[0]}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	for _, filter := range []string{"state=faulted", "worker=x", "key=x", "group_key=x", "schedule=x", "tenant='--"} {
		s.do("GET /v1/jobs?"+filter, "").is(200, `{"jobs":[]}`)
	}
	for query, want := range map[string]string{
		"state=done": "query.state", "limit=1001": "query.limit", "cursor=x": "cursor", "stat=queued": "query.stat", "tenant=%00": "0x00",
	} {
		s.do("GET /v1/jobs?"+query, "").is(422, want)
	}
	s.do("GET /v1/jobs?tenant=100%", "").is(400, "percent-encode")
	s.do("GET /v1/jobs?state=queued&state=held", "").is(400, "more than once")
}

func TestCancelAndReplaySayWhetherTheyChangedAnything(t *testing.T) {
	s := newSite(t)
	job := s.enqueue(`{"capability": "c"}`)
	s.do("POST "+job+"/replay", "").is(200, `"changed":false`)
	s.do("POST "+job+"/cancel", "{}").is(200, `"changed":true`)
	s.do("POST "+job+"/cancel", "").is(200, `"changed":false`)
	s.do("GET "+job+"/wait", "").is(200, `"state":"cancelled"`)
	s.do("POST "+job+"/replay", "").is(200, `"changed":true`)
	s.do("GET "+job+"/wait?timeout=10ms", "").is(200, `"state":"queued"`)
	s.do("GET "+job+"/wait?timeout=2m", "").is(422, "up to 60s")
	for _, route := range []string{"GET /v1/jobs/9", "GET /v1/jobs/9/events", "GET /v1/jobs/9/wait", "POST /v1/jobs/9/cancel", "POST /v1/jobs/9/replay"} {
		s.do(route, "").is(404, "job 9: no such job")
	}
	s.do("GET /v1/jobs/nine", "").is(422, "path.id")
	s.do("DELETE "+job, "").is(405)
}

func TestAGroupIsCountedAndCancelledWithinItsTenant(t *testing.T) {
	s := newSite(t)
	s.enqueue(`{"capability": "c", "group_key": "case/7"}`)
	s.enqueue(`{"capability": "c", "group_key": "case/7", "tenant": "acme"}`)
	s.do("POST /v1/groups/case%2F7/cancel", `{"tenant": "acme"}`).is(422, "takes no body")
	s.do("POST /v1/groups/case%2F7/cancel?tenant=", "").is(400, "tenant is empty")
	s.do("POST /v1/groups/case%2F7/cancel?tenant=acme", "").is(200, `"cancelled":1`)
	for query, want := range map[string]flow.Progress{"": {Jobs: 1, Queued: 1}, "?tenant=acme": {Jobs: 1, Cancelled: 1}} {
		if got := as[flow.Progress](s.do("GET /v1/groups/case%2F7"+query, "")); got != want {
			t.Errorf("%q: got %+v, want %+v", query, got, want)
		}
	}
}

func TestStoppingAnswersThoseWhoWait(t *testing.T) {
	s := newSite(t)
	job := s.enqueue(`{"capability": "c"}`)
	before := s.pool.Stat().AcquireCount()
	answered := make(chan answer, 1)
	go func() {
		defer close(answered)
		answered <- s.do("GET "+job+"/wait?timeout=60s", "")
	}()
	pgtest.Eventually(t, "the wait to begin", func() bool { return s.pool.Stat().AcquireCount() > before })
	s.stop()
	if a, ok := <-answered; ok {
		a.is(200, `"state":"queued"`)
	}
}

func TestAScheduleIsPutPausedFiredAndDeleted(t *testing.T) {
	s := newSite(t)
	const path = "/v1/schedules/nightly%20run"
	s.do("PUT "+path+"?tenant=acme", `{"capability": "c", "cron": "30 2 * * *", "zone": "Europe/Berlin", "start_at": "2099-01-01T00:00:00Z",
		"input": {"n": 9007199254740993}}`).
		is(200, `"name":"nightly run"`, `"state":"active"`, `{"n":9007199254740993}`, `"upcoming":["2099-01-01T01:30:00Z","2099-01-02T01:30:00Z"`)
	s.do("GET "+path, "").is(404, "default")
	s.do("PUT "+path, `{"capability": "c", "every": "90m", "overlap": "skip"}`).is(200, `"every":"1h30m0s"`)
	next := as[struct{ Next string }](s.do("GET /v1/schedules?limit=1", "").is(200, `"tenant":"acme"`)).Next
	s.do("GET /v1/schedules?limit=1&cursor="+next, "").is(200, `"tenant":"default"`)

	s.do("POST "+path+"/pause", "").is(200, `"state":"paused"`)
	s.do("POST "+path+"/fire", "").is(200, `{"id":1}`)
	s.do("POST "+path+"/fire", "").is(409, "unfinished")
	s.do("GET /v1/jobs/1", "").is(200, `"schedule":"nightly run"`)
	s.do("POST "+path+"/resume", "").is(200, `"state":"active"`)
	s.do("DELETE "+path, "").is(200)
	s.do("DELETE "+path, "").is(404)

	for fields, want := range map[string]string{
		`"cron": "61 * * * *"`: "61", `"every": "daily"`: "every is", `"at": "noon"`: "at is", `"zone": "UTC"`: "exactly one", `"crn": ""`: "crn",
	} {
		s.do("PUT "+path, `{"capability": "c", `+fields+`}`).is(422, want)
	}
}

func TestAnOperatorSeesWhyWorkWaits(t *testing.T) {
	s := newSite(t)
	s.do("GET /v1/workers", "").is(200, `{"workers":[]}`)
	s.run(sluice.Config{Workers: []routing.Worker{echo}, Capabilities: []sluice.Capability{{Name: "echo", Limit: &flow.Limit{Concurrency: 3}}}})
	s.do("GET /v1/workers", "").is(200, `"name":"echoer","capability":"echo","backend":"local","live_nodes":1`)
	s.do("GET /v1/nodes", "").is(200, `"name":"one","live":true`, `"workers":["echoer"]`)
	s.enqueue(`{"capability": "nobody's"}`)
	s.do("GET /v1/unserved", "").is(200, `"capability":"nobody's","tenant":"default","jobs":1`)

	s.do("POST /v1/capabilities/echo/pause", "").is(200, `"changed":true`)
	s.do("GET /v1/capabilities", "").is(200, `"name":"echo","paused":true`, `"concurrency":3`)
	job := s.enqueue(`{"capability": "echo"}`)
	s.do("GET "+job, "").is(200, `"state":"held"`, `"reason":"paused`)
	s.do("POST /v1/capabilities/echo/resume", "").is(200, `"changed":true`)
	s.do("GET "+job+"/wait?timeout=60s", "").is(200, `"state":"succeeded"`)
}

func TestABatchIsAGraphAndSaysWhichJobsAreNew(t *testing.T) {
	s := newSite(t)
	s.do("POST /v1/jobs", `{"capability": "c", "key": "k"}`).is(200, `{"id":1,"created":true}`)
	s.do("POST /v1/jobs/batch", `{"jobs": [{"capability": "c", "ref": "new"}, {"capability": "c", "key": "k", "ref": "old"},
		{"capability": "c", "after": ["new", "old", 1], "start_by": "2099-01-01T02:00:00+02:00"}]}`).is(200, `{"ids":[2,1,4],"created":[true,false,true]}`)
	const edit = `{"capability": "c", "debounce": {"key": "doc", "wait": "1h", "max_wait": "2h"}}`
	s.do("POST /v1/jobs/batch", `{"jobs": [`+edit+`,`+edit+`, {"capability": "c", "after": [1], "after_mode": "ended"}]}`).is(200, `"ids":[5,5,6]`)
	s.do("POST /v1/jobs", edit).is(200, `{"id":5,"created":false}`)
	s.do("GET /v1/jobs/6", "").is(200, `"after_mode":"ended"`)
	s.do("GET /v1/jobs/4", "").is(200, `"after":[1,2]`, `"start_by":"2099-01-01T00:00:00Z"`, `"cause":"after"`, `"blocked_by":`)
	s.do("POST /v1/jobs", `{"capability": "c", "key": "k"}`).is(200, `{"id":1,"created":false}`)
	for fields, want := range map[string]string{
		`"after": ["b"]`: "after names the ref", `"ref": "a"`: "ref ", `"after": [99]`: "after names job 99", `"tenant": " "`: "tenant is empty",
		`"after": [true]`: "after is a JSON bool", `"start_by": "soon"`: "start_by is",
		`"debounce": {"key": "k"}`: "debounce.wait is", `"after_mode": "done"`: "after_mode is",
	} {
		s.do("POST /v1/jobs/batch", `{"jobs": [{"capability": "c", "ref": "a"}, {"capability": "c", `+fields+`}]}`).is(422, "jobs[1]: "+want)
	}
	s.wantJobs(5)
}

func TestJobsAreCancelledAndReplayedByFilter(t *testing.T) {
	s := newSite(t)
	s.do("POST /v1/jobs/batch", `{"jobs": [{"capability": "c"}, {"capability": "c", "tenant": "acme"}, {"capability": "d", "run_at": "2099-01-01T00:00:00Z"}]}`).is(200)
	s.do("POST /v1/jobs/cancel", "").is(422, "the filter is empty")
	s.do("POST /v1/jobs/cancel?capability=c&key=", "").is(400, "key is empty")
	s.do("POST /v1/jobs/cancel?capability=c&dry_run", "").is(400, "dry_run is empty")
	s.do("POST /v1/jobs/cancel?capability=c", `{"dry_run": true}`).is(422, "takes no body")
	s.do("POST /v1/jobs/cancel?cause=unserved&dry_run=true", "").is(200, `{"matched":2,"changed":0}`)
	s.do("POST /v1/jobs/cancel?capability=c", "").is(200, `{"matched":2,"changed":2}`)
	s.do("POST /v1/jobs/replay?state=cancelled&tenant=acme", "").is(200, `{"matched":1,"changed":1}`)
	s.do("GET /v1/jobs?cause=unserved", "").is(200, `{"jobs":[{"id":2,`)
	s.do("POST /v1/jobs/3/run-now", "").is(200, `"changed":true`)
	s.do("POST /v1/jobs/3/run-now", "").is(200, `"changed":false`)
	s.do("POST /v1/jobs/9/run-now", "").is(404)
}

func TestJobsAreFoundByTextAndTime(t *testing.T) {
	s := newSite(t)
	s.do("POST /v1/jobs/batch", `{"jobs": [{"capability": "c", "input": {"invoice": "INV-4711"}}, {"capability": "c", "key": "other"}]}`).is(200)
	s.do("GET /v1/jobs?text=inv-47", "").is(200, `{"jobs":[{"id":1,`)
	s.do("GET /v1/jobs?since=1h&until=2099-01-31T10:00:00+01:00", "").is(200, `{"jobs":[{"id":2,`)
	s.do("GET /v1/jobs?since=2099-01-31", "").is(200, `{"jobs":[]}`)
	s.do("GET /v1/jobs?until=1h", "").is(200, `{"jobs":[]}`)
	s.do("GET /v1/jobs?until=yesterday", "").is(422, "until: ", "is not a time")
	s.do("GET /v1/jobs?since=1h&until=2h", "").is(422, "swap them")
	s.do("POST /v1/jobs/cancel?text=OTHER", "").is(200, `{"matched":1,"changed":1}`)
}

func TestAnUnknownPathOrMethodIsAProblem(t *testing.T) {
	s := newSite(t)
	for _, a := range []answer{s.do("GET /v1/job", "").is(404, "no route"), s.do("PUT /v1/jobs", "").is(405, "use GET, HEAD, POST")} {
		if a.header.Get("Content-Type") != "application/problem+json" || !json.Valid([]byte(a.body)) {
			t.Errorf("%s: got %s", a.route, a.body)
		}
	}
}

package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	httpbackend "github.com/sluice/sluice/backend/http"
	"github.com/sluice/sluice/internal/server/api"
	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/internal/testing/pgtest"
)

// remote is one attempt of an asynchronous HTTP worker.
type remote struct {
	*site
	header http.Header
}

func (r remote) call(route, body string) answer {
	r.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	return r.do(method+" /v1/attempt"+path, body, bearing(r.header.Get("Sluice-Attempt-Token")))
}

func TestOutsideWorkerResumesFromItsCheckpointAndSteps(t *testing.T) {
	s := newSite(t)
	next := s.runRemote(httpbackend.Async)
	parent := s.enqueue(`{"capability": "remote"}`)
	job := s.enqueue(`{"capability": "remote", "tenant": "acme", "after": [1]}`)
	other := serve(t, api.Config{Pool: s.pool, Access: auth.New(tokens, nil)})
	remote{other, next()}.call("POST /result", `{"outcome": "success", "output": 9007199254740993}`).is(200, `"enqueued":[]`)
	s.do("GET "+parent+"/wait?timeout=60s", "").is(200, `"state":"succeeded"`)

	first := remote{other, next()}
	first.call("GET ", "").is(200, `"checkpoint":null`, `"steps":{}`, `"output":9007199254740993`)
	first.call("POST /heartbeat", "").is(200)
	first.call("POST /heartbeat", `{"progress": {"done": 4, "total": 10, "message": "rows"}, "checkpoint": {"after": "Köln 🏠"}}`).is(200)
	s.do("GET "+job, "").is(200, `"progress":{"done":4,"total":10,"message":"rows"}`)
	first.call("POST /steps", `{"name": "charge", "result": 1}`).is(200)
	first.call("POST /steps", `{"name": "charge", "result": 1}`).is(200)
	first.call("POST /result", `{"outcome": "error", "reason": "no disk"}`).is(200)
	first.call("POST /result", `{"outcome": "success", "enqueue": [{"capability": "never"}]}`).is(409)

	second := remote{other, next()}
	if got, url := second.header.Get("Sluice-Checkpoint"), second.header.Get("Sluice-Attempt-Url"); got != `{"after":"K\u00f6ln \ud83c\udfe0"}` || url != s.url+"/v1/attempt" {
		t.Errorf("the checkpoint is %s, at %s", got, url)
	}
	first.call("POST /heartbeat", `{"checkpoint": 0}`).is(409)
	first.call("GET ", "").is(409)
	second.call("GET ", "").is(200, `"checkpoint":{"after":"Köln 🏠"}`, `"charge":{"kind":"step","result":1}`)
	second.call("POST /steps", `{"name": "charge", "result": 2}`).is(200, `"result":1`)
	second.call("POST /heartbeat", `{"checkpoint": "`+strings.Repeat("x", 100_000)+`"}`).is(200)
	second.call("POST /result", `{"outcome": "Snooze", "delay": 0.01}`).is(200)

	third := remote{other, next()}
	if got := third.header.Get("Sluice-Checkpoint"); got != "fetch" {
		t.Errorf("a large checkpoint is sent as %.40s", got)
	}
	third.call("POST /result", `{"outcome": "success", "enqueue": [{"capability": "receipt"}, {}]}`).is(422, "jobs[1]: capability is empty")
	third.call("POST /result", `{"outcome": "success", "output": 5, "enqueue": [{"capability": "receipt"}]}`).is(200)
	s.do("GET "+job+"/wait?timeout=60s", "").is(200, `"state":"succeeded"`, `"output":5`)
	s.do("GET /v1/jobs?capability=receipt", "").is(200, `"tenant":"acme"`)
	s.do("GET "+job+"/steps", "").is(200, `"name":"charge"`)
	s.wantJobs(3)
}

func TestOutsideWorkerSleepsAndWaitsForASignalAndForChildren(t *testing.T) {
	s := newSite(t)
	next := s.runRemote(httpbackend.Async)
	job := s.enqueue(`{"capability": "remote"}`)
	const (
		sleep = `{"name": "nap", "duration": "1h"}`
		wait  = `{"signal": "approved", "timeout": "72h"}`
		page  = `{"name": "parts", "offset": 2, "jobs": [{"capability": "part"}]}`
	)
	r := remote{s, next()}
	r.call("POST /sleep", sleep).is(200, `"state":"suspended"`)
	r.call("POST /heartbeat", "").is(409)
	s.do("POST "+job+"/run-now", "").is(200, "true")

	r = remote{s, next()}
	r.call("POST /sleep", sleep).is(200, `"state":"done"`)
	r.call("POST /wait", `{"signal": "other", "timeout": "1ns"}`).is(200, `"state":"timed_out"`)
	r.call("POST /wait", wait).is(200, `"state":"suspended"`)
	s.do("POST "+job+"/signal", `{"name": "approved", "payload": {"by": "finance"}}`).is(200, "true")
	s.do("POST /v1/jobs/99/signal", `{"name": "approved"}`).is(404)

	r = remote{s, next()}
	r.call("POST /wait", wait).is(200, `"payload":{"by":"finance"}`)
	r.call("POST /children", page).is(422, "send its pages in order")
	r.call("POST /children", `{"name": "parts", "jobs": [{"capability": "part"}, {"capability": "part"}]}`).is(200, `"ids":[2,3]`)
	r.call("POST /children", page).is(200, `"ids":[4]`)
	r.call("POST /join", `{"name": "parts"}`).is(200, `"state":"suspended"`)
	s.do("GET "+job+"/steps", "").is(200, `"states":[{"state":"queued","jobs":3,"first":[2,3,4]}]`)
	s.do("POST /v1/jobs/cancel?capability=part", "").is(200)

	r = remote{s, next()}
	r.call("POST /children", page).is(200, `"ids":[4]`)
	r.call("POST /join", `{"name": "parts"}`).is(200, `"state":"done"`)
	r.call("GET /children?name=parts&limit=2", "").is(200, `"index":1,"id":3,"capability":"part","state":"cancelled"`, `"next":2`)
	r.call("GET /children?name=parts&offset=2", "").is(200, `"id":4`, `"next":null`)
	s.do("POST "+job+"/cancel", "").is(200)
	r.call("POST /heartbeat", "").is(409)
	s.do("POST "+job+"/signal", `{"name": "approved"}`).is(200, "false")
	s.wantJobs(4)
}

func TestAttemptRoutesRefuseBadRequestsAndKeepTheTokenGood(t *testing.T) {
	s := newSite(t)
	next := s.runRemote(httpbackend.Async)
	job := s.enqueue(`{"capability": "remote"}`)
	r := remote{s, next()}
	token := r.header.Get("Sluice-Attempt-Token")
	large := `{"checkpoint": "` + strings.Repeat("x", 1<<20) + `"}`
	for _, wrong := range []string{"", token[len("attempt.1."):], token + "0", strings.Replace(token, ".1.1.", ".1.2.", 1)} {
		s.do("GET /v1/attempt", "", bearing(wrong)).is(401)
		s.do("POST /v1/attempt/heartbeat", "", bearing(wrong)).is(401)
		s.do("POST /v1/attempt/result", `{"outcome": "success"}`, bearing(wrong)).is(401)
		s.do(callback, `{"outcome": "success"}`, bearing(wrong)).is(401)
	}
	s.do("GET /v1/attempt", "", bearing(r.header.Get("Sluice-Callback-Token"))).is(200)

	for _, bad := range [][3]string{
		{"/heartbeat", large, "over the limit of 1048576 bytes"},
		{"/heartbeat", `{"progress": 40}`, "use an object"},
		{"/heartbeat", `{"progress": {"percent": 40}}`, "use done, total or message"},
		{"/heartbeat", `{"progress": {"done": -1}}`, "progress.done"},
		{"/heartbeat", `{"checkpoint": "\u0000"}`, "NUL"},
		{"/heartbeat", `{"chekpoint": 1}`, "chekpoint"},
		{"/result", `{"outcome": "done"}`, "use success"},
		{"/result", `{"outcome": "success", "delay": "1s"}`, "delay"},
		{"/result", `{"outcome": "snooze", "delay": "soon"}`, "is not a duration"},
		{"/result", `{"outcome": "success", "enqueue": [` + strings.Repeat(`{"capability": "x"},`, 1000) + `{}]}`, "at most 1000"},
		{"/steps", `{"result": 1}`, "name is empty"},
		{"/sleep", `{"name": "nap"}`, "either a duration or an until"},
		{"/sleep", `{"name": "nap", "duration": -1}`, "is not a duration"},
		{"/join", `{"name": "none"}`, "spawn it first"},
		{"/children", `{"name": "parts"}`, "use an array of jobs"},
	} {
		if a := r.call("POST "+bad[0], bad[1]); a.status/100 != 4 || a.status == 409 || !strings.Contains(a.body, bad[2]) {
			t.Errorf("%s %.60s: got %d %.300s, want a refusal with %q", bad[0], bad[1], a.status, a.body, bad[2])
		}
	}
	s.do("GET "+job+"/steps", "").is(200, "{}")

	report := fmt.Sprintf(`{"outcome": "failed", "reason": "as %s", "output": %q}`, token, token)
	s.do("POST /v1/attempt/result", "\ufeff"+report+"\r\n", bearing(token), "Content-Type: application/x-www-form-urlencoded").is(200)
	pgtest.Eventually(t, "the job to fault", func() bool { return strings.Contains(s.do("GET "+job, "").body, "failed: as [redacted]") })
	if events := s.do("GET "+job+"/events", "").body; strings.Contains(events, token) {
		t.Errorf("the token is in %s", events)
	}
}

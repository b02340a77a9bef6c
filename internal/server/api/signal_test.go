package api_test

import (
	"strings"
	"testing"

	httpbackend "github.com/sluice/sluice/backend/http"
)

func TestAWebhookThatIsDeliveredTwiceIsOneSignal(t *testing.T) {
	s := newSite(t)
	next := s.runRemote(httpbackend.Async)
	job := s.enqueue(`{"capability": "remote", "tenant": "acme", "key": "order 7"}`)
	const hook = `{"capability": "remote", "tenant": "acme", "key": "order 7", "name": "approved", "payload": 1, "signal_id": "evt 1"}`
	r := remote{s, next()}
	s.do("POST /v1/jobs/signal", hook).is(200, "true")
	s.do("POST /v1/jobs/signal", hook).is(200, "true")
	r.call("POST /wait", `{"signal": "approved", "name": "first"}`).is(200, `"payload":1`)
	s.do("POST "+job+"/signal", `{"name": "approved", "payload": 2, "signal_id": "evt 1"}`).is(200, "true")
	r.call("POST /wait", `{"signal": "approved", "name": "second"}`).is(200, `"suspended"`)

	s.do("POST "+job+"/signal", `{"name": "approved", "payload": 3, "signal_id": "evt 2"}`).is(200, "true")
	remote{s, next()}.call("POST /wait", `{"signal": "approved", "name": "second"}`).is(200, `"payload":3`)
	s.do("POST "+job+"/cancel", "").is(200)
	s.do("POST /v1/jobs/signal", hook).is(200, "true")
	s.do("POST /v1/jobs/signal", strings.Replace(hook, "evt 1", "evt 3", 1)).is(200, "false")
	if events := s.do("GET "+job+"/events", "").body; strings.Count(events, `"signalled"`) != 2 {
		t.Errorf("want two signals in %s", events)
	}

	s.do("POST /v1/jobs/signal", strings.Replace(hook, "acme", "other", 1)).is(404, "order 7")
	s.do("POST /v1/jobs/signal", `{"capability": "remote", "name": "approved"}`).is(422, "key is empty")
	s.do("POST "+job+"/signal", `{"name": "approved", "signal_id": " "}`).is(422, "signal_id is empty")
}

func TestAWaitForAnyTakesTheOldestAndLeavesTheRest(t *testing.T) {
	s := newSite(t)
	next := s.runRemote(httpbackend.Async)
	job := s.enqueue(`{"capability": "remote"}`)
	r := remote{s, next()}
	r.call("POST /wait", `{"signals": []}`).is(422, "give 1 to 100")
	r.call("POST /wait", `{"signals": ["a"], "signal": "b"}`).is(422, "give one")
	r.call("POST /wait", `{"signals": ["a", ""]}`).is(422, "signal is empty")
	r.call("POST /wait", `{"signals": ["rejected", "approved"]}`).is(200, `"suspended"`)
	s.do("GET "+job, "").is(200, `signal \"approved\" or \"rejected\"`)
	s.do("POST "+job+"/signal", `{"name": "rejected", "payload": "dear"}`).is(200)
	s.do("POST "+job+"/signal", `{"name": "approved"}`).is(200)

	r = remote{s, next()}
	for range 2 {
		r.call("POST /wait", `{"signals": ["approved", "rejected"]}`).is(200, `"signal":"rejected"`, `"payload":"dear"`)
	}
	r.call("GET ", "").is(200, `"approved or rejected":{"kind":"signal","result":"dear","signal":"rejected"}`)
	r.call("POST /wait", `{"signals": ["approved", "vetoed"], "name": "approved or rejected"}`).is(422, "already that of a wait")
	r.call("POST /wait", `{"signal": "approved"}`).is(200, `"state":"done"`, `"signal":"approved"`)
}

func TestTheFirstBranchWhoseWaitEndsWakesTheJob(t *testing.T) {
	s := newSite(t)
	next := s.runRemote(httpbackend.Async)
	job := s.enqueue(`{"capability": "remote"}`)
	r := remote{s, next()}
	open := func(route, fields, state string) {
		t.Helper()
		r.call("POST "+route, `{"suspend": false, `+fields+`}`).is(200, `"state":"`+state+`"`)
	}
	suspend := func(names string) {
		t.Helper()
		r.call("POST /suspend", `{"names": [`+names+`]}`).is(200, `"state":"suspended"`)
		r.call("POST /steps", `{"name": "late"}`).is(409)
	}
	open("/sleep", `"name": "long", "duration": "24h"`, "waiting")
	open("/wait", `"signal": "approved"`, "waiting")
	open("/wait", `"signal": "rejected"`, "waiting")
	r.call("POST /steps", `{"name": "under way", "result": 1}`).is(200)
	r.call("POST /suspend", `{"names": ["long", "under way"]}`).is(422, "no sleep, wait or join named")
	r.call("POST /suspend", `{"names": []}`).is(422, "names is empty")
	suspend(`"long", "approved", "rejected"`)
	s.do("POST "+job+"/signal", `{"name": "rejected"}`).is(200)

	r = remote{s, next()}
	r.call("GET ", "").is(200, `"under way":{"kind":"step","result":1}`)
	open("/wait", `"signal": "approved"`, "waiting")
	open("/wait", `"signal": "rejected"`, "done")
	s.do("POST "+job+"/signal", `{"name": "approved"}`).is(200) // Between the wait and the attempt's end.
	suspend(`"long", "approved"`)

	r = remote{s, next()}
	open("/wait", `"signal": "approved"`, "done")
	open("/sleep", `"name": "short", "duration": "1h"`, "waiting")
	// A sleep that was brief from the start could be over before it is answered.
	_, err := s.pool.Exec(t.Context(), `update sluice.step set due_at = now() + '200 ms' where name = 'short'`)
	must(t, err)
	suspend(`"long", "short"`)

	r = remote{s, next()}
	open("/sleep", `"name": "short", "duration": "1h"`, "done")
	for _, group := range []string{"a", "b"} {
		r.call("POST /children", `{"name": "`+group+`", "jobs": [{"capability": "`+group+`"}]}`).is(200)
		open("/join", `"name": "`+group+`"`, "waiting")
	}
	suspend(`"long", "a", "b"`)
	s.do("POST /v1/jobs/cancel?capability=b", "").is(200)

	r = remote{s, next()}
	open("/join", `"name": "a"`, "waiting")
	open("/join", `"name": "b"`, "done")
	suspend(`"long", "a"`)
	s.do("POST /v1/jobs/cancel?capability=a", "").is(200)
	r = remote{s, next()}
	open("/join", `"name": "a"`, "done")
}

func TestEitherOfTwoPlainWaitsSideBySideWakesTheJob(t *testing.T) {
	s := newSite(t)
	next := s.runRemote(httpbackend.Async)
	job := s.enqueue(`{"capability": "remote"}`)
	waitBeside := func(fields string) remote {
		t.Helper()
		r := remote{s, next()}
		r.call("POST /wait", `{"signal": "approved"}`).is(200, `"suspended"`)
		r.call("POST /wait", `{"suspend": false, `+fields+`}`).is(409)
		r.call("POST /wait", `{`+fields+`}`).is(200, `"suspended"`)
		r.call("POST /wait", `{`+fields+`}`).is(409)
		return r
	}
	first := waitBeside(`"signal": "rejected"`)
	s.do("POST "+job+"/signal", `{"name": "rejected", "payload": "dear"}`).is(200)
	waitBeside(`"signal": "rejected"`) // The signal has come, and the other wait is the first again.
	waitBeside(`"signal": "vetoed", "timeout": "100ms"`)

	r := remote{s, next()}
	first.call("POST /wait", `{"signal": "stale"}`).is(409)
	r.call("GET ", "").is(200, `"rejected":{"kind":"signal","result":"dear"}`)
	r.call("POST /wait", `{"signal": "approved"}`).is(200, `"suspended"`)
	r.call("POST /wait", `{"signal": "rejected"}`).is(409)
	s.do("POST "+job+"/cancel", "").is(200)
	r.call("POST /wait", `{"signal": "cancelled"}`).is(409)
}

func TestASignalFindsTheJobThatADebouncedRequestsKeyWentTo(t *testing.T) {
	s := newSite(t)
	job := s.enqueue(`{"capability": "c", "key": "edit 1", "debounce": {"key": "doc", "wait": "1h"}}`)
	s.do("POST /v1/jobs", `{"capability": "c", "key": "edit 2", "debounce": {"key": "doc", "wait": "1h"}}`).is(200)
	s.do("POST /v1/jobs/signal", `{"capability": "c", "key": "edit 2", "name": "approved"}`).is(200, "true")
	s.do("GET "+job+"/events", "").is(200, `"signalled"`)
}

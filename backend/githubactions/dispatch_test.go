package githubactions_test

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

func TestErrorsAreClassedByWhoseTroubleTheyAre(t *testing.T) {
	for _, c := range []struct {
		reply http.HandlerFunc
		class outcome.Class
		delay time.Duration
		text  string
	}{
		{refuse(401, ""), outcome.ClassUnauthorized, 0, "check that token"},
		{refuse(403, "Resource not accessible"), outcome.ClassUnauthorized, 0, "write access"},
		{refuse(403, "API rate limit exceeded"), outcome.ClassThrottled, time.Minute, "rate limit"},
		{refuse(429, ""), outcome.ClassThrottled, time.Minute, "rate limit"},
		{refuse(408, ""), outcome.ClassOrdinary, 0, "408"},
		{refuse(500, "", "Retry-After", "7"), outcome.ClassOrdinary, 7 * time.Second, "500"},
		{refuse(502, ""), outcome.ClassUnavailable, 0, "may have started"},
		{refuse(503, ""), outcome.ClassUnavailable, 0, "503"},
		{refuse(503, "", "Retry-After", "7200"), outcome.ClassThrottled, 2 * time.Hour, "503"},
		{refuse(504, ""), outcome.ClassUnavailable, 0, "may have started"},
		{hangUp, outcome.ClassUnavailable, 0, "may have started"},
	} {
		f := newFake(t, nil)
		f.next(c.reply)
		reply, err := f.backend().Execute(t.Context(), routing.None{}, task(`{}`))
		if err == nil || outcome.ClassOf(err) != c.class || outcome.RequestedDelay(err) != c.delay || !strings.Contains(err.Error(), c.text) {
			t.Errorf("got %+v and the %q error %v, want a %q one with %q and a delay of %s", reply, outcome.ClassOf(err), err, c.class, c.text, c.delay)
		}
	}
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func TestNoConnectionIsUnavailable(t *testing.T) {
	f := newFake(t, nil)
	f.Close()
	_, err := f.backend().Execute(t.Context(), routing.None{}, task(`{}`))
	if outcome.ClassOf(err) != outcome.ClassUnavailable || strings.Contains(err.Error(), "may have started") {
		t.Errorf("got the %q error %v", outcome.ClassOf(err), err)
	}
}

// losingTheReply starts the run, and then answers as a gateway that has given up.
func (f *fake) losingTheReply(w http.ResponseWriter, r *http.Request) {
	f.api.ServeHTTP(httptest.NewRecorder(), r)
	refuse(http.StatusGatewayTimeout, "")(w, r)
}

func repeated() routing.Task {
	again := task(`{}`)
	again.Repeated = true
	return again
}

func TestRunWhoseReplyWasLostIsFoundByTheKeyInItsName(t *testing.T) {
	f := newFake(t, untilCancelled)
	config := f.config()
	config.KeyInput = "key"
	b := open(t, config)
	f.next(f.losingTheReply)
	if reply, err := b.Execute(t.Context(), routing.None{}, task(`{}`)); err == nil {
		t.Fatalf("got %+v, want an error", reply)
	}
	other := repeated()
	other.IdempotencyKey = "key-2"
	for _, c := range []struct {
		task routing.Task
		run  int64
	}{{other, firstRun + 1}, {repeated(), firstRun}} {
		reply, err := b.Execute(t.Context(), routing.None{}, c.task)
		if pending, _ := reply.(routing.Pending); pending.Handle != strconv.FormatInt(c.run, 10) || len(f.started()) != 2 {
			t.Errorf("%s gave %+v and the error %v after %d runs, want run %d", c.task.IdempotencyKey, reply, err, len(f.started()), c.run)
		}
	}
	for key, want := range map[string]string{other.IdempotencyKey: strconv.FormatInt(firstRun+1, 10), "key-3": ""} {
		if handle, err := b.Find(t.Context(), routing.Task{IdempotencyKey: key}); handle != want || err != nil {
			t.Errorf("the search for %s gave %q and the error %v, want %q", key, handle, err, want)
		}
	}
}

func TestRepeatsThatMayEachStartARunAreBounded(t *testing.T) {
	f := newFake(t, untilCancelled)
	b := f.backend()
	f.next(refuse(http.StatusBadGateway, ""))
	if _, err := b.Execute(t.Context(), routing.None{}, repeated()); outcome.ClassOf(err) != outcome.ClassUnavailable || f.calls()[0].Method != http.MethodGet || len(f.calls()) != 1 {
		t.Errorf("while GitHub is down, a repeat gave the error %v after the calls %+v", err, f.calls())
	}

	f.next(func(w http.ResponseWriter, r *http.Request) {
		f.api.ServeHTTP(w, r)
		f.next(f.losingTheReply)
	})
	if _, err := b.Execute(t.Context(), routing.None{}, repeated()); err == nil || outcome.ClassOf(err) != outcome.ClassOrdinary {
		t.Errorf("while GitHub is up, a lost repeat gave the %q error %v, want one that spends a retry", outcome.ClassOf(err), err)
	}
}

func TestOnlyAWorkflowThatAsksGetsTheJobsFacts(t *testing.T) {
	f := newFake(t, untilCancelled)
	config := f.config()
	config.JobInput = "job"
	plain, asking := f.backend(), open(t, config)

	job := task(`{}`)
	job.JobID, job.JobKey, job.Attempt, job.Capability, job.Tenant = 1<<53+1, "job-1", 2, "read", "acme"
	job.RunAt = time.Date(2100, 1, 1, 9, 0, 0, 0, time.FixedZone("", 3600))
	job.Deadline, job.CallbackToken, job.TraceState = job.RunAt.Add(time.Hour), "secret", "a=b"
	fired := job
	fired.Schedule, fired.TraceParent = "nightly", "00-1-2-01"

	const start = `{"job_id":"9007199254740993","job_key":"job-1","idempotency_key":"key-1","attempt":2,"capability":"read","tenant":"acme","run_at":"2100-01-01T08:00:00.000Z",`
	for i, c := range []struct {
		backend routing.Backend
		task    routing.Task
		want    string
	}{
		{plain, fired, ""},
		{asking, job, start + `"deadline":"2100-01-01T09:00:00.000Z"}`},
		{asking, fired, start + `"schedule":"nightly","deadline":"2100-01-01T09:00:00.000Z","traceparent":"00-1-2-01","tracestate":"a=b"}`},
	} {
		if _, err := c.backend.Execute(t.Context(), routing.None{}, c.task); err != nil {
			t.Fatal(err)
		}
		if got := f.started()[i].inputs; got["job"] != c.want || len(got) != min(i, 1) {
			t.Errorf("the workflow got %q, want only %s", got, c.want)
		}
	}
}

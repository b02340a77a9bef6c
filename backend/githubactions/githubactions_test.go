package githubactions_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/backend/backendtest"
	"github.com/sluice/sluice/backend/githubactions"
	"github.com/sluice/sluice/internal/engine/executor"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

func TestConformance(t *testing.T) {
	conclusions := map[outcome.Kind]string{
		outcome.KindSuccess: "success", outcome.KindDeclined: "skipped", outcome.KindFailed: "failure", outcome.KindExpired: "timed_out",
	}
	backendtest.Run(t, backendtest.Subject{
		Start: func(t *testing.T, work backendtest.Work) (routing.Backend, routing.Function) {
			return newFake(t, func(ctx context.Context, inputs map[string]string) string {
				o, err := work(ctx, routing.Task{Input: fromJSON(inputs)})
				if err != nil {
					return "cancelled"
				}
				return conclusions[o.Record().Kind]
			}).backend(), routing.None{}
		},
		Down: func(t *testing.T) (routing.Backend, routing.Function) {
			f := newFake(t, nil)
			f.Close()
			return f.backend(), routing.None{}
		},
		Lacks: []backendtest.Feature{backendtest.Errors, backendtest.Reasons, backendtest.Output, backendtest.Identity},
	})
}

// fromJSON reads inputs as a workflow does that knows which of them hold JSON.
func fromJSON(inputs map[string]string) json.RawMessage {
	fields := map[string]json.RawMessage{}
	for name, text := range inputs {
		if fields[name] = json.RawMessage(text); !json.Valid(fields[name]) {
			fields[name], _ = json.Marshal(text)
		}
	}
	input, _ := json.Marshal(fields)
	return input
}

func task(input string) routing.Task {
	return routing.Task{Input: json.RawMessage(input), IdempotencyKey: "key-1", Deadline: time.Now().Add(time.Minute)}
}

// dispatched starts a run and returns the task as the node would store it.
func dispatched(t *testing.T, b *githubactions.Backend, input string) routing.Task {
	t.Helper()
	task := task(input)
	reply, err := b.Execute(t.Context(), routing.None{}, task)
	pending, ok := reply.(routing.Pending)
	if !ok || pending.PollAfter <= 0 {
		t.Fatalf("got %+v and the error %v, want Pending with a poll", reply, err)
	}
	task.Handle = pending.Handle
	return task
}

func wantFailed(t *testing.T, b *githubactions.Backend, input, reason string) {
	t.Helper()
	reply, err := b.Execute(t.Context(), routing.None{}, task(input))
	done, _ := reply.(routing.Done)
	if failed, ok := done.Outcome.(outcome.Failed); !ok || !strings.Contains(failed.Reason, reason) {
		t.Errorf("got %+v and the error %v, want Failed with %q", reply, err, reason)
	}
}

func wantPending(t *testing.T, b *githubactions.Backend, task routing.Task) {
	t.Helper()
	reply, err := b.Poll(t.Context(), task)
	if pending, ok := reply.(routing.Pending); !ok || pending.PollAfter <= 0 {
		t.Errorf("got %+v and the error %v, want Pending with a poll", reply, err)
	}
}

func polled(t *testing.T, b *githubactions.Backend, task routing.Task) outcome.Record {
	t.Helper()
	reply, err := b.Poll(t.Context(), task)
	done, ok := reply.(routing.Done)
	if !ok {
		t.Fatalf("got %+v and the error %v, want Done", reply, err)
	}
	return done.Outcome.Record()
}

func TestConclusionDecidesTheOutcome(t *testing.T) {
	for conclusion, want := range map[string]outcome.Kind{
		"success": outcome.KindSuccess, "skipped": outcome.KindDeclined, "neutral": outcome.KindDeclined, "timed_out": outcome.KindExpired,
		"failure": outcome.KindFailed, "cancelled": outcome.KindFailed, "startup_failure": outcome.KindFailed,
		"action_required": outcome.KindFailed, "stale": outcome.KindFailed, "yet_to_be_invented": outcome.KindFailed,
	} {
		f := newFake(t, concluding(conclusion))
		b := f.backend()
		task := dispatched(t, b, `{}`)
		run := f.started()[0]
		<-run.done
		output := fmt.Sprintf(`{"run_id":9007199254740993,"url":%q,"conclusion":%q,"head_sha":"c0ffee"}`, f.page(run), conclusion)
		if got := polled(t, b, task); got.Kind != want || string(got.Output) != output {
			t.Errorf("%s gave %s with %s, want %s with %s", conclusion, got.Kind, got.Output, want, output)
		}
	}
}

// cancelledWith returns the task of a run that has concluded "cancelled", with a note on its longest job.
func cancelledWith(t *testing.T, f *fake, b *githubactions.Backend, note string) routing.Task {
	t.Helper()
	task := dispatched(t, b, `{}`)
	run := f.started()[len(f.started())-1]
	f.mu.Lock()
	run.note = note
	f.mu.Unlock()
	run.cancel()
	<-run.done
	return task
}

const timeoutNote = "The job has exceeded the maximum execution time of 7m0s"

func TestRunThatPassedItsTimeoutMinutesIsExpired(t *testing.T) {
	f := newFake(t, untilCancelled)
	b := f.backend()
	if got := polled(t, b, cancelledWith(t, f, b, "The run was canceled by @octocat.")); got.Kind != outcome.KindFailed {
		t.Errorf("a run that a person cancelled gave %+v, want Failed", got)
	}
	task := cancelledWith(t, f, b, timeoutNote)
	if got := polled(t, b, task); got.Kind != outcome.KindExpired || !strings.Contains(got.Reason, `"page (7)" passed its timeout-minutes`) {
		t.Errorf("got %+v, want Expired with the job's name", got)
	}

	var annotationsAnswer func(int) http.HandlerFunc
	annotationsAnswer = func(status int) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/annotations") {
				refuse(status, "")(w, r)
				return
			}
			f.next(annotationsAnswer(status))
			f.api.ServeHTTP(w, r)
		}
	}
	f.next(annotationsAnswer(http.StatusForbidden))
	if got := polled(t, b, task); got.Kind != outcome.KindFailed {
		t.Errorf("with a token that cannot read checks, got %+v, want Failed", got)
	}
	f.next(annotationsAnswer(http.StatusServiceUnavailable))
	if got, err := b.Poll(t.Context(), task); err == nil {
		t.Errorf("while GitHub cannot say, got %+v, want an error", got)
	}
}

func TestRunIsAwaitedUntilItHasAConclusion(t *testing.T) {
	f := newFake(t, untilCancelled)
	b := f.backend()
	task := dispatched(t, b, `{}`)
	for _, status := range []string{"queued", "waiting", "pending", "requested", "in_progress", "completed"} {
		f.next(func(w http.ResponseWriter, _ *http.Request) {
			answer(w, http.StatusOK, object{"id": firstRun, "status": status, "conclusion": nil})
		})
		wantPending(t, b, task)
	}
}

func TestInputsGoAsText(t *testing.T) {
	f := newFake(t, concluding("success"))
	config := f.config()
	config.Ref, config.KeyInput, config.Token, config.Workflow = "v2", "key", token+"\r\n", ".github/workflows/read.yml"
	dispatched(t, open(t, config), `{"text":"a \"b\" <c>", "n": 12345678901234567890.50, "ok": true, "none": null, "list": [1, {"a": "<"}], "key": "forged"}`)
	want := map[string]string{"text": `a "b" <c>`, "n": "12345678901234567890.50", "ok": "true", "list": `[1,{"a":"<"}]`, "key": "key-1"}
	if run := f.started()[0]; !maps.Equal(run.inputs, want) || run.ref != "v2" {
		t.Errorf("ran %s with %q, want v2 with %q", run.ref, run.inputs, want)
	}
}

func inputWith(fields int) string {
	input := map[string]int{}
	for i := range fields {
		input["field"+strconv.Itoa(i)] = i
	}
	encoded, _ := json.Marshal(input)
	return string(encoded)
}

func TestInputThatNoWorkflowTakesIsFailedWithoutACall(t *testing.T) {
	f := newFake(t, concluding("success"))
	b := f.backend()
	wantFailed(t, b, `[1]`, "not a JSON object")
	wantFailed(t, b, `"text"`, "not a JSON object")
	wantFailed(t, b, inputWith(26), "at most 25")
	if calls := f.calls(); len(calls) != 0 {
		t.Errorf("GitHub got %+v", calls)
	}
	dispatched(t, b, inputWith(25))
	dispatched(t, b, `null`)
}

func TestRefusedDispatchIsFailed(t *testing.T) {
	f := newFake(t, concluding("success"))
	b := f.backend()
	for status, want := range map[int]string{404: "check repo", 422: "it said [token]"} {
		f.next(refuse(status, "it said "+token))
		wantFailed(t, b, `{}`, want)
	}
}

func TestDispatchWithoutARunIDIsFailed(t *testing.T) {
	f := newFake(t, concluding("success"))
	b := f.backend()
	for _, reply := range []struct {
		status int
		body   string
	}{{204, ""}, {202, "{}"}, {200, "{}"}, {200, "<html>Sign in</html>"}} {
		f.next(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(reply.status)
			_, _ = io.WriteString(w, reply.body)
		})
		wantFailed(t, b, `{}`, "gave no run id")
	}
}

func TestRateLimitSilencesTheBackendForItsLength(t *testing.T) {
	// The server's clock is years from this machine's.
	const date, reset = "Sun, 09 Sep 2001 01:46:40 GMT", "1000000600"
	for name, c := range map[string]struct {
		reply http.HandlerFunc
		wait  time.Duration
	}{
		"primary as 403":         {refuse(403, "", "Date", date, "X-RateLimit-Remaining", "0", "X-RateLimit-Reset", reset), 10 * time.Minute},
		"primary as 429":         {refuse(429, "", "Date", date, "X-RateLimit-Remaining", "0", "X-RateLimit-Reset", reset), 10 * time.Minute},
		"secondary as 403":       {refuse(403, "", "Retry-After", "300"), 5 * time.Minute},
		"secondary as 429":       {refuse(429, "", "Retry-After", "300"), 5 * time.Minute},
		"secondary with no time": {refuse(403, "Over a secondary rate limit", "Date", date, "X-RateLimit-Remaining", "9", "X-RateLimit-Reset", reset), time.Minute},
		"longer than an hour":    {refuse(429, "", "Retry-After", "86400"), 24 * time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t, untilCancelled)
			b := f.backend()
			awaited := dispatched(t, b, `{}`)
			f.next(c.reply)
			if reply, err := b.Execute(t.Context(), routing.None{}, task(`{}`)); outcome.RequestedDelay(err) != c.wait || outcome.ClassOf(err) != outcome.ClassThrottled {
				t.Errorf("got %+v and the error %v, want an error with a delay of %s", reply, err, c.wait)
			}
			if _, err := b.Poll(t.Context(), awaited); outcome.RequestedDelay(err) <= 0 || len(f.calls()) != 2 {
				t.Errorf("a poll within the limit gave the error %v, after %d calls in all", err, len(f.calls()))
			}
		})
	}
}

func TestLastCallOfTheQuotaCountsAndTheNextWaitsForTheReset(t *testing.T) {
	f := newFake(t, untilCancelled)
	b := f.backend()
	spending := func(left time.Duration) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-RateLimit-Remaining", "0")
			w.Header().Set("X-RateLimit-Reset", strconv.FormatInt(time.Now().Add(left).Unix(), 10))
			f.api.ServeHTTP(w, r)
		}
	}
	f.next(spending(0))
	task := dispatched(t, b, `{}`)
	f.next(spending(time.Hour))
	for {
		_, err := b.Poll(t.Context(), task)
		if err == nil {
			break
		} else if outcome.RequestedDelay(err) == 0 {
			t.Fatal(err)
		}
		<-time.After(outcome.RequestedDelay(err))
	}
	if _, err := b.Poll(t.Context(), task); outcome.RequestedDelay(err) < 30*time.Minute || len(f.calls()) != 2 {
		t.Errorf("a poll with no quota gave the error %v, after %d calls in all", err, len(f.calls()))
	}
}

func TestUnchangedRunIsPolledWithoutSpendingQuota(t *testing.T) {
	f := newFake(t, untilCancelled)
	b := f.backend()
	task := dispatched(t, b, `{}`)
	wantPending(t, b, task)
	wantPending(t, b, task)
	if got := f.calls()[2].Status; got != http.StatusNotModified {
		t.Errorf("the second poll was answered %d, want 304", got)
	}
	f.started()[0].cancel()
	<-f.started()[0].done
	// The node asks again if it could not store the result.
	for range 2 {
		if got := polled(t, b, task); got.Kind != outcome.KindFailed {
			t.Errorf("got %+v, want Failed", got)
		}
	}
}

func TestPollThatDoesNotWorkConcludesNothing(t *testing.T) {
	f := newFake(t, untilCancelled)
	b := f.backend()
	task := dispatched(t, b, `{}`)
	success := func(id int64, padding int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			answer(w, http.StatusOK, object{"id": id, "status": "completed", "conclusion": "success", "name": strings.Repeat("x", padding)})
		}
	}
	for i, reply := range []http.HandlerFunc{refuse(401, ""), refuse(404, ""), refuse(502, ""), success(1, 0), success(firstRun, 5<<20)} {
		f.next(reply)
		if got, err := b.Poll(t.Context(), task); err == nil {
			t.Errorf("reply %d gave %+v, want an error", i, got)
		}
	}
}

func TestRestartWatchesTheSameRun(t *testing.T) {
	f := newFake(t, concluding("success"))
	first := f.backend()
	task := dispatched(t, first, `{}`)
	_ = first.Close()

	b := f.backend()
	want := routing.Pending{Handle: "9007199254740993", PollAfter: 10 * time.Second}
	if verdict, err := b.Recover(t.Context(), routing.Interruption{Task: task}); verdict != want {
		t.Errorf("Recover gave %+v and the error %v, want %+v", verdict, err, want)
	}
	if reply, err := b.Execute(t.Context(), routing.None{}, task); reply != want {
		t.Errorf("Execute gave %+v and the error %v, want %+v", reply, err, want)
	}
	<-f.started()[0].done
	if got := polled(t, b, task); got.Kind != outcome.KindSuccess || len(f.started()) != 1 {
		t.Errorf("got %+v after %d runs, want Success after one", got, len(f.started()))
	}
}

func TestExpiryCancelsTheRun(t *testing.T) {
	f := newFake(t, untilCancelled)
	b := f.backend()
	task := dispatched(t, b, `{}`)
	reply, err := new(executor.Executor).Check(t.Context(), b, task, true)
	if done, ok := reply.(routing.Done); !ok || err != nil || done.Outcome.Record().Kind != outcome.KindExpired {
		t.Fatalf("got %+v and the error %v, want Expired", reply, err)
	}
	<-f.started()[0].done
	if err := b.Abandon(t.Context(), task); err != nil {
		t.Errorf("abandoning a run that has ended: %v", err)
	}
	f.next(refuse(http.StatusBadGateway, ""))
	if err := b.Abandon(t.Context(), task); err == nil {
		t.Error("a cancellation that GitHub did not take gave no error")
	}
}

func TestRunWhoseAttemptEndedDuringTheDispatchIsCancelled(t *testing.T) {
	f := newFake(t, untilCancelled)
	b := f.backend()
	ctx, stop := context.WithCancel(t.Context())
	returned := make(chan struct{})
	f.next(func(w http.ResponseWriter, r *http.Request) {
		f.api.ServeHTTP(w, r)
		stop()
		<-returned
	})
	reply, err := b.Execute(ctx, routing.None{}, task(`{}`))
	close(returned)
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("got %+v and the error %v, want the context's", reply, err)
	}
	select {
	case <-f.started()[0].done:
	case <-time.After(time.Minute):
		t.Error("the run goes on")
	}
}

func TestOnlyARenameIsFollowed(t *testing.T) {
	f := newFake(t, concluding("success"))
	b := f.backend()
	redirect := func(status int, server string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, server+r.URL.Path, status) }
	}
	f.next(redirect(http.StatusTemporaryRedirect, f.URL))
	dispatched(t, b, `{}`)

	f.next(redirect(http.StatusMovedPermanently, f.URL))
	wantFailed(t, b, `{}`, "301")

	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("another server got the input") }))
	defer other.Close()
	f.next(redirect(http.StatusTemporaryRedirect, other.URL))
	wantFailed(t, b, `{}`, "307")
}

func TestBadConfigNamesTheKeyAndNoSecret(t *testing.T) {
	f := newFake(t, nil)
	type config = githubactions.Config
	for _, c := range []struct {
		key   string
		spoil func(*config)
	}{
		{"repo", func(c *config) { c.Repo = "invoices" }},
		{"repo", func(c *config) { c.Repo = "acme/.." }},
		{"repo", func(c *config) { c.Repo = "https://" + token + "@example.com/acme/invoices" }},
		{"workflow", func(c *config) { c.Workflow = "" }},
		{"workflow", func(c *config) { c.Workflow = "Read invoices" }},
		{"workflow", func(c *config) { c.Workflow = "../read.yml" }},
		{"token", func(c *config) { c.Token = " " }},
		{"token", func(c *config) { c.Token = "Bearer " + token }},
		{"api_url", func(c *config) { c.APIURL = "example.com" }},
		{"api_url", func(c *config) { c.APIURL += "?access_token=" + token }},
		{"job_input", func(c *config) { c.KeyInput, c.JobInput = "job", "Job" }},
		{"poll_interval", func(c *config) { c.PollInterval = -time.Second }},
	} {
		config := f.config()
		c.spoil(&config)
		_, err := githubactions.New(routing.External{}, config)
		if err == nil || !strings.HasPrefix(err.Error(), c.key+" ") || strings.Contains(err.Error(), token) {
			t.Errorf("%+v gave the error %v, want one about %s", config, err, c.key)
		}
	}
}

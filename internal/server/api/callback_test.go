package api_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
	httpbackend "github.com/sluice/sluice/backend/http"
	"github.com/sluice/sluice/internal/server/api"
	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/routing"
)

const callback = "POST " + api.CallbackPath

// runRemote starts a node with an HTTP worker for the capability "remote", and passes on the headers of each call.
func (s *site) runRemote(mode httpbackend.Mode) (next func() http.Header) {
	s.t.Helper()
	calls := make(chan http.Header, 100)
	worker := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { calls <- r.Header }))
	s.t.Cleanup(worker.Close)
	backend, err := httpbackend.New(routing.External{BackendName: "far"}, httpbackend.Config{URL: worker.URL, Mode: mode})
	must(s.t, err)
	s.run(sluice.Config{
		Workers: []routing.Worker{{
			Name: "far", Capabilities: []string{"remote"}, MayEnqueue: []string{"receipt", "part", "a", "b"},
			Function: routing.None{}, Backend: "far", Timeout: time.Hour,
		}},
		Backends: []routing.Backend{backend},
	})
	return func() http.Header {
		select {
		case header := <-calls:
			return header
		case <-time.After(time.Minute):
			s.t.Fatal("the worker was not called")
			return nil
		}
	}
}

func TestAnyNodeTakesACallbackWithNoAPIToken(t *testing.T) {
	s := newSite(t)
	next := s.runRemote(httpbackend.Async)
	job := s.enqueue(`{"capability": "remote"}`)
	token := bearing(next().Get("Sluice-Callback-Token"))
	other := serve(t, api.Config{Pool: s.pool, Access: auth.New(tokens, nil)})

	const report = `{"outcome": "success", "output": {"cents": 9007199254740993}}`
	other.do(callback, report).is(401)
	other.do(callback, report, bearing("does-all")).is(401)
	other.do(callback, report, token+"0").is(401)
	other.do(callback, `{"outcome": "done"}`, token).is(400, "use success")
	other.do(callback, `{"outcome": "success", "ouput": 1}`, token).is(400, "ouput")
	other.do(callback, `{"outcome": "success", "delay": 1}`, token).is(400, "delay")
	other.do(callback, `{"outcome": "success"`, token).is(400)
	other.do(callback, "\ufeff"+report+"\r\n", token, "Content-Type: text/plain").is(200)
	s.do("GET "+job+"/wait?timeout=60s", "").is(200, `"state":"succeeded"`, `"output":{"cents":9007199254740993}`)
	other.do(callback, report, token).is(200)
	other.do(callback, `{"outcome": "failed"}`, token).is(409)
}

func TestAReportedErrorDelaysItsJobForAsLongAsItAsks(t *testing.T) {
	s := newSite(t)
	next := s.runRemote(httpbackend.Async)
	for _, c := range []struct{ route, header, body, cause string }{
		{callback, "Sluice-Callback-Token", `{"outcome": "unavailable", "delay": "2h"}`, "unavailable"},
		{callback, "Sluice-Callback-Token", `{"outcome": "error", "delay": 7200}`, "retry"},
		{"POST /v1/attempt/result", "Sluice-Attempt-Token", `{"outcome": "unavailable", "delay": "2h"}`, "unavailable"},
	} {
		id := strings.TrimPrefix(s.enqueue(`{"capability": "remote"}`), "/v1/jobs/")
		token := bearing(next().Get(c.header))
		s.do(c.route, c.body, token).is(200)
		pgtest.Eventually(t, c.body+" to delay its job", func() (delayed bool) {
			must(t, s.pool.QueryRow(t.Context(), `
				select exists (select from sluice.jobs where id::text = $1 and cause = $2 and next_at - now() between '110 min' and '2h')`, id, c.cause).Scan(&delayed))
			return delayed
		})
	}
}

func TestAnOutputThatCannotBeStoredFailsItsAttempt(t *testing.T) {
	s := newSite(t)
	next := s.runRemote(httpbackend.Async)
	for output, cause := range map[string]string{
		`"` + long(1<<20) + `"`:  "over the limit of 1048576 bytes",
		`"` + long(20<<20) + `"`: "over the limit of 1048576 bytes",
		`"\u0000"`:               "Unicode",
		"\"\xff\"":               "UTF-8",
		`1e200000`:               "overflows",
		`[1e100000000]`:          "exponents",
		nested(20_000):           "nested",
	} {
		job := s.enqueue(`{"capability": "remote"}`)
		token := bearing(next().Get("Sluice-Callback-Token"))
		for range 2 {
			s.do(callback, `{"outcome": "success", "output": `+output+`}`, token).is(200)
		}
		s.do("GET "+job+"/wait?timeout=60s", "").is(200, `"state":"faulted"`)
		s.do("GET "+job+"/events", "").is(200, `"type":"failed"`, "the output cannot be stored", cause)
	}
}

func TestALargeReportIsJudgedByItsStoredSize(t *testing.T) {
	s := newSite(t)
	next := s.runRemote(httpbackend.Async)
	job := s.enqueue(`{"capability": "remote"}`)
	s.do(callback, `{"outcome": "success", "output": "`+strings.Repeat(`\u00e9`, 500_000)+`"}`, bearing(next().Get("Sluice-Callback-Token"))).is(200)
	s.do("GET "+job+"/wait?timeout=60s", "").is(200, `"state":"succeeded"`, strings.Repeat("é", 500_000))
}

func TestAStrangersLargeReportIsRefusedBeforeItEnds(t *testing.T) {
	t.Parallel()
	s := serve(t, api.Config{Pool: pgtest.Pool(t)})
	rest, sender := io.Pipe()
	defer sender.Close()
	s.stream(callback, io.MultiReader(strings.NewReader(`{"output": "`+long(400<<10)), rest), bearing("wrong")).is(401)
}

func TestACallbackThatTellsOfAnErrorHasTheWorkTriedAgain(t *testing.T) {
	s := newSite(t)
	next := s.runRemote(httpbackend.Async)
	job := s.enqueue(`{"capability": "remote"}`)
	for _, word := range []string{"error", "Unavailable"} {
		token := bearing(next().Get("Sluice-Callback-Token"))
		s.do(callback, `{"outcome": "`+word+`", "reason": "caf`+"\xe9"+`"}`, token).is(400, "reason is not valid UTF-8")
		s.do(callback, `{"outcome": "`+word+`", "reason": "said `+word+`"}`, token).is(200)
	}
	s.do(callback, `{"outcome": "success"}`, bearing(next().Get("Sluice-Callback-Token"))).is(200)
	s.do("GET "+job+"/wait?timeout=60s", "").is(200, `"state":"succeeded"`, `"attempts":3`)
	s.do("GET "+job+"/events", "").is(200, "said error", "said Unavailable")
}

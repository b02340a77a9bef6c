package api_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice"
	httpbackend "github.com/sluice/sluice/backend/http"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/server/api"
	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

func TestEveryWayToAJobStoresItsLimitsAndRefusesBadOnes(t *testing.T) {
	s := newSite(t)
	s.do("PUT /v1/limits/tokens", `{"rate": "1000/90s"}`).is(200)
	s.do("PUT /v1/limits/tokens?key=small", `{"concurrency": 5}`).is(200)
	const (
		given  = `[{"name": "tokens", "key": "Köln", "cost": 1000}, {"name": "host", "key": null}]`
		stored = `"limits":[{"name":"host","cost":1},{"name":"tokens","key":"Köln","cost":1000}]`
		edit   = `{"capability": "c", "debounce": {"key": "doc", "wait": "1h"}, "limits": %s}`
	)
	s.enqueue(`{"capability": "c", "limits": ` + given + `}`)
	s.do("POST /v1/jobs/1/cancel", "").is(200)
	s.do("POST /v1/jobs/1/replay", "").is(200)
	s.do("POST /v1/jobs/batch", `{"jobs": [{"capability": "c", "limits": `+given+`}]}`).is(200)
	s.enqueue(fmt.Sprintf(edit, `[{"name": "earlier"}]`))
	s.enqueue(fmt.Sprintf(edit, given))
	s.do("PUT /v1/schedules/s", `{"capability": "c", "every": "1000h", "limits": `+given+`}`).is(200, stored)
	s.do("POST /v1/schedules/s/fire", "").is(200)
	_, err := s.pool.Exec(t.Context(), `select sluice.enqueue('c', limits => $1::text::jsonb)`, given)
	must(t, err)
	if listed := s.do("GET /v1/jobs", "").is(200).body; strings.Count(listed, stored) != 5 {
		t.Errorf("not all of five jobs have their limits: %s", listed)
	}

	for limits, want := range map[string]string{
		`[{"name": "tokens", "cost": 1001}]`:                         "ever grants",
		`[{"name": "tokens", "key": "small", "cost": 6}]`:            "which is 5",
		`[{"name": "a", "key": "1"}, {"name": "a", "key": "2"}]`:     "limits[1] names",
		`[{"name": "a", "cost": 0}]`:                                 "limits[0].cost",
		`[{"name": "a", "cost": 1.5}]`:                               "cost",
		`[{"name": "a", "key": 7}]`:                                  "key",
		`[{"name": "a", "key": "` + strings.Repeat("k", 256) + `"}]`: "at most 255",
		`[{"name": "a", "costs": 2}]`:                                "costs",
		`[{"key": "k"}]`:                                             "limits[0].name",
		`[{"name": "sluice:worker"}]`:                                "choose another",
		`{"name": "a"}`:                                              "limits",
		`[` + strings.Repeat(`{"name": "a"}, `, 8) + `{}]`:           "8",
	} {
		object := `{"capability": "c", "limits": ` + limits + `}`
		s.do("POST /v1/jobs", object).is(422, want)
		s.do("PUT /v1/schedules/s", `{"every": "1h", `+object[1:]).is(422, want)
		if _, err := s.pool.Exec(t.Context(), `select sluice.submit($1::text::jsonb)`, object); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("SQL answers %.80s with %v, and not with %q", limits, err, want)
		}
	}
	s.wantJobs(5)
}

func TestLimitsAreSetPausedAndListedInPagesAndATenantSeesOnlyItsKeys(t *testing.T) {
	s := newSite(t)
	s.do("PUT /v1/limits/l", `{"concurrency": 2}`).is(200)
	for _, key := range []string{"acme", "acme:eu", "acme2"} {
		s.do("PUT /v1/limits/l?key="+key, `{"rate": "5/m"}`).is(200)
	}
	s.do("PUT /v1/limits/l", `{}`).is(422, "DELETE")
	s.do("PUT /v1/limits/l", `{"rate": "fast"}`).is(422, "100/s")
	s.do("POST /v1/limits/l/pause", `{"duration": "1h"}`).is(422, "key is missing")
	s.do("POST /v1/limits/l/pause", `{"key": "", "until": "2099-01-01T00:00:00Z"}`).is(200)
	s.do("GET /v1/limits", "").is(200, `"key":"","concurrency":2`, `"paused_until":"2099-01-01T00:00:00Z"`, `"key":"acme","rate":5,"rate_period_seconds":60`)
	keys := func(s *site, headers ...string) (all string) {
		for cursor := ""; ; {
			page := as[struct {
				Limits []flow.Usage
				Next   string
			}](s.do("GET /v1/limits?limit=1&cursor="+cursor, "", headers...).is(200))
			if key := page.Limits[0].Key; key != nil {
				all += *key
			}
			if all, cursor = all+";", page.Next; cursor == "" {
				return all
			}
		}
	}
	if got := keys(s); got != ";;acme;acme2;acme:eu;" {
		t.Errorf("the pages have %s", got)
	}
	confined := serve(t, api.Config{Pool: s.pool, Access: auth.New([]auth.Token{
		{Token: "of-acme", Scopes: []auth.Scope{auth.Admin}, Confinement: auth.Confinement{Tenants: []string{"acme"}}},
	}, nil)})
	if got := keys(confined, bearing("of-acme")); got != "acme;acme:eu;" {
		t.Errorf("a tenant sees %s", got)
	}
	confined.do("PUT /v1/schedules/s", `{"capability": "c", "every": "1h", "limits": [{"name": "l", "key": "acme2"}]}`, bearing("of-acme")).is(403)

	s.do("POST /v1/limits/l/resume", `{"key": ""}`).is(200)
	s.do("DELETE /v1/limits/l?key=acme2", "").is(200)
	if got := keys(s); got != ";acme;acme:eu;" {
		t.Errorf("after a resume and a removal the pages have %s", got)
	}
}

// wantKey waits for a key of the limit "tokens" to show all the parts.
func (s *site) wantKey(key string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		pgtest.Eventually(s.t, key+" to show "+part, func() bool {
			return strings.Contains(s.do("GET /v1/limits?name=tokens&key="+key, "").body, part)
		})
	}
}

func (s *site) enqueueFor(capability, key string) string {
	return s.enqueue(fmt.Sprintf(`{"capability": %q, "input": %q, "limits": [{"name": "tokens", "key": %[2]q, "cost": 100}]}`, capability, key))
}

func TestOutsideWorkerReportsItsTrueCostAndPausesItsKey(t *testing.T) {
	s := newSite(t)
	next := s.runRemote(httpbackend.Async)
	s.do("PUT /v1/limits/tokens", `{"rate": "1000/h"}`).is(200)
	for i, way := range []string{"POST /v1/attempt/result", callback} {
		start := func(key string) string {
			s.enqueueFor("remote", fmt.Sprint(key, i))
			return bearing(next().Get("Sluice-Attempt-Token"))
		}
		token := start("cheap")
		s.do(way, `{"outcome": "success", "used": {"tokens": -1}}`, token).is(422, "used has -1")
		s.do(way, `{"outcome": "error", "delay": 1, "limit": "tokens"}`, token).is([]int{422, 400}[i], "limit goes only")
		s.do(way, `{"outcome": "success", "used": {"tokens": 30, "another": 5}}`, token).is(200)
		s.wantKey(fmt.Sprint("cheap", i), `"spent":30,`)

		s.do(way, `{"outcome": "unavailable", "delay": "1h", "limit": "tokens", "used": {"tokens": 700}}`, start("full")).is(200)
		s.do(fmt.Sprint("GET /v1/limits?key=full", i), "").is(200, `"spent":700,`, "paused_until")
	}

	s.enqueueFor("remote", "sql")
	token := next().Get("Sluice-Attempt-Token")
	must(t, jobs.NewClient(s.pool).ReportCost(t.Context(), token, map[string]int{"tokens": 8}))
	s.wantKey("sql", `"spent":8,`)
	_, err := s.pool.Exec(t.Context(), `select sluice.complete($1, used => '{"tokens": 9}')`, token)
	must(t, err)
	s.wantKey("sql", `"spent":9,`)
}

func TestWorkersOnANodeReportTrueCostsAndAPausedKeyHoldsNoOther(t *testing.T) {
	s := newSite(t)
	ask := jobs.Kind[string, bool]("ask").Worker(func(ctx context.Context, key string) (bool, error) {
		job.Used(ctx, "tokens", 20)
		job.Used(ctx, "tokens", 3)
		switch {
		case strings.HasPrefix(key, "throttled"):
			return false, outcome.PauseLimit(errors.New("429"), "tokens", time.Hour)
		case key == "completes":
			return true, pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error { return job.CompleteTx(ctx, tx, true) })
		case key == "sleeps":
			return false, job.Sleep(ctx, "nap", time.Hour)
		}
		return true, nil
	})
	ask.Retry.MaxAttempts = 1
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Sluice-Used", `{"tokens": 7}`)
		w.Header().Set("Sluice-Limit", "tokens")
		w.Header().Set("Retry-After", "3600")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	t.Cleanup(provider.Close)
	backend, err := httpbackend.New(routing.External{BackendName: "far"}, httpbackend.Config{URL: provider.URL})
	must(t, err)
	s.run(sluice.Config{
		Workers:  []routing.Worker{ask, {Name: "far", Capabilities: []string{"remote"}, Function: routing.None{}, Backend: "far"}},
		Backends: []routing.Backend{backend}, NamedLimits: map[string]flow.Quota{"tokens": {Rate: flow.Rate{Starts: 1000, Per: time.Hour}}},
	})
	// More in a row than would hold their tenant, if they were misses.
	for i := range 6 {
		throttled := s.enqueueFor("ask", fmt.Sprint("throttled", i))
		s.wantKey(fmt.Sprint("throttled", i), "paused_until")
		pgtest.Eventually(t, "the job to wait", func() bool { return strings.Contains(s.do("GET "+throttled, "").body, `"state":"queued"`) })
	}
	s.do("GET "+s.enqueueFor("ask", "sound")+"/wait?timeout=60s", "").is(200, `"state":"succeeded"`)
	s.enqueueFor("ask", "sleeps")
	s.enqueueFor("ask", "completes")
	s.enqueueFor("remote", "far")
	s.wantKey("sound", `"spent":23,`, `"source":"declared"`)
	s.wantKey("sleeps", `"spent":23,`)
	s.wantKey("completes", `"spent":23,`)
	s.wantKey("far", `"spent":7,`, "paused_until")
}

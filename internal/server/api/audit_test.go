package api_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/server/api"
	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/internal/server/inspect"
	"github.com/sluice/sluice/internal/testing/pgtest"
)

// oddName would end a careless SQL string, in more ways than one.
const oddName = `Zoë O'Neil \'; --`

func siteOfNamedTokens(t *testing.T, pool *pgxpool.Pool) *site {
	t.Helper()
	return serve(t, api.Config{Pool: pool, Access: auth.New([]auth.Token{
		{Name: oddName, Token: "does-all", Scopes: []auth.Scope{auth.Admin}},
		{Name: "\x00\xff" + strings.Repeat("é", 300), Token: "ill-named", Scopes: []auth.Scope{auth.Admin}},
		{Name: " ", Token: "unnamed", Scopes: []auth.Scope{auth.Admin}},
		{Name: "acme", Token: "confined", Scopes: []auth.Scope{auth.Read}, Confinement: auth.Confinement{Tenants: []string{"acme"}}},
	}, nil)})
}

type auditPage struct {
	Acts []inspect.Act `json:"acts"`
	Next string        `json:"next"`
}

func (p auditPage) subjects() (all string) {
	for _, a := range p.Acts {
		all += a.Subject + " "
	}
	return all
}

func TestEveryAdminRouteRecordsItsActUnderTheTokensName(t *testing.T) {
	t.Parallel()
	s := siteOfNamedTokens(t, pgtest.Pool(t))
	checkRoutesAreRecorded(t, s)
}

func checkRoutesAreRecorded(t *testing.T, s *site) {
	t.Helper()
	admin := bearing("does-all")
	s.enqueue(`{"capability": "c", "key": "k", "group_key": "1", "run_at": "2099-01-01T00:00:00Z"}`, admin)
	_, err := s.pool.Exec(t.Context(), `
		insert into sluice.offer (worker, capability, backend, tenants, priority) values ('1', 'c', 'local', '{}', 1);
		insert into sluice.health (worker, waits_until) values ('1', now() + interval '1 hour')`)
	must(t, err)

	acts := []struct{ route, body, action string }{
		{"POST /v1/jobs/1/run-now", "", "run_now"},
		{"POST /v1/jobs/1/signal", `{"name": "go"}`, "signal"},
		{"POST /v1/jobs/signal", `{"capability": "c", "key": "k", "name": "go"}`, "signal"},
		{"POST /v1/jobs/1/cancel", "", "cancel"},
		{"POST /v1/jobs/1/replay", "", "replay"},
		{"POST /v1/jobs/cancel?capability=c", "", "cancel"},
		{"POST /v1/jobs/replay?state=cancelled", "", "replay"},
		{"POST /v1/groups/1/cancel", "", "cancel_group"},
		{"POST /v1/capabilities/1/pause", "", "pause"},
		{"POST /v1/capabilities/1/resume", "", "resume"},
		{"POST /v1/workers/1/pause", "", "pause_worker"},
		{"POST /v1/workers/1/resume", "", "resume_worker"},
		{"POST /v1/workers/1/probe", "", "probe"},
		{"PUT /v1/limits/1", `{"concurrency": 1}`, "set_limit"},
		{"POST /v1/limits/1/pause", `{"key": "k", "duration": "1h"}`, "pause_limit"},
		{"POST /v1/limits/1/resume", `{"key": "k"}`, "resume_limit"},
		{"DELETE /v1/limits/1", "", "set_limit"},
		{"PUT /v1/schedules/1", `{"capability": "c", "every": "1h"}`, "define_schedule"},
		{"POST /v1/schedules/1/pause", "", "pause_schedule"},
		{"POST /v1/schedules/1/resume", "", "resume_schedule"},
		{"POST /v1/schedules/1/fire", "", "fire_schedule"},
		{"POST /v1/schedules/1/backfill", `{"since": "2020-01-01T00:00:00Z", "until": "2020-01-01T00:00:00Z"}`, "backfill"},
		{"POST /v1/schedules/1/dismiss", `{"since": "2020-01-01T00:00:00Z", "until": "2020-01-02T00:00:00Z"}`, "dismiss_slots"},
		{"DELETE /v1/schedules/1", "", "unschedule"},
		{"POST /v1/tenants/1/erase", "", "erase"},
	}
	tried := map[string]bool{}
	for i, act := range acts {
		route, _, _ := strings.Cut(act.route, "?")
		tried[route] = true
		if act.action == "backfill" {
			_, err := s.pool.Exec(t.Context(), `insert into sluice.gap (schedule_id, since, until, step, cause)
				select id, '2020-01-01Z', '2020-01-02Z', '24 hours', 'down' from sluice.timetable`)
			must(t, err)
		}
		s.do(act.route, act.body, admin).is(200)
		if got := as[auditPage](s.do("GET /v1/audit", "", admin)).Acts; len(got) != i+1 || got[0].Action != act.action || got[0].Actor != oddName {
			t.Fatalf("after %s the record has %+v", act.route, got)
		}
	}
	type security []map[string][]string
	for path, methods := range as[struct {
		Paths map[string]map[string]struct{ Security security }
	}](s.do("GET /openapi.json", "", admin)).Paths {
		for method, operation := range methods {
			route := strings.ToUpper(method) + " " + strings.NewReplacer("{id}", "1", "{name}", "1", "{group_key}", "1", "{tenant}", "1").Replace(path)
			if method != "get" && strings.Contains(fmt.Sprint(operation.Security), "admin") && !tried[route] {
				t.Errorf("%s is an admin's: have it record its act, and add it to this test", route)
			}
		}
	}
	s.do("GET /v1/jobs/1/events", "", admin).is(200, `"actor":"Zoë`)

	for range s.pool.Stat().TotalConns() {
		if got := pgtest.Value[string](t, s.pool, `select sluice.actor()`); got != s.pool.Config().ConnConfig.User {
			t.Errorf("a later transaction would act as %q", got)
		}
	}
}

func TestNameThatCannotBeStoredIsMendedAndItsActRecorded(t *testing.T) {
	t.Parallel()
	s := siteOfNamedTokens(t, pgtest.Pool(t))
	s.do("POST /v1/capabilities/c/pause", "", bearing("ill-named")).is(200)
	s.do("GET /v1/audit", "", bearing("does-all")).is(200, `"actor":"`+"\uFFFD\uFFFD"+strings.Repeat("é", 198)+`"`)
	s.do("POST /v1/capabilities/c/resume", "", bearing("unnamed")).is(200)
	s.do("GET /v1/audit?action=resume", "", bearing("does-all")).is(200, `"actor":"`+s.pool.Config().ConnConfig.User+`"`)
}

func TestAuditComesInPagesAndKeepsToTheCallersTenants(t *testing.T) {
	t.Parallel()
	s := siteOfNamedTokens(t, pgtest.Pool(t))
	_, err := s.pool.Exec(t.Context(), `
		select sluice.cancel(sluice.enqueue('c', tenant => tenant)) from unnest('{acme,other,acme,acme}'::text[]) tenant; select sluice.pause('c')`)
	must(t, err)
	for _, c := range []struct{ token, query, subjects, next string }{
		{"does-all", "", "c 4 3 2 1 ", ""},
		{"does-all", "limit=2", "c 4 ", "4"},
		{"does-all", "limit=3&cursor=4", "3 2 1 ", ""},
		{"does-all", "action=pause&since=1h", "c ", ""},
		{"does-all", "job_id=2&tenant=other&subject=2", "2 ", ""},
		{"does-all", "until=1h", "", ""},
		{"does-all", "actor=nobody", "", ""},
		{"confined", "", "4 3 1 ", ""},
		{"confined", "job_id=2", "", ""},
		{"confined", "subject=c", "", ""},
	} {
		if page := as[auditPage](s.do("GET /v1/audit?"+c.query, "", bearing(c.token))); page.subjects() != c.subjects || page.Next != c.next {
			t.Errorf("%s for %s: got %q and the cursor %q", c.query, c.token, page.subjects(), page.Next)
		}
	}
	s.do("GET /v1/audit?tenant=other", "", bearing("confined")).is(403)
	for _, query := range []string{"cursor=x", "since=soon", "limit=0", "actor=%00"} {
		s.do("GET /v1/audit?"+query, "", bearing("does-all")).is(422)
	}
}

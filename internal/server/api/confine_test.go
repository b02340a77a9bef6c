package api_test

import (
	"strings"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/server/api"
	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/routing"
)

// confinedSite has the tokens "does-all" and "a-and-b", which is confined to those tenants.
func confinedSite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	confined := auth.Token{Token: "a-and-b", Scopes: []auth.Scope{auth.Admin}, Confinement: auth.Confinement{Tenants: []string{"a", "b"}}}
	return serve(t, api.Config{Pool: pgtest.Pool(t), Access: auth.New(append([]auth.Token{confined}, tokens...), nil)})
}

func (s *site) exec(sql string) {
	s.t.Helper()
	_, err := s.pool.Exec(s.t.Context(), sql)
	must(s.t, err)
}

func TestACallerOfSeveralTenantsPagesThroughThemAndMustNameOneToWrite(t *testing.T) {
	s, token := confinedSite(t), bearing("a-and-b")
	s.exec(`select sluice.enqueue('c', tenant => t, group_key => 'g') from unnest('{a,c,b,c,default}'::text[]) t;
		select sluice.schedule('s', 'c', every => '1000h', tenant => t) from unnest('{a,aa,b,c}'::text[]) t`)
	s.do("GET /v1/jobs?limit=1", "", token).is(200, `"id":3,`, `"next":"3"`)
	s.do("GET /v1/jobs?limit=1&cursor=3", "", token).is(200, `"id":1,`)
	if page := as[struct{ Schedules []struct{ Tenant string } }](s.do("GET /v1/schedules", "", token)).Schedules; len(page) != 2 || page[1].Tenant != "b" {
		t.Errorf("the schedules are those of %v", page)
	}
	s.do("POST /v1/jobs", `{"capability": "c"}`, token).is(403, "default", "name one")
	s.do("POST /v1/jobs/cancel?group_key=g", "", token).is(403, "name one")
	s.do("POST /v1/jobs/cancel?capability=c", "", token).is(200, `"matched":2,"changed":2`)
	s.do("POST /v1/jobs/replay?state=cancelled", "", token).is(200, `"matched":2,"changed":2`)
}

func TestAChangeByANameThatEachTenantHasKeepsToOneTenant(t *testing.T) {
	s, token := confinedSite(t), bearing("does-all")
	s.exec(`select sluice.enqueue('c', tenant => t, group_key => '7', key => '7'), sluice.schedule('7', 'c', every => '1000h', tenant => t)
		from unnest('{a,b,default}'::text[]) t;
		select sluice.fire_schedule('7', t) from unnest('{a,b,default}'::text[]) t`)
	for _, filter := range []string{"group_key=7", "key=7", "schedule=7"} {
		s.do("POST /v1/jobs/cancel?"+filter, "", token).is(200, `"matched":1,`)
		s.do("POST /v1/jobs/cancel?tenant=a&"+filter, "", token).is(200, `"matched":1,`)
		s.do("POST /v1/jobs/replay?state=cancelled&"+filter, "", token).is(200, `"matched":1,`)
		s.do("POST /v1/jobs/replay?state=cancelled", "", token).is(200, `"matched":1,`)
	}
}

func TestAConfinedCallerDoesNotReadWhatAWorkerSaidOfAnotherTenantsJob(t *testing.T) {
	s := confinedSite(t)
	s.run(sluice.Config{Workers: []routing.Worker{echo}})
	s.exec(`insert into sluice.health (worker, down_since, next_probe_at, waits_until, last_error)
		values ('echoer', now(), now() + '1h', now() + '1h', 'no credit for rival');
		select sluice.enqueue('echo', tenant => 'a', run_at => now() + '1h');
		update sluice.job set due_at = now() -- Its ticket is not due, so the node leaves it alone.`)
	for _, route := range []string{"GET /v1/jobs/1", "GET /v1/jobs/1/wait?timeout=0s", "GET /v1/jobs", "GET /v1/jobs?text=rival"} {
		s.do(route, "", bearing("does-all")).is(200, "no credit for rival")
		if a := s.do(route, "", bearing("a-and-b")).is(200); strings.Contains(a.body, "rival") {
			t.Errorf("%s: %s", route, a.body)
		}
	}
	s.do("GET /v1/jobs?text=rival", "", bearing("a-and-b")).is(200, `"jobs":[]`)
}

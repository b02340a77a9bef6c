package api_test

import (
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/server/api"
	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/recovery"
)

// routes returns every route in the OpenAPI document but those that take an attempt's own token, with 1 for each parameter.
// They are sorted, so that nothing replays job 1 before its stream is read.
func (s *site) routes() (routes []string) {
	s.t.Helper()
	for path, methods := range as[struct {
		Paths map[string]map[string]struct{}
	}](s.do("GET /openapi.json", "")).Paths {
		for method := range methods {
			if path != api.CallbackPath && !strings.HasPrefix(path+"/", "/v1/attempt/") {
				routes = append(routes, strings.ToUpper(method)+" "+regexp.MustCompile(`\{\w+\}`).ReplaceAllString(path, "1"))
			}
		}
	}
	if len(routes) < 20 {
		s.t.Fatalf("the document has only these routes: %q", routes)
	}
	slices.Sort(routes)
	return routes
}

func TestEveryRouteNeedsATokenOfItsScope(t *testing.T) {
	t.Parallel()
	s := serve(t, api.Config{Pool: pgtest.Pool(t), Access: auth.New(tokens, nil)})
	for _, route := range append(s.routes(), "GET /metrics") {
		for _, header := range []string{"Authorization: ", bearing(""), bearing("does-al"), "Authorization: Basic does-all"} {
			if a := s.do(route, "", header).is(401); a.header.Get("WWW-Authenticate") != "Bearer" {
				t.Errorf("%s: the 401 names no scheme", route)
			}
		}
		for token, allowed := range map[string]bool{
			"reads-only":    strings.HasPrefix(route, "GET") || route == "POST /v1/jobs/1/token",
			"enqueues-only": route == "POST /v1/jobs" || route == "POST /v1/jobs/batch" || route == "POST /v1/jobs/1/signal" || route == "POST /v1/jobs/signal",
			"does-all":      true,
		} {
			if a := s.do(route, "", "Authorization: bearer "+token); (a.status != 403) != allowed || a.status == 401 || a.status >= 500 {
				t.Errorf("%s by %s: %d %s", route, token, a.status, a.body)
			}
		}
	}
	s.do("GET /healthz", "").is(200)
	s.do("GET /readyz", "").is(200)
}

func TestCrossSiteWritesGet403(t *testing.T) {
	s := newSite(t)
	for _, route := range append(s.routes(), "POST /login") {
		for _, header := range []string{"Origin: https://evil.example", "Origin: null", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site"} {
			if !strings.HasPrefix(route, "GET") {
				s.do(route, `{"capability": "c"}`, header).is(403, "another site")
			}
		}
	}
	s.wantJobs(0)
	s.enqueue(`{"capability": "c"}`, "Origin: "+s.url)
	if a := s.do("GET /v1/jobs", "", "Origin: https://evil.example"); a.header.Get("Access-Control-Allow-Origin") != "" {
		t.Error("another site's page may read the answer")
	}
}

func TestAtAnOpenNodeOnlyCallbacksMayNameAForeignHost(t *testing.T) {
	t.Parallel()
	open := serve(t, api.Config{Pool: pgtest.Pool(t), PublicURL: "https://sluice.example"})
	for _, host := range []string{"evil.example", "sluice.example", "localhost.evil.example", "127.0.0.1.evil.example:8080"} {
		for _, route := range []string{"GET /v1/jobs", "GET /", "GET /metrics", "POST /v1/jobs"} {
			open.do(route, "", "Host: "+host).is(403, "Host")
		}
		open.do("POST "+api.CallbackPath, `{"outcome": "success"}`, "Host: "+host, bearing("wrong")).is(401)
	}
	for _, host := range []string{"localhost", "LOCALHOST:8080", "[::1]:8080", "127.0.0.1"} {
		open.do("GET /v1/jobs", "", "Host: "+host).is(200)
	}

	closed := serve(t, api.Config{Pool: open.pool, Access: auth.New(tokens, nil), PublicURL: "https://sluice.example"})
	closed.enqueue(`{"capability": "c"}`, "Host: node-1:8080", "Origin: https://sluice.example", bearing("does-all"))
}

func TestAtAnOpenNodeAForwardedRequestIsRefused(t *testing.T) {
	s := newSite(t)
	for _, header := range []string{"X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-IP", "Forwarded", "Via"} {
		s.do("GET /v1/jobs", "", header+": x").is(403, header, "http.tokens")
		s.do("POST "+api.CallbackPath, `{"outcome": "success"}`, header+": x", bearing("wrong")).is(401)
	}
}

func TestAWriteThroughAProxyThatRewritesHostWorksOrNamesTheSetting(t *testing.T) {
	t.Parallel()
	s := serve(t, api.Config{Pool: pgtest.Pool(t), Access: auth.New(tokens, nil), PublicURL: "http://Public.example:80/sluice"})
	s.enqueue(`{"capability": "c"}`, bearing("does-all"), "Origin: http://public.example")
	s.enqueue(`{"capability": "c"}`, bearing("does-all"), "Origin: http://ops.example:81", "X-Forwarded-Host: ops.example:81, inner")
	s.do("POST /v1/jobs", "", "Origin: http://other.example", "X-Forwarded-Host: ops.example").is(403)
	s.do("POST /login", "", "Origin: http://<b>ops.example", "Accept: text/html,*/*").is(403, "<h1>", "http.public_url", "&lt;b&gt;ops")
}

func TestALostDatabaseIsUnreadyAnd503WithoutItsDetails(t *testing.T) {
	t.Parallel()
	var up atomic.Bool
	up.Store(true)
	s := serve(t, api.Config{Pool: pgtest.Connect(t, pgtest.Empty(t)), Health: func() sluice.Health {
		return sluice.Health{Ready: up.Load(), Database: up.Load(), Recovery: recovery.Pending}
	}})
	s.do("GET /readyz", "").is(200, `"recovery":"pending"`)
	up.Store(false)
	s.do("GET /readyz", "").is(503, `"database":false`)
	s.do("GET /healthz", "").is(200)
	s.do("GET /metrics", "").is(200)
	for _, a := range []answer{s.do("GET /v1/jobs", ""), s.do("POST "+api.CallbackPath, `{"outcome": "success"}`, bearing("any"))} {
		if a.is(503, "try again"); strings.Contains(a.body, "SQLSTATE") {
			t.Errorf("the client is told of the database: %s", a.body)
		}
	}
}

func TestOpenAPIDescribesBodiesAndLoadsNothingFromElsewhere(t *testing.T) {
	s := newSite(t)
	a := s.do("GET /openapi.json", "").is(200, `"openapi":"3.1.0"`, api.CallbackPath, `"order_key"`, `"except_on"`, `"scheme":"bearer"`)
	schemas := as[struct {
		Components struct {
			Schemas map[string]struct{ Required []string }
		}
	}](a).Components.Schemas
	if required := schemas["JobRequest"].Required; len(required) != 1 || required[0] != "capability" {
		t.Errorf("a new job requires %q", required)
	}
	s.do("GET /docs", "").is(404)
}

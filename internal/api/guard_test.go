package api_test

import (
	"net"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/api"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/pgtest"
	"github.com/sluice/sluice/recovery"
)

// routes returns every route in the OpenAPI document but the callback, with 1 for each parameter.
func (s *site) routes() (routes []string) {
	s.t.Helper()
	for path, methods := range as[struct {
		Paths map[string]map[string]struct{}
	}](s.do("GET /openapi.json", "")).Paths {
		for method := range methods {
			if path != api.CallbackPath {
				routes = append(routes, strings.ToUpper(method)+" "+regexp.MustCompile(`\{\w+\}`).ReplaceAllString(path, "1"))
			}
		}
	}
	if len(routes) < 20 {
		s.t.Fatalf("the document has only these routes: %q", routes)
	}
	return routes
}

func TestEveryRouteNeedsATokenOfItsScope(t *testing.T) {
	t.Parallel()
	s := serve(t, api.Config{Pool: pgtest.Pool(t), HTTP: config.Server{Tokens: tokens}})
	for _, route := range append(s.routes(), "GET /metrics") {
		for _, header := range []string{"Authorization: ", bearing(""), bearing("does-al"), "Authorization: Basic does-all"} {
			if a := s.do(route, "", header).is(401); a.header.Get("WWW-Authenticate") != "Bearer" {
				t.Errorf("%s: the 401 names no scheme", route)
			}
		}
		for token, allowed := range map[string]bool{
			"reads-only":    strings.HasPrefix(route, "GET"),
			"enqueues-only": route == "POST /v1/jobs" || route == "POST /v1/jobs/batch",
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

func TestWithoutTokensOnlyCallbacksMayNameAForeignHost(t *testing.T) {
	t.Parallel()
	settings := config.Server{PublicURL: "https://sluice.example"}
	open := serve(t, api.Config{Pool: pgtest.Pool(t), HTTP: settings})
	for _, host := range []string{"evil.example", "sluice.example", "localhost.evil.example", "127.0.0.1.evil.example:8080"} {
		for _, route := range []string{"GET /v1/jobs", "GET /", "GET /metrics", "POST /v1/jobs"} {
			open.do(route, "", "Host: "+host).is(403, "Host")
		}
		open.do("POST "+api.CallbackPath, `{"outcome": "success"}`, "Host: "+host, bearing("wrong")).is(401)
	}
	for _, host := range []string{"localhost", "LOCALHOST:8080", "[::1]:8080", "127.0.0.1"} {
		open.do("GET /v1/jobs", "", "Host: "+host).is(200)
	}
	open.do("GET /", "").is(200, "<title>")

	settings.Tokens = tokens
	closed := serve(t, api.Config{Pool: open.pool, HTTP: settings})
	closed.enqueue(`{"capability": "c"}`, "Host: node-1:8080", "Origin: https://sluice.example", bearing("does-all"))
}

// publicListener is on loopback, and says that it is not.
type publicListener struct{ net.Listener }

func (publicListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero, Port: 8080} }

func TestWithoutTokensItListensOnLoopbackOnly(t *testing.T) {
	t.Parallel()
	c := api.Config{Pool: pgtest.Connect(t, pgtest.Empty(t)), Health: func() sluice.Health { return sluice.Health{} }}
	for listen, safe := range map[string]bool{
		":8080": false, "0.0.0.0:8080": false, "[::]:8080": false, "node.example:8080": false,
		"127.0.0.1:8080": true, "[::1]:8080": true, "localhost:8080": true,
	} {
		c.HTTP = config.Server{Listen: listen}
		if _, err := api.New(c); (err == nil) != safe {
			t.Errorf("%s without tokens: %v", listen, err)
		}
		c.HTTP.Tokens = tokens
		_, err := api.New(c)
		must(t, err)
	}

	c.HTTP = config.Server{}
	server, err := api.New(c)
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	if err := server.Serve(t.Context(), publicListener{listener}); err == nil || !strings.Contains(err.Error(), "http.tokens") {
		t.Errorf("serving beyond loopback: %v", err)
	}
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
	if required := schemas["NewJob"].Required; len(required) != 1 || required[0] != "capability" {
		t.Errorf("a new job requires %q", required)
	}
	s.do("GET /docs", "").is(404)
}

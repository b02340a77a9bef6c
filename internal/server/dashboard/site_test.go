package dashboard

import (
	"cmp"
	"context"
	"html"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

const (
	readToken    = "reader; with=odd+characters%41"
	enqueueToken = "producer-0123456789"
	adminToken   = "admin-0123456789"

	markup = `<img src=x onerror="alert(1)"></td>'&{{.}}%s`
)

var tokens = []auth.Token{
	{Token: readToken, Scopes: []auth.Scope{"read"}},
	{Token: enqueueToken, Scopes: []auth.Scope{"enqueue"}},
	{Name: "ops", Token: adminToken, Scopes: []auth.Scope{"admin"}},
}

// A site is a dashboard on a database of its own.
type site struct {
	http.Handler
	t    testing.TB
	pool *pgxpool.Pool
	jobs *jobs.Client
}

// newSite uses the query mode of a node behind a pooler.
func newSite(t *testing.T, tokens ...auth.Token) *site {
	t.Helper()
	t.Parallel()
	return siteOn(t, unprepared(t, pgtest.URL(t)), tokens...)
}

func unprepared(t testing.TB, address string) *pgxpool.Pool {
	t.Helper()
	u, err := url.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	query := u.Query()
	query.Set("default_query_exec_mode", "exec")
	u.RawQuery = query.Encode()
	return pgtest.Connect(t, u.String())
}

// A read in the background may outlive the test, and so must not log to it.
var silent = slog.New(slog.DiscardHandler)

func siteOn(t testing.TB, pool *pgxpool.Pool, tokens ...auth.Token) *site {
	access := auth.NewOpen()
	if len(tokens) > 0 {
		access = auth.New(tokens, nil)
	}
	return &site{New(Config{Pool: pool, Access: access, Version: "v1.2.3", Logger: silent}), t, pool, jobs.NewClient(pool)}
}

// start runs a node until the test ends.
func (s *site) start(config sluice.Config) {
	s.t.Helper()
	config.Logger, config.Lease, config.ShutdownGrace, config.Pooler = silent, time.Minute, 50*time.Millisecond, true
	config.MaxConnections = cmp.Or(config.MaxConnections, pgtest.NodeConnections)
	node, err := sluice.New(s.pool, config)
	if err != nil {
		s.t.Fatal(err)
	}
	pgtest.Run(s.t, node)
}

// concludes returns a worker that always has the same outcome, or never ends if that is nil.
func concludes(name, capability string, priority int, o outcome.Outcome) routing.Worker {
	return routing.Worker{Name: name, Capabilities: []string{capability}, Priority: priority, Concurrency: 1, Timeout: time.Hour,
		Function: local.Func(func(ctx context.Context, _ any) (outcome.Outcome, error) {
			if o == nil {
				<-ctx.Done()
				return nil, ctx.Err()
			}
			return o, nil
		})}
}

func (s *site) exec(sql string, args ...any) {
	s.t.Helper()
	if _, err := s.pool.Exec(s.t.Context(), sql, args...); err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) count(sql string) (n int) {
	s.t.Helper()
	if err := s.pool.QueryRow(s.t.Context(), sql).Scan(&n); err != nil {
		s.t.Fatal(err)
	}
	return n
}

func (s *site) enqueue(r jobs.Request) int64 {
	s.t.Helper()
	id, err := s.jobs.Enqueue(s.t.Context(), r)
	if err != nil {
		s.t.Fatal(err)
	}
	return id
}

// fault adds n faulted jobs.
func (s *site) fault(n int, capability, reason string) {
	s.t.Helper()
	s.exec(`select sluice.finish(array(select sluice.enqueue($1) from generate_series(1, $2::int)), 'faulted', $3)`, capability, n, reason)
}

// do sends a GET, or a POST if there is a form, with pairs of header name and value.
func (s *site) do(path string, form url.Values, headers ...string) *httptest.ResponseRecorder {
	method := http.MethodGet
	if form != nil {
		method = http.MethodPost
	}
	r := httptest.NewRequestWithContext(s.t.Context(), method, path, strings.NewReader(form.Encode()))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	s.ServeHTTP(w, r)
	return w
}

// act posts a form, follows its redirect, and expects the notice there. It returns that page's text.
func (s *site) act(path string, form url.Values, notice string) string {
	s.t.Helper()
	w := s.do(path, form)
	if w.Code != http.StatusSeeOther {
		s.t.Fatalf("POST %s: %d %s", path, w.Code, words(w))
	}
	got := words(s.do(w.Header().Get("Location"), nil, "Cookie", cookieOf(w)))
	if !strings.Contains(got, notice) {
		s.t.Fatalf("after POST %s, want the notice %q in: %s", path, notice, got)
	}
	return got
}

func cookieOf(w *httptest.ResponseRecorder) string {
	pair, _, _ := strings.Cut(w.Header().Get("Set-Cookie"), ";")
	return pair
}

var tag = regexp.MustCompile(`<[^>]*>`)

// words returns a page's text.
func words(w *httptest.ResponseRecorder) string {
	return strings.Join(strings.Fields(html.UnescapeString(tag.ReplaceAllString(w.Body.String(), " "))), " ")
}

// shows waits until the page's text has each phrase, and returns the page.
func (s *site) shows(path string, phrases ...string) (w *httptest.ResponseRecorder) {
	s.t.Helper()
	shown := false
	defer func() {
		if !shown {
			s.t.Logf("%s answers %d: %s", path, w.Code, words(w))
		}
	}()
	began := time.Now()
	pgtest.Eventually(s.t, path+" to show "+strings.Join(phrases, " | "), func() bool {
		if time.Since(began) > 20*time.Second {
			// A figure that was slow to read is kept for long. Any action outdates it.
			s.do("/jobs/replay", url.Values{})
		}
		w = s.do(path, nil)
		text := words(w)
		if w.Code >= http.StatusInternalServerError || strings.Contains(text, "gave no answer") {
			s.t.Fatal(text)
		}
		for _, phrase := range phrases {
			if !strings.Contains(text, phrase) {
				return false
			}
		}
		return w.Code == http.StatusOK && !strings.Contains(text, "Still reading")
	})
	shown = true
	return w
}

var jobLink = regexp.MustCompile(`<th class="id"><a href="/jobs/(\d+)"`)

// listed returns the ids of the jobs in a page's list.
func listed(w *httptest.ResponseRecorder) (ids []string) {
	for _, match := range jobLink.FindAllStringSubmatch(w.Body.String(), -1) {
		ids = append(ids, match[1])
	}
	return ids
}

// fillWithMarkup puts markup in every name and value that users choose, and returns the pages that show some.
func (s *site) fillWithMarkup() []string {
	s.start(sluice.Config{Name: markup, Workers: []routing.Worker{
		concludes(markup, markup, 0, outcome.Failed{Reason: markup, Output: []byte(`"</pre><img src=x>"`)}),
	}})
	s.exec(`select sluice.schedule($1, $1, tenant => $1, every => '1 day')`, markup)
	r := jobs.Request{Capability: markup, Tenant: markup, Key: markup, GroupKey: markup, OrderKey: markup, Input: map[string]string{markup: markup}}
	if _, err := s.jobs.Wait(s.t.Context(), s.enqueue(r)); err != nil {
		s.t.Fatal(err)
	}
	r.Capability += "2"
	s.enqueue(r)
	return []string{"/", "/jobs", link("/jobs", "key", markup, "tenant", markup), "/jobs/1", "/jobs/2", "/waiting", "/faulted",
		"/activity", link("/activity", "worker", markup), link("/jobs", "text", markup),
		link("/faulted", "capability", markup), "/schedules", link("/schedules", "name", markup, "tenant", markup), "/workers"}
}

func nodeWith(workers ...routing.Worker) sluice.Config { return sluice.Config{Workers: workers} }

// serve registers the node north, whose worker w has a capability and never claims a job.
func (s *site) serve(capability string) {
	s.t.Helper()
	s.exec(`select sluice.register('north', '1 hour', jsonb_build_array(jsonb_build_object('capability', $1::text) ||
		'{"worker": "w", "backend": "local", "tenants": [], "priority": 0, "concurrency": 1, "terms": {}}'), '[]', true, null, '{}', '[]')`, capability)
}

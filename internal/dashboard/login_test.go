package dashboard

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/sluice/sluice/jobs"
)

func TestLookingNeedsReadAndActingNeedsAdmin(t *testing.T) {
	s := newSite(t, tokens...)
	s.enqueue(jobs.Request{Capability: "payroll"})
	for token, want := range map[string]int{"": 401, "wrong": 401, enqueueToken: 401, readToken: 200, adminToken: 200} {
		for _, path := range []string{"/", "/jobs", "/jobs/1", "/waiting", "/faulted", "/schedules", "/workers"} {
			w := s.do(path, nil, "Authorization", "bearer "+token)
			if w.Code != want || want == 401 && strings.Contains(words(w), "payroll") {
				t.Errorf("%s with %q: want %d, got %d %s", path, token, want, w.Code, words(w))
			}
		}
	}

	form := url.Values{"id": {"1"}, "name": {"payroll"}}
	for token, want := range map[string]int{"": 401, enqueueToken: 401, readToken: 403} {
		for _, path := range []string{"/jobs/cancel", "/jobs/replay", "/faulted/replay", "/capabilities/pause", "/capabilities/resume",
			"/schedules/pause", "/schedules/resume", "/schedules/fire"} {
			if w := s.do(path, form, "Authorization", "Bearer "+token); w.Code != want {
				t.Errorf("%s with %q: want %d, got %d", path, token, want, w.Code)
			}
		}
	}
	if page := words(s.do("/jobs/1", nil, "Authorization", "Bearer "+readToken)); !strings.Contains(page, "Job 1 queued") || strings.Contains(page, "Cancel job") {
		t.Errorf("want a reader to see a queued job and no button: %s", page)
	}
	s.do("/jobs/cancel", form, "Authorization", "Bearer "+adminToken)
	if s.count(`select count(*) from sluice.jobs where state = 'cancelled'`) != 1 {
		t.Error("the admin could not cancel")
	}
}

func TestLoginHoldsOnEveryNodeThatHasTheToken(t *testing.T) {
	s := newSite(t, tokens...)
	if w := s.do("/login", url.Values{"token": {enqueueToken}}); w.Code != http.StatusUnauthorized || cookieOf(w) != "" || strings.Contains(w.Body.String(), enqueueToken) {
		t.Errorf("a token that may not read got %d, the cookie %q and: %s", w.Code, cookieOf(w), w.Body)
	}

	login := s.do("/login", url.Values{"token": {readToken + "\r\n"}}, "X-Forwarded-Proto", "https")
	c, err := http.ParseSetCookie(login.Header().Get("Set-Cookie"))
	if err != nil || !c.HttpOnly || !c.Secure || c.SameSite != http.SameSiteLaxMode {
		t.Fatalf("the cookie is %v: %v", c, err)
	}
	if w := siteOn(t, s.pool, tokens...).do("/", nil, "Cookie", cookieOf(login)); w.Code != http.StatusOK {
		t.Errorf("another node answers %d", w.Code)
	}
	if w := siteOn(t, s.pool, tokens[1:]...).do("/", nil, "Cookie", cookieOf(login)); w.Code != http.StatusUnauthorized {
		t.Errorf("a node that has dropped the token answers %d", w.Code)
	}
	if c, err := http.ParseSetCookie(s.do("/logout", url.Values{}).Header().Get("Set-Cookie")); err != nil || c.Name != tokenCookie || c.MaxAge >= 0 {
		t.Errorf("signing out sets %v: %v", c, err)
	}
}

func TestLoginReturnsOnlyToThisSite(t *testing.T) {
	s := newSite(t, tokens...)
	for back, want := range map[string]string{
		"/jobs?state=held": "/jobs?state=held", "": "/", "https://example.com/": "/", "//example.com": "/", `/\example.com`: "/", "/\t/example.com": "/",
	} {
		if got := s.do("/login", url.Values{"token": {readToken}, "back": {back}}).Header().Get("Location"); got != want {
			t.Errorf("back=%q leads to %q, want %q", back, got, want)
		}
	}
}

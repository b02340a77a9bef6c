package dashboard

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
)

func TestLookingNeedsReadAndActingNeedsAdmin(t *testing.T) {
	s := newSite(t, tokens...)
	s.enqueue(jobs.Request{Capability: "payroll"})
	for token, want := range map[string]int{"": 401, "wrong": 401, enqueueToken: 401, readToken: 200, adminToken: 200} {
		for _, path := range []string{"/", "/jobs", "/jobs/1", "/waiting", "/faulted", "/activity", "/schedules", "/workers", "/limits", "/audit"} {
			w := s.do(path, nil, "Authorization", "bearer "+token)
			if w.Code != want || want == 401 && strings.Contains(words(w), "payroll") {
				t.Errorf("%s with %q: want %d, got %d %s", path, token, want, w.Code, words(w))
			}
		}
	}

	form := url.Values{"id": {"1"}, "name": {"payroll"}}
	for token, want := range map[string]int{"": 401, enqueueToken: 401, readToken: 403} {
		for _, path := range []string{"/jobs/cancel", "/jobs/replay", "/jobs/run-now", "/jobs/signal", "/faulted/replay", "/capabilities/pause", "/capabilities/resume",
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
	if strings.Contains(c.Value, "reader") {
		t.Errorf("the cookie holds the token: %s", c.Value)
	}
}

func TestSigningOutEndsEveryCopyOfTheCookieAndNoOtherSession(t *testing.T) {
	s := newSite(t, tokens...)
	s.exec(`insert into sluice.ended_session values ('long ago', now() - interval '2 days')`)
	mine, theirs := cookieOf(s.do("/login", url.Values{"token": {readToken}})), cookieOf(s.do("/login", url.Values{"token": {readToken}}))
	c, err := http.ParseSetCookie(s.do("/logout", url.Values{}, "Cookie", mine).Header().Get("Set-Cookie"))
	if err != nil || !strings.HasPrefix(mine, c.Name+"=") || c.MaxAge >= 0 {
		t.Errorf("signing out sets %v: %v", c, err)
	}
	other := siteOn(t, s.pool, tokens...)
	for cookie, want := range map[string]int{mine: http.StatusUnauthorized, theirs: http.StatusOK} {
		if w := other.do("/", nil, "Cookie", cookie); w.Code != want {
			t.Errorf("another node answers %d, want %d", w.Code, want)
		}
	}
	if n := s.count(`select count(*) from sluice.ended_session`); n != 1 {
		t.Errorf("%d ended sessions are kept, want only the new one", n)
	}
}

func TestDashboardsOfTwoDatabasesOnOneHostKeepTheirOwnSessions(t *testing.T) {
	staging := newSite(t, tokens...)
	live := siteOn(t, pgtest.Pool(t), tokens...)
	first := cookieOf(staging.do("/login", url.Values{"token": {adminToken}}))
	if w := live.do("/", nil, "Cookie", first); w.Code != http.StatusUnauthorized {
		t.Errorf("one's cookie gets %d at the other", w.Code)
	}
	second := cookieOf(live.do("/login", url.Values{"token": {adminToken}}, "Cookie", first))
	name, _, _ := strings.Cut(first, "=")
	if out := live.do("/logout", url.Values{}, "Cookie", first+"; "+second); strings.Contains(second+fmt.Sprint(out.Header()), name) {
		t.Errorf("one touches the other's cookie %s: %s, %v", name, second, out.Header())
	}
	if w := staging.do("/", nil, "Cookie", first+"; "+second); w.Code != http.StatusOK {
		t.Errorf("the first now answers %d", w.Code)
	}
}

func TestSignInWorksBehindAProxyWithItsOwnHeaders(t *testing.T) {
	s := newSite(t, tokens...)
	for _, bearer := range []string{"the-proxys-own", enqueueToken, readToken} {
		login := s.do("/login", url.Values{"token": {adminToken}}, "Authorization", "Bearer "+bearer, "Origin", "http://ops.example", "X-Forwarded-Proto", "https")
		if strings.Contains(login.Header().Get("Set-Cookie"), "Secure") {
			t.Error("a browser on plain HTTP would drop the cookie")
		}
		if w := s.do("/", nil, "Authorization", "Bearer "+bearer, "Cookie", cookieOf(login)); w.Code != http.StatusOK || strings.Contains(words(w), "read only") {
			t.Errorf("with the bearer %q: %d %s", bearer, w.Code, words(w))
		}
	}
}

func TestTheTokenIsPostedBelowWhateverPathAProxyServesThePageAt(t *testing.T) {
	s := newSite(t, tokens...)
	for _, path := range []string{"/", "/jobs?state=held", "/jobs/1"} {
		w := s.do(path, nil)
		page, _ := url.Parse("http://ops.example/sluice" + path)
		action := regexp.MustCompile(`method="post" action="([^"]*)"`).FindStringSubmatch(w.Body.String())
		if to, err := page.Parse(action[1]); err != nil || to.Path != "/sluice/login" || !strings.Contains(words(w), "http.base_path") {
			t.Errorf("%s posts to %v (%v), and says: %s", page, to, err, words(w))
		}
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

func TestASignOutThatIsNotStoredSaysSo(t *testing.T) {
	s := newSite(t, tokens...)
	cookie := cookieOf(s.do("/login", url.Values{"token": {readToken}}))
	s.exec(`alter table sluice.ended_session rename to away`)
	w := s.do("/logout", url.Values{}, "Cookie", cookie)
	if page := words(w); w.Code != http.StatusServiceUnavailable || !strings.Contains(page, "The sign-out was not stored") || strings.Contains(page, "Sign out") {
		t.Errorf("it answers %d: %s", w.Code, page)
	}
	if c, err := http.ParseSetCookie(w.Header().Get("Set-Cookie")); err != nil || c.MaxAge >= 0 {
		t.Errorf("the browser keeps its cookie: %v, %v", c, err)
	}
}

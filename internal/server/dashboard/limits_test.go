package dashboard

import (
	"html"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/jobs"
)

func TestWaitingJobLeadsToItsKeyWhichAnOperatorSteers(t *testing.T) {
	s := newSite(t)
	w := concludes("w", "c", 0, nil)
	w.Concurrency = 9
	s.start(nodeWith(w))
	const key = " <b>a&key=b</b> "
	enqueue := func(key string) string {
		return jobPath(s.enqueue(jobs.Request{Capability: "c", Limits: []jobs.Limit{{Name: "llm", Key: key, Cost: 1}}}))
	}
	form := func(pairs ...string) url.Values {
		values := url.Values{"name": {"llm"}, "exact": {"1"}, "back": {"/limits"}}
		for i := 0; i < len(pairs); i += 2 {
			values.Set(pairs[i], pairs[i+1])
		}
		return values
	}

	first := enqueue(key)
	s.shows(first, `"llm" is unknown`)
	s.shows("/limits", "llm Unknown")
	s.act("/limits/set", form("concurrency", "1"), "Set “llm” for each key.")
	s.shows(first, "running it now")
	s.shows(enqueue(""), "running it now")
	second := enqueue(key)
	if page := s.shows(second, "Full “llm”, key “ <b>a&key=b</b> ” , concurrency: 1 of 1").Body.String(); !strings.Contains(html.UnescapeString(page), keyLink("llm", key)) {
		t.Errorf("no link to the key in: %s", page)
	}
	s.shows("/limits", "Waiting “ <b>a&key=b</b> ” llm Full 1 at once 1 1 “” llm Full 1 at once 1 0", "llm 1 at once set at run time")
	s.shows(keyLink("llm", ""), "for the key “” Full", "In use 1")
	s.shows("/limits?name=llm&key=+idle+", "for the key “idle” Has room", "1 at once")

	s.act("/limits/pause", form("key", key, "for", "1 h"), "Paused “llm” for the key")
	s.act("/limits/set", form("key", key, "concurrency", " 2", "rate", "9/m"), "Set “llm” for the key")
	if page := s.shows(keyLink("llm", key), "Paused", "2 at once, 9 in 1m, paused until", "Remove", "Resume").Body.String(); !strings.Contains(page, `value="9/1m"`) {
		t.Errorf("the form lacks the rate: %s", page)
	}
	s.shows(second, "is paused until")
	s.act("/limits/resume", form("key", key), "Resumed")
	s.shows(second, "running it now")
	s.act("/limits/remove", form("key", key), "Removed")
	s.shows(keyLink("llm", key), "Setting 1 at once", "In use 2")

	s.act("/limits/set", form(), "Give a concurrency, a rate or both")
	s.act("/limits/set", form("concurrency", "0"), "To start nothing, use Pause")
	s.act("/limits/set", form("rate", "fast"), "fast")
	s.act("/limits/pause", form("key", key, "for", "15"), "Say how long")
}

func TestConfinedCallerNeitherSeesNorChangesALimit(t *testing.T) {
	s := newSite(t)
	s.Handler = New(Config{Pool: s.pool, Logger: silent, Access: auth.New(nil, func(*http.Request) auth.Caller {
		return auth.Caller{Name: "acme", Scopes: []auth.Scope{auth.Admin}, Confinement: auth.Confinement{Tenants: []string{"acme"}}}
	})})
	form := url.Values{"name": {"llm"}, "key": {"acme"}, "concurrency": {"9"}, "for": {"1h"}}
	for path, form := range map[string]url.Values{"/limits": nil, "/limits/set": form, "/limits/remove": form, "/limits/pause": form, "/limits/resume": form} {
		if w := s.do(path, form); w.Code != http.StatusForbidden {
			t.Errorf("%s answers %d", path, w.Code)
		}
	}
}

func TestHeldTenantShowsWithItsWorkerAndCanBeProbed(t *testing.T) {
	s := newSite(t)
	s.exec(`insert into sluice.offer (worker, capability, backend, tenants, priority) values ('w', 'c', 'local', '{}', 1);
		insert into sluice.tenant_health (worker, tenant, misses, since, missed_at, last_error, held_since, waits_until, next_probe_at)
		values ('w', 'acme', 5, now(), now(), 'status 401', now(), now() + interval '1 hour', now() + interval '1 hour')`)
	s.shows("/workers", "Held tenants", "acme w", "status 401 Probe now")
	s.act("/workers/probe", url.Values{"name": {"w"}}, "The next waiting job tries")
}

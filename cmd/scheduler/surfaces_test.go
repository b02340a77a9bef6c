package main

import (
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/internal/testing/pgtest"
)

func (s site) get(url string) string {
	s.Helper()
	request, _ := http.NewRequestWithContext(s.Context(), http.MethodGet, url, nil)
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		s.Fatal(err)
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err != nil || reply.StatusCode != http.StatusOK {
		s.Fatalf("GET %s: %s, %v: %s", url, reply.Status, err, body)
	}
	return string(body)
}

// page returns the text of one of the dashboard's pages.
func (s site) page(url string) string {
	s.Helper()
	return strings.Join(strings.Fields(html.UnescapeString(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(s.get(url), " "))), " ")
}

func decoded[T any](s site, text string) (value T) {
	s.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		s.Fatalf("%v in %s", err, text)
	}
	return value
}

type object = map[string]any

func TestTheAPITheCommandsAndTheDashboardAgree(t *testing.T) {
	s := newSite(t, `
capabilities: [{name: read, on_error: reroute, limit: {concurrency: 2, per_tenant: 1, rate: 30/90s, fair: true}}]
workers:
  - {name: a, capabilities: [read], tenants: [acme], priority: 7, limit: {rate: 5/s}, sql: {query: select 1}}
  - {name: b, capabilities: [read], sql: {query: select 1}}
schedules: [{name: far, capability: read, at: 2090-01-01T00:00:00Z}]`)
	_, address := s.node()
	pgtest.Eventually(t, "the declared schedule", func() bool { return strings.Contains(s.get(address+"/v1/schedules"), `"far"`) })
	s.run(0, "capabilities", "pause", "read")
	s.run(0, "enqueue", "read", "--order-key", "k")
	s.run(0, "enqueue", "read", "--order-key", "k")

	for list, released := range map[string]string{
		"workers":      "name capability backend live_nodes tenants priority",
		"capabilities": "name paused live_workers on_decline on_failure on_expired on_error max_reroute_attempts concurrency per_tenant rate rate_period_seconds fair",
		"schedules":    "name tenant capability state next_fire_at fired priority at zone misfire overlap declared created_at",
	} {
		printed := decoded[[]object](s, s.run(0, list, "list", "--json"))
		delete(printed[0], "input") // The API's lists leave it out.
		if served := decoded[map[string][]object](s, s.get(address+"/v1/"+list))[list]; !reflect.DeepEqual(printed, served) {
			t.Errorf("the command lists %s as\n%v\nand the API as\n%v", list, printed, served)
		}
		for field := range strings.FieldsSeq(released) {
			if _, ok := printed[0][field]; !ok {
				t.Errorf("%s lack the field %s", list, field)
			}
		}
	}
	s.shows(s.run(0, "workers", "list"), "5 in 1s")
	const limit = "2 at once, 1 per tenant, 30 in 1m30s, fair"
	s.shows(s.run(0, "capabilities", "list"), "read", "paused", limit)
	s.shows(s.run(0, "check"), limit)
	s.shows(s.page(address+"/workers"), "a Live read local acme 7 1 1", "b Live read local all 0 1 1", "read Paused "+limit)

	s.shows(s.get(address+"/v1/jobs/2"), `"cause":"order_key"`, `"blocked_by":1`)
	s.shows(s.run(0, "jobs", "show", "2", "--json"), `"cause":"order_key"`, `"blocked_by":1`, `"name":"a"`, `"eligible":false`, `"name":"b"`, `"eligible":true`)
	const cure = "It goes on when that job ends"
	s.shows(s.run(0, "jobs", "show", "2"), "order_key: behind job 1", "job 1 (read), held", "b: live", cure)
	s.shows(s.page(address+"/jobs/2"), "order_key: behind job 1", "Job 1 (read) held", cure, "a Live 1 acme No", "b Live 1 all Yes")
}

func TestCheckSaysHowJobsAreRoutedAndWhatAnOutageDoes(t *testing.T) {
	s := newSite(t, `
capabilities: [{name: read, strategy: weighted, overflow: true, on_fault: ""}, {name: write, on_error: reroute, on_fault: alert}]
workers:
  - {name: a, capabilities: [read], weight: 3, limit: {concurrency: 4, rate: 10/m}, sql: {query: select 1}}
  - {name: b, capabilities: [read], retry: {max_attempts: 2}, sql: {query: select 1}}
  - {name: c, capabilities: [read], outage: {wait: 0s}, sql: {query: select 1}}
  - {name: d, capabilities: [write], weight: 2, retry: {max_attempts: 2}, outage: {wait: 30m}, sql: {query: select 1}}`)
	s.shows(s.run(0, "check"),
		"strategy: weighted, with overflow", "weight 3", "on all nodes: 4 at once, 10 in 1m",
		"outage of a: new jobs go to another worker or wait, and started ones wait, for up to 6h at no cost",
		"outage of b: new jobs go to another worker or wait, and started ones wait, for up to 6h at no cost",
		"outage of c: every error spends a retry",
		"strategy: priority, no overflow, unless", "on a fault: a job for alert", "outage of d: jobs go to another worker or wait, for up to 30m",
		`warning: the weight of worker "d" counts only under`)
	s.shows(s.run(0, "check", "--json"), `"strategy":"weighted","overflow":true,"weight":3`, `"outage_wait":"6h"`, `"outage_wait":"0s"`)
}

func TestAnOutageIsToldEverywhereAndAnOperatorCanAct(t *testing.T) {
	t.Run("the breaker is open", func(t *testing.T) { checkOutage(t, http.StatusBadGateway) })
	t.Run("the only tenant is held", func(t *testing.T) { checkOutage(t, http.StatusTooManyRequests) })
}

func checkOutage(t *testing.T, status int) {
	var back atomic.Bool
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !back.Load() {
			w.WriteHeader(status)
		}
	}))
	t.Cleanup(service.Close)
	s := newSite(t, `workers: [{name: a/b, capabilities: [send, print], retry: {delay: 0s}, http: {url: "`+service.URL+`"}}]`)
	_, address := s.node()
	s.run(0, "enqueue", "send")
	pgtest.Eventually(t, "the outage", func() bool { return strings.Contains(s.get(address+"/v1/workers"), `"status":"down"`) })

	w := decoded[map[string][]object](s, s.get(address+"/v1/workers"))["workers"][0]
	since, cause := fmt.Sprintf("down since %.19sZ", w["down_since"]), fmt.Sprint(w["last_error"])
	if !strings.Contains(cause, fmt.Sprint(status)) || w["next_probe_at"] == nil || w["waits_until"] == nil {
		t.Errorf("the API says %v", w)
	}
	s.shows(s.run(0, "workers", "list"), since, "next tried", cause)
	s.shows(s.run(0, "jobs", "show", "1"), "a/b: "+since, "next tried", cause)
	s.shows(s.run(1, "doctor", "--patience", "0s"), since, "next tried", cause)
	s.shows(s.page(address+"/workers"), "a/b Down", "went down", cause)
	s.shows(s.get(address+"/metrics"), `sluice_worker_down{worker="a/b"} 1`, `sluice_worker_paused{worker="a/b"} 0`)

	s.shows(s.run(0, "workers", "pause", "a/b"), `paused "a/b"`)
	s.shows(s.run(0, "workers", "list"), "paused, and "+since)
	s.shows(s.run(1, "workers", "pause", "typo"), `there is no worker "typo"`)
	back.Store(true)
	for _, c := range []struct {
		path string
		want int
	}{{"typo/probe", 404}, {"a%2Fb/pause", 200}, {"a%2Fb/resume", 200}, {"a%2Fb/probe", 200}} {
		if got := s.status("POST", address+"/v1/workers/"+c.path, "", ""); got != c.want {
			t.Errorf("%s: got %d, want %d", c.path, got, c.want)
		}
	}
	s.history(`succeeded$`)
	s.shows(s.run(0, "workers", "resume", "a/b"), "was not paused")
}

func TestRule14StalledNodeIsToldEverywhere(t *testing.T) {
	s := newSite(t, `workers: [{name: w, capabilities: [read], sql: {query: select 1}}]`)
	_, address := s.node()
	pool := pgtest.Connect(t, s.url)
	exec := func(sql string) {
		if _, err := pool.Exec(t.Context(), sql); err != nil {
			t.Fatal(err)
		}
	}
	exec(`create function public.full_disk() returns trigger language plpgsql as $$ begin raise disk_full using message = 'no space left'; end $$;
		create trigger full_disk before insert on sluice.history for each row when (new.state = 'succeeded') execute function public.full_disk();
		select sluice.enqueue('read')`)
	pgtest.Eventually(t, "the stall", func() bool { return strings.Contains(s.get(address+"/v1/nodes"), "no space left") })
	s.shows(s.get(address+"/metrics"), "\nsluice_ready 0", "\nsluice_stalled 1", "\nsluice_stalled_nodes 1")
	s.shows(s.run(1, "doctor"), "URGENT", "is stalled: ", "no space left")
	s.shows(s.page(address+"/workers"), "Stalled", "no space left")

	exec(`create or replace function public.full_disk() returns trigger language plpgsql as $$ begin return new; end $$`)
	s.history(`succeeded$`)
	pgtest.Eventually(t, "the stall to end", func() bool { return strings.Contains(s.get(address+"/v1/nodes"), `"stalled":[]`) })
}

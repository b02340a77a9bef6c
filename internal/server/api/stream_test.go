package api_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/server/api"
	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// A listener has an open stream, and the id of its last event.
type listener struct {
	t     *testing.T
	lines *bufio.Scanner
	last  string
}

func listen(t *testing.T, url, after string) *listener {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	must(t, err)
	request.Header.Set("Last-Event-ID", after)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	t.Cleanup(func() { _ = response.Body.Close() })
	if kind := response.Header.Get("Content-Type"); kind != "text/event-stream" {
		t.Fatalf("got %s, of the type %s", response.Status, kind)
	}
	return &listener{t, bufio.NewScanner(response.Body), after}
}

// next returns an event's type and data, or "closed".
func (l *listener) next() (event string) {
	for l.lines.Scan() {
		switch field, value, _ := strings.Cut(l.lines.Text(), ": "); field {
		case "id":
			l.last = value
		case "event":
			event = value
		case "data":
			return event + " " + value
		}
	}
	must(l.t, l.lines.Err())
	return "closed"
}

func (l *listener) hears(events ...string) {
	l.t.Helper()
	for _, want := range events {
		if got := l.next(); got != want {
			l.t.Fatalf("got %.200s, want %.200s", got, want)
		}
	}
}

// obeying returns a worker whose jobs do as they are told, until an order ends the attempt.
func obeying(orders <-chan string) routing.Worker {
	return jobs.Kind[string, string]("obey").Worker(func(ctx context.Context, _ string) (string, error) {
		job.Logger(ctx).Info("private")
		for {
			select {
			case <-ctx.Done():
				return "", ctx.Err()
			case order := <-orders:
				switch order {
				case "progress":
					job.Progress(ctx, 1, 2)
				case "fail":
					return "", outcome.FailWith(errors.New("private"))
				case "succeed":
					return "private", nil
				default:
					if err := job.Emit(ctx, order); err != nil {
						return "", err
					}
				}
			}
		}
	})
}

func TestStreamResumesOnAnyNodeAndAfterAReplayWithNothingLostOrRepeated(t *testing.T) {
	s := newSite(t)
	other, orders := serve(t, api.Config{Pool: s.pool}), make(chan string, 10)
	path := s.enqueue(`{"capability": "obey", "input": "private"}`)
	l := listen(t, other.url+path+"/stream", "")
	s.run(sluice.Config{Workers: []routing.Worker{obeying(orders)}})
	orders <- "a\n\nevent: end"
	orders <- "progress"
	l.hears(`message {"data":"a\n\nevent: end","attempt":1}`, `progress {"attempt":1,"progress":{"done":1,"total":2}}`)
	other.stop()
	l.hears("closed")

	orders <- "b"
	l = listen(t, s.url+path+"/stream", l.last)
	l.hears(`message {"data":"b","attempt":1}`)
	orders <- "fail"
	l.hears(`end {"state":"faulted","attempt":1}`, "closed")
	s.do("GET "+path+"/stream", "", "Last-Event-ID: "+l.last).is(204)
	s.do("GET "+path+"/stream?last_event_id=7", "").is(422, "not one of job 1's")
	s.do("GET /v1/jobs/2/stream?last_event_id="+l.last, "").is(422, "not one of job 2's")
	s.do("GET /v1/jobs/2/stream", "").is(404)

	// These take several pages.
	large := strings.Repeat("x", 40_000)
	s.do("POST "+path+"/replay", "").is(200)
	for _, order := range []string{large, large, large, "succeed"} {
		orders <- order
	}
	s.do("GET "+path+"/wait", "").is(200, "succeeded")
	l = listen(t, s.url+path+"/stream", l.last)
	message := `message {"data":"` + large + `","attempt":2}`
	l.hears(message, message, message, `end {"state":"succeeded","attempt":2}`, "closed")
	if whole := s.do("GET "+path+"/stream", "").is(200).body; strings.Contains(whole, "private") || strings.Count(whole, "event: message\n") != 5 {
		t.Errorf("the whole stream is %.500s", whole)
	}

	client, last := jobs.NewClient(s.pool), ""
	var got []string
	for range 8 { // Each is cut after one update.
		for u, err := range client.Watch(t.Context(), 1, last) {
			must(t, err)
			got, last = append(got, fmt.Sprintf("%d %s %.2s%s", u.Attempt, u.Type, u.Data, u.State)), u.ID
			break
		}
	}
	if want := `1 message "a|1 message "b|2 message "x|2 message "x|2 message "x|2 end succeeded`; strings.Join(got, "|") != want {
		t.Errorf("Watch gave %q", got)
	}
	for _, err := range client.Watch(t.Context(), 2, "") {
		if !errors.Is(err, jobs.ErrNotFound) {
			t.Errorf("watching no job gave %v", err)
		}
	}

	l = listen(t, s.url+s.enqueue(`{"capability": "other", "tenant": "leaving"}`)+"/stream", "")
	s.do("POST /v1/tenants/leaving/erase", "").is(200)
	if got := l.next(); got != "closed" { // The erasure cancels the job first.
		l.hears("closed")
	}
}

func TestJobTokenReadsOneStreamUntilItExpires(t *testing.T) {
	t.Parallel()
	s := serve(t, api.Config{Pool: pgtest.Pool(t), Access: auth.New(tokens, nil)})
	admin := bearing("does-all")
	path, other := s.enqueue(`{"capability": "a"}`, admin), s.enqueue(`{"capability": "a"}`, admin)
	token := as[jobs.StreamToken](s.do("POST "+path+"/token", "", bearing("reads-only"))).Token
	for _, route := range []string{"GET " + other + "/stream", "GET " + path, "GET " + path + "/logs", "GET " + path + "/events", "POST " + path + "/token", "GET /v1/attempt"} {
		s.do(route, "", bearing(token)).is(401)
	}
	parts := strings.Split(token, ".")
	for _, wrong := range []string{"does-all", "%00", "job.1.9" + parts[2] + "." + parts[3]} {
		s.do("GET "+path+"/stream?token="+wrong, "").is(401)
	}
	for _, lifetime := range []string{`"25h"`, `0`, `0.5`} {
		s.do("POST "+path+"/token", `{"expires_in": `+lifetime+`}`, admin).is(422, "24 hours")
	}

	brief := as[jobs.StreamToken](s.do("POST "+path+"/token", `{"expires_in": "2s"}`, admin)).Token
	listen(t, s.url+path+"/stream?token="+brief, "").hears("closed")
	s.do("GET "+path+"/stream?token="+brief, "").is(401, "expired")

	s.do("POST "+path+"/cancel", "", admin).is(200)
	for header, want := range map[string]string{bearing(token): "*", admin: ""} {
		a := s.do("GET "+path+"/stream", "", header, "Origin: https://shop.example").is(200, `"cancelled"`)
		if got := a.header.Get("Access-Control-Allow-Origin"); got != want {
			t.Errorf("with %.25s the origins allowed are %q, want %q", header, got, want)
		}
	}
}

func TestStreamsShareAConnectionOutlastTimeoutsAndEndAtShutdown(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	reads := pgtest.Connect(t, url)
	s := serve(t, api.Config{Pool: pgtest.Connect(t, url), Reads: reads})
	web := httptest.NewUnstartedServer(s.server.Routes())
	web.Config.ReadTimeout, web.Config.WriteTimeout = 500*time.Millisecond, time.Nanosecond
	web.Config.ReadHeaderTimeout = time.Minute // It would otherwise be ReadTimeout.
	web.Start()
	t.Cleanup(web.Close)

	var listeners []*listener
	for range 300 { // More than one look answers.
		listeners = append(listeners, listen(t, web.URL+s.enqueue(`{"capability": "a", "group_key": "g"}`)+"/stream", ""))
	}
	staying := listen(t, web.URL+s.enqueue(`{"capability": "a"}`)+"/stream", "")
	opened := reads.Stat().AcquireCount()
	pgtest.Eventually(t, "twenty looks, which outlast the timeouts", func() bool { return reads.Stat().AcquireCount() > opened+20 })
	s.do("POST /v1/groups/g/cancel", "").is(200)
	for _, l := range listeners {
		l.hears(`end {"state":"cancelled","attempt":0}`, "closed")
	}
	if n := reads.Stat().TotalConns(); n > 2 {
		t.Errorf("the streams took %d connections", n)
	}
	must(t, web.Config.Shutdown(t.Context()))
	staying.hears("closed")
}

func TestReaderThatTakesNothingHoldsUpNoOneAndALateOneIsToldWhatWasDropped(t *testing.T) {
	const sent = 150 // More than sockets hold.
	s, orders := newSite(t), make(chan string, 1)
	path, large := s.enqueue(`{"capability": "obey", "input": ""}`), strings.Repeat("x", 60_000)
	s.run(sluice.Config{Workers: []routing.Worker{obeying(orders)}})
	listen(t, s.url+path+"/stream", "")
	l := listen(t, s.url+path+"/stream", "")
	for i := range sent {
		if orders <- large; i%10 == 9 {
			l.hears(slices.Repeat([]string{`message {"data":"` + large + `","attempt":1}`}, 10)...)
		}
	}
	orders <- "succeed"
	l.hears(`end {"state":"succeeded","attempt":1}`)

	var kept, dropped int64
	for u, err := range jobs.NewClient(s.pool).Watch(t.Context(), 1, "") {
		must(t, err)
		if dropped += u.Dropped; u.Type == jobs.UpdateMessage && u.Dropped == 0 {
			kept++
		}
	}
	if dropped == 0 || kept+dropped != sent {
		t.Errorf("of %d messages %d were kept and %d dropped", sent, kept, dropped)
	}
	s.stop() // It waits for every stream.
}

func TestATenantsJobTokensShareOneBoundOnStreams(t *testing.T) {
	t.Parallel()
	s := serve(t, api.Config{Pool: pgtest.Pool(t)})
	s.server.LimitStreams(1)
	streamOf := func(job string) string {
		return job + "/stream?token=" + as[jobs.StreamToken](s.do("POST "+job+"/token", "")).Token
	}
	first, second := s.enqueue(`{"capability": "a"}`), s.enqueue(`{"capability": "a"}`)
	l := listen(t, s.url+streamOf(first), "")
	s.do("GET "+streamOf(second), "").is(429, "1 open streams")
	listen(t, s.url+streamOf(s.enqueue(`{"capability": "a", "tenant": "other"}`)), "")
	s.do("GET "+second+"/stream", "").is(429, "this node has 2")

	s.do("POST "+first+"/cancel", "").is(200)
	l.hears(`end {"state":"cancelled","attempt":0}`, "closed")
	listen(t, s.url+streamOf(second), "")
}

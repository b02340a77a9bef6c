package api_test

import (
	"flag"
	"fmt"
	"maps"
	"net/http"
	"path"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	httpbackend "github.com/sluice/sluice/backend/http"
	"github.com/sluice/sluice/internal/server/api"
	"github.com/sluice/sluice/internal/testing/pgtest"
)

var full = flag.Bool("full", false, "send bodies of 8 MiB, and log what each refusal takes")

// A description is what these tests read of the OpenAPI document.
type description struct {
	Paths map[string]map[string]struct {
		RequestBody struct {
			Content map[string]struct{ Schema *schema }
		}
	}
	Components struct{ Schemas map[string]*schema }
}

type schema struct {
	Ref                     string `json:"$ref"`
	Enum                    []string
	Items                   *schema
	Properties              map[string]*schema
	MaxItems, MaxProperties int
	// AdditionalProperties is false for a struct, and an object for a map.
	AdditionalProperties any
}

// eighths is how much of the largest body is sent, and of 100 MB is allowed. Memory grows in step with a body, and one is quick.
func eighths() int {
	if *full {
		return 8
	}
	return 1
}

func largest() int { return eighths()<<20 - 200 }

// processorTime is that of this process, which unlike the clock's does not depend on what else the machine does.
func processorTime(t *testing.T) time.Duration {
	var used syscall.Rusage
	must(t, syscall.Getrusage(syscall.RUSAGE_SELF, &used))
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

// fill repeats item as often as fits in a body.
func fill(item string) string { return strings.Repeat(item+",", largest()/(len(item)+1)-1) + item }

// badBodies calls try with the largest ways to overfill each list, map and object in s. Within has a %s for the place of s.
func (d description) badBodies(t *testing.T, s *schema, within string, try func(within, value string)) {
	if s.Ref != "" {
		s = d.Components.Schemas[path.Base(s.Ref)]
	}
	switch _, isMap := s.AdditionalProperties.(map[string]any); {
	case s.Items != nil:
		if s.MaxItems == 0 {
			t.Errorf("the list in %s has no limit: give its field a maxItems tag", within)
		}
		item := `""`
		if s.Items.Ref != "" {
			item = "{}"
		}
		try(within, "["+fill(item)+"]")
		// The jobs of an attempt are for the database to read.
		if !strings.HasSuffix(s.Items.Ref, "/JobRequest") || s.MaxItems > 1000 {
			d.badBodies(t, s.Items, fmt.Sprintf(within, "[%s]"), try)
		}
	case isMap:
		if s.MaxProperties == 0 {
			t.Errorf("the map in %s has no limit: give its field a maxProperties tag", within)
		}
		try(within, "{"+fill(`"":{}`)+"}")
	case s.Properties != nil:
		try(within, "{"+fill(`"":0`)+"}")
		for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
			d.badBodies(t, s.Properties[name], fmt.Sprintf(within, `{"`+name+`":%s}`), try)
		}
	}
}

// It counts all that the process allocates, so it does not run beside other tests.
func TestEveryRouteRefusesItsLargestBadBodiesInLittleMemory(t *testing.T) { //nolint:paralleltest // See above.
	s := serve(t, api.Config{Pool: pgtest.Pool(t)})
	next := s.runRemote(httpbackend.Async)
	s.enqueue(`{"capability": "remote"}`)
	token := next().Get("Sluice-Attempt-Token")
	allowed := 100 * eighths() / 8
	refuses := func(route, what, body string) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		began := processorTime(t)
		a := s.do(route, body, bearing(token))
		runtime.ReadMemStats(&after)
		// Among many results each has its own status.
		if a.status/100 != 4 && !strings.Contains(a.body, `"status":4`) || a.status == http.StatusUnauthorized || len(a.body) > 1000 {
			t.Errorf("%s with %s: got %d %.200s", route, what, a.status, a.body)
		}
		allocated := int(after.TotalAlloc-before.TotalAlloc) / 1e6
		if allocated > allowed {
			t.Errorf("%s with %s: %d MB were allocated", route, what, allocated)
		}
		if *full {
			t.Logf("%4d ms %3d MB %s %s", (processorTime(t) - began).Milliseconds(), allocated, route, what)
		}
	}
	d, routes := as[description](s.do("GET /openapi.json", "")), 0
	for pattern, methods := range d.Paths {
		for method, op := range methods {
			body, route := op.RequestBody.Content["application/json"].Schema, strings.ToUpper(method)+" "+regexp.MustCompile(`\{\w+\}`).ReplaceAllString(pattern, "1")
			if body == nil {
				continue
			}
			routes++
			d.badBodies(t, body, "%s", func(within, value string) {
				if pattern == api.CallbackPath { // A larger one is not refused: it fails its attempt.
					value = "{" + strings.Repeat(`"":0,`, largest()/10) + `"":0}`
				}
				refuses(route, within, fmt.Sprintf(within, value))
			})
		}
	}
	if routes < 15 {
		t.Errorf("only %d routes take a body", routes)
	}

	allowed = 100
	parents := func(jobs, each int, parent string) string {
		return `{"jobs":[` + strings.Repeat(`{"capability":"c","after":[`+strings.Repeat(parent+",", each-1)+parent+`]},`, jobs) + `{"priority":0}]}`
	}
	refuses("POST /v1/jobs/batch", "lists that are too many", parents(5*eighths(), 100_000, "1"))
	refuses("POST /v1/jobs/batch", "as many ids as may be", parents(9000, 21, "1"))
	refuses("POST /v1/jobs/batch", "as many refs as may be", parents(2, 99_000, `"a"`))
	refuses("POST /v1/jobs", "nesting", `{"input":`+nested(largest()/2)+`}`)
	refuses("POST /v1/jobs", "a long duration", `{"timeout":"`+strings.Repeat("é", largest()/2)+`"}`)
	refuses("POST /v1/jobs", "a long time", `{"run_at":"`+strings.Repeat("é", largest()/2)+`"}`)
	refuses("POST /v1/jobs", "a long input", `{"capability":"c","input":[`+fill("1")+`]}`)
	refuses("POST /v1/jobs", "no end", `{"input":[`+fill("1"))
}

func TestFieldsAreCheckedAtEveryDepth(t *testing.T) {
	s := newSite(t)
	for calendars, want := range map[string]string{
		`{}, {"dates": [], "DATES": []}`:        "calendars[1]: dates is given twice",
		`{"d\u0061tes": [], "dates": []}`:       "dates is given twice",
		`{"zone": "\\\",]}:", "dayts": [1, 2]}`: `calendars[0]: unknown field \"dayts\"`,
	} {
		s.do("PUT /v1/schedules/s", ` {"capability": "c", "every": "1h", "calendars": [ `+calendars+` ] } `).is(422, want)
	}
}

func TestSchemasHaveSoundNamesAndStatesAndJobsAreTyped(t *testing.T) {
	schemas := as[description](newSite(t).do("GET /openapi.json", "")).Components.Schemas
	for name := range schemas {
		if !regexp.MustCompile(`^[A-Z][A-Za-z]*$`).MatchString(name) {
			t.Errorf("a schema is named %q", name)
		}
	}
	if state := schemas[path.Base(schemas["Job"].Properties["state"].Ref)]; state == nil || len(state.Enum) != 7 {
		t.Errorf("a job's state is %+v", state)
	}
	for _, list := range []*schema{schemas["AttemptResult"].Properties["enqueue"], schemas["ChildrenRequest"].Properties["jobs"]} {
		if list.Items == nil || path.Base(list.Items.Ref) != "JobRequest" {
			t.Errorf("a list of jobs is %+v", list)
		}
	}
}

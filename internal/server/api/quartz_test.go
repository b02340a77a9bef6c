package api_test

import (
	"fmt"
	"os"
	"testing"

	httpbackend "github.com/sluice/sluice/backend/http"
	"github.com/sluice/sluice/internal/server/quartz"
)

func TestScheduleTakesPeriodsHoursAndCalendars(t *testing.T) {
	s := newSite(t)
	const since = `{"capability": "c", "start_at": "2090-01-31T09:00:00Z", `
	s.do("PUT /v1/schedules/a", since+`"period": "1 month", "calendars": [{"annual": ["03-31"]}]}`).is(200)
	s.do("GET /v1/schedules/a", "").is(200, `"period":"1 month"`, `"calendars":[{"annual":["03-31"]}]`, `"2090-02-28T09:00:00Z","2090-04-30T09:00:00Z"`)
	s.do("PUT /v1/schedules/b", since+`"every": "2h", "hours": "08:00-11:00", "weekdays": ["MON-SUN"]}`).is(200)
	s.do("GET /v1/schedules/b", "").is(200, `"weekdays":["MON-SUN"]`, `"2090-01-31T10:00:00Z","2090-02-01T08:00:00Z"`)
	s.do("PUT /v1/schedules/c", since+`"period": "monthly"}`).is(422, "a count and a unit")
}

func TestImportedJobKeepsItsDataFromRunToRun(t *testing.T) {
	s := newSite(t)
	tables, err := os.ReadFile("../quartz/testdata/store.sql")
	must(t, err)
	counterAt41, err := os.ReadFile("../quartz/testdata/serialised/data-counter.ser")
	must(t, err)
	_, err = s.pool.Exec(t.Context(), string(tables)+`update qrtz_triggers set trigger_state = 'PAUSED'`)
	must(t, err)
	_, err = s.pool.Exec(t.Context(), `update qrtz_job_details set job_class_name = 'remote', is_update_data = true, job_data = $1`, counterAt41)
	must(t, err)
	importAll := func() {
		store, err := quartz.Read(t.Context(), s.pool, "qrtz_")
		must(t, err)
		mapping := quartz.Mapping{Capabilities: map[string]string{"remote": "remote"}}
		must(t, quartz.Plan(store, quartz.Options{Mapping: mapping, Tenant: "default"}).Apply(t.Context(), s.pool))
	}
	count := func(n int) string { return fmt.Sprintf(`"count":{"type":"java.lang.Integer","value":"%d"}`, n) }
	importAll()
	next := s.runRemote(httpbackend.Async)

	s.do("POST /v1/schedules/billing.hourly/fire", "").is(200)
	r := remote{s, next()}
	r.call("GET /quartz", "").is(200, count(41), `"name":"hourly"`, `"interval":3600000`, `"recovering":false`)
	r.call("POST /quartz", `{"data": {"count": {"type": "java.io.File", "value": "x"}}}`).is(422, "java.io.File")
	r.call("POST /quartz", `{"data": {`+count(42)+`}}`).is(200)
	r.call("POST /result", `{"outcome": "error", "reason": "it died"}`).is(200)
	r.call("POST /quartz", `{"data": {`+count(0)+`}}`).is(409)

	r = remote{s, next()}
	r.call("GET /quartz", "").is(200, count(41), `"recovering":true`)
	r.call("POST /result", `{"outcome": "success"}`).is(200)

	importAll()
	s.do("POST /v1/schedules/billing.nightly/fire", "").is(200)
	r = remote{s, next()}
	r.call("GET /quartz", "").is(200, count(42), `"name":"nightly"`, `"cron":"0 30 2 * * ?","zone":"Europe/Berlin"`)
	s.do("GET /v1/jobs/2", "").is(200, `"count":42`)
	r.call("POST /quartz", `{"unschedule": "trigger"}`).is(200)
	s.do("GET /v1/schedules/billing.nightly", "").is(200, `"state":"done"`)
	s.do("GET /v1/schedules/billing.hourly", "").is(200, `"state":"paused"`)

	s.enqueue(`{"capability": "remote"}`)
	remote{s, next()}.call("GET /quartz", "").is(404, "its data is its input")
}

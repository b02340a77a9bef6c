package api_test

import "testing"

func TestMissedSlotsAreListedBackfilledAndDismissed(t *testing.T) {
	s := newSite(t)
	s.do("PUT /v1/schedules/s", `{"capability": "c", "every": "1h", "on_miss": "tell"}`).is(422, "on_miss needs succeed_within")
	s.do("PUT /v1/schedules/s", `{"capability": "c", "every": "1h", "succeed_within": "2h", "on_miss": "tell", "timeout": 90}`).
		is(200, `"succeed_within":"2h0m0s"`, `"on_miss":"tell"`, `"timeout":"1m30s"`)
	s.exec(`insert into sluice.gap (schedule_id, since, until, step, slots, cause)
		select id, '2020-01-01 00:00Z', '2020-01-01 04:00Z', '1 hour', 5, 'down' from sluice.timetable`)
	s.do("GET /v1/schedules/s/missed", "").is(200, `"until":"2020-01-01T04:00:00Z","slots":5,"cause":"down"`)
	const span = `{"since": "2020-01-01T00:00:00Z", "until": "2020-01-01T02:00:00Z"`
	s.do("POST /v1/schedules/s/backfill", span+`, "dry_run": true}`).is(200, `"slots":3`)
	s.do("POST /v1/schedules/s/backfill", span+`}`).is(200, `"slots":3`)
	s.do("POST /v1/schedules/s/backfill", span+`}`).is(200, `"slots":0`)
	s.do("POST /v1/schedules/none/backfill", span+`}`).is(404)
	s.do("POST /v1/schedules/s/dismiss", `{"since": "2020-01-01T00:00:00Z", "until": "2021-01-01T00:00:00Z"}`).is(200, `"slots":2`)
	s.do("GET /v1/schedules/s/missed", "").is(200, `"missed":[]`)
}

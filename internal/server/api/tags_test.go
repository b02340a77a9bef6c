package api_test

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestTagsFilterListingsCancelsAndReplays(t *testing.T) {
	s := newSite(t)
	s.enqueue(`{"capability": "c", "tags": {"customer": "c-17", "url": "https://a.example/?b,c"}}`)
	s.enqueue(`{"capability": "c", "tags": {"customer": "c-17"}}`)
	s.enqueue(`{"capability": "c", "tags": {}}`)
	s.enqueue(`{"capability": "c", "debounce": {"key": "doc", "wait": "1h"}, "tags": {"edit": "1"}}`)
	s.enqueue(`{"capability": "c", "debounce": {"key": "doc", "wait": "1h"}, "tags": {"edit": "2"}}`)
	s.do("PUT /v1/schedules/s", `{"capability": "c", "every": "1000h", "tags": {"team": "Köln"}}`).is(200, `"tags":{"team":"Köln"}`)
	s.do("POST /v1/schedules/s/fire", "").is(200)
	s.do("GET /v1/jobs/2", "").is(200, `"tags":{"customer":"c-17"}`)

	today := time.Now().UTC().Format(time.DateOnly)
	_, err := s.pool.Exec(t.Context(), `update sluice.job set created_at = case id when 3 then $1::text || ' 00:00:01Z' else '2020-01-01Z' end::timestamptz`, today)
	must(t, err)
	for query, want := range map[string]string{
		"tag=customer:c-17": "[{2} {1}]", "tag=customer:c-17&tag=url:https://a.example/%3Fb,c": "[{1}]", "tag=customer:c-1": "[]",
		"tag=edit:1": "[]", "tag=edit:2": "[{4}]", "tag=team:K%C3%B6ln": "[{5}]", "since=" + today + "&until=" + today: "[{3}]",
	} {
		if got := fmt.Sprint(as[struct{ Jobs []struct{ ID int } }](s.do("GET /v1/jobs?"+query, "")).Jobs); got != want {
			t.Errorf("%s lists %s, want %s", query, got, want)
		}
	}
	s.do("POST /v1/jobs/cancel?tag=customer", "").is(422, "has no colon")
	s.do("POST /v1/jobs/cancel?tag=customer:c-17&tag=", "").is(400, "tag is empty")
	s.do("POST /v1/jobs/cancel?tag=customer:c-17&tag=customer:c-18", "").is(422, "given twice")
	s.do("POST /v1/jobs/cancel?tag=customer:c-17", "").is(200, `"changed":2`)
	s.do("POST /v1/jobs/replay?state=cancelled&tag=url:https://a.example/%3Fb,c", "").is(200, `"changed":1`)
}

func TestWrongTagsAreRefusedAlikeByHTTPAndSQL(t *testing.T) {
	s := newSite(t)
	var many []string
	for i := range 17 {
		many = append(many, fmt.Sprintf(`"t%d": ""`, i))
	}
	for _, tags := range []string{
		`["a:b"]`, `"a:b"`, `{"a": 17}`, `{"a": null}`, `{"": "b"}`, `{"a:b": "c"}`, `{"a ": "b"}`, `{` + strings.Join(many, ",") + `}`,
		`{"` + strings.Repeat("ü", 101) + `": "b"}`, `{"a": "` + strings.Repeat("ü", 256) + `"}`,
	} {
		s.do("POST /v1/jobs", `{"capability": "c", "tags": `+tags+`}`).is(422, "tags")
		if _, err := s.pool.Exec(t.Context(), `select sluice.enqueue('c', tags => $1::text::jsonb)`, tags); err == nil || !strings.Contains(err.Error(), "tags") {
			t.Errorf("%.40s: SQL gives %v", tags, err)
		}
	}
	s.enqueue(`{"capability": "c", "tags": {` + strings.Join(many[:15], ",") + `, "` + strings.Repeat("ü", 100) + `": "` + strings.Repeat("ü", 255) + `"}}`)
	s.wantJobs(1)
}

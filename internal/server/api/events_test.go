package api_test

import (
	"testing"

	"github.com/sluice/sluice/internal/server/inspect"
	"github.com/sluice/sluice/jobs"
)

func TestALongHistoryIsReadInPages(t *testing.T) {
	s := newSite(t)
	job := s.enqueue(`{"capability": "c"}`)
	if a := s.do("GET "+job+"/events", ""); as[map[string]any](a)["next"] != nil {
		t.Errorf("a short history has a next page: %s", a.body)
	}
	_, err := s.pool.Exec(t.Context(), `
		insert into sluice.event (job_id, type, attempt, detail)
		select 1, 'suspended', n, case when n <= 20 then jsonb_build_object('output', repeat('x', 1 << 20)) end from generate_series(1, 2016) n`)
	must(t, err)

	read := 0
	for i, cursor, sizes := 0, "", []int{17, 1000, 1000}; i < len(sizes); i++ {
		page := as[struct {
			Events []jobs.Event
			Next   string
		}](s.do("GET "+job+"/events?cursor="+cursor, ""))
		if cursor = page.Next; len(page.Events) != sizes[i] || page.Events[0].Attempt != read || (cursor == "") != (i == len(sizes)-1) {
			t.Fatalf("page %d has %d events, and the next is %q", i, len(page.Events), cursor)
		}
		read += len(page.Events)
	}
	s.do("GET "+job+"/events?limit=1", "").is(200, `"enqueued"`, `"next"`)
	s.do("GET "+job+"/events?cursor=999999", "").is(200, `{"events":[]}`)
	s.do("GET "+job+"/events?cursor=x", "").is(422)
	s.do("GET /v1/jobs/2/events?cursor=1", "").is(404)

	story, err := inspect.ReadStory(t.Context(), s.pool, 1)
	must(t, err)
	if len(story.Events) != 1000 || story.Events[999].Attempt != 2016 || story.Earlier != 1017 {
		t.Errorf("the story has %d events, after %d", len(story.Events), story.Earlier)
	}
}

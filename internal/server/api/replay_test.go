package api_test

import (
	"context"
	"errors"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

func TestReplayRedoesOnlyWhatItsBodyAsksFor(t *testing.T) {
	s := newSite(t)
	var effects int
	count := func(context.Context) (int, error) { effects++; return effects, nil }
	s.run(sluice.Config{Workers: []routing.Worker{{
		Name: "w", Capabilities: []string{"order"},
		Function: local.Func(func(ctx context.Context, _ struct{}) (outcome.Outcome, error) {
			_, reserveErr := job.Step(ctx, "reserve", count)
			_, shipErr := job.Step(ctx, "ship", count)
			return outcome.Fail("no mail"), errors.Join(reserveErr, shipErr)
		}),
	}}})
	one := s.enqueue(`{"capability": "order"}`)
	const all = "/v1/jobs/replay?capability=order"
	faultsWith := func(results ...string) {
		t.Helper()
		s.do("GET "+one+"/wait", "").is(200, `"state":"faulted"`)
		s.do("GET "+one+"/steps", "").is(200, results...)
	}
	faultsWith(`"result":1`, `"result":2`)
	for _, route := range []string{one + "/replay", all} {
		s.do("POST "+route, `{"from_step": "mail"}`).is(422, `\"reserve\", \"ship\"`)
		s.do("POST "+route, `{"from_step": "ship", "afresh": true}`).is(422, "both given")
		s.do("POST "+route, `{"afresh": "yes"}`).is(422, "afresh is a JSON string: use true or false")
	}
	for _, route := range []string{one + "/replay?dry_run=true", all + "&dry_run=true"} {
		s.do("POST "+route, `{"from_step": "ship"}`).is(200, `"kept":{"count":1,"names":["reserve"]}`, `"redone":{"count":1,"names":["ship"]}`)
	}
	s.do("POST "+one+"/replay", "{}", "Content-Type: application/x-www-form-urlencoded").is(200, `{"changed":true}`)
	faultsWith(`"result":1`, `"result":2`)
	s.do("POST "+one+"/replay", `{"from_step": "ship"}`).is(200, `{"changed":true}`)
	faultsWith(`"result":1`, `"result":3`)
	s.do("POST "+all, `{"afresh": true}`).is(200, `{"matched":1,"changed":1}`)
	faultsWith(`"result":4`, `"result":5`)
}

func TestAParentsChildrenAreListedAndAReplayRevivesThem(t *testing.T) {
	s := newSite(t)
	s.run(sluice.Config{Workers: []routing.Worker{{
		Name: "w", Capabilities: []string{"order"},
		Function: local.Func(func(ctx context.Context, _ struct{}) (outcome.Outcome, error) {
			return outcome.Fail("no mail"), job.Spawn(ctx, "parts", []jobs.Request{{Capability: "part"}})
		}),
	}}})
	parent := s.enqueue(`{"capability": "order"}`)
	s.do("GET "+parent+"/wait", "").is(200, `"state":"faulted"`)
	s.enqueue(`{"capability": "part"}`)
	s.do("POST /v1/jobs/cancel?parent_id=1", "").is(200, `{"matched":1,"changed":1}`)
	s.do("GET /v1/jobs?parent_id=1", "").is(200, `"parent_id":1`, `"state":"cancelled"`)
	s.do("POST "+parent+"/replay", "{}").is(200, `{"changed":true}`)
	s.do("POST /v1/jobs/cancel?parent_id=1&dry_run=true", "").is(200, `"matched":1,`)
}

package api_test

import (
	"testing"

	httpbackend "github.com/sluice/sluice/backend/http"
)

func TestAnOutsideWorkerNamesAnUndoWithinItsReach(t *testing.T) {
	s := newSite(t)
	next := s.runRemote(httpbackend.Async)
	job := s.enqueue(`{"capability": "remote", "tenant": "acme"}`)
	r := remote{s, next()}
	undo := func(request string) string { return `{"name": "charge", "job": ` + request + `}` }
	r.call("POST /undo", `{"name": "charge"}`).is(422, "use an object")
	r.call("POST /undo", undo(`{"capability": "remote", "key": "once"}`)).is(422, "leave them out")
	r.call("POST /undo", undo(`{"capability": "remote", "tenant": "other"}`)).is(403, "beyond the reach")
	r.call("POST /undo", undo(`{"capability": "payroll"}`)).is(403, "beyond the reach")
	r.call("POST /undo", undo(`{"capability": "remote", "input": "refund"}`)).is(200, `"recorded":true`)
	r.call("POST /steps", `{"name": "charge"}`).is(200)
	s.do("POST "+job+"/cancel", "").is(200)
	r.call("POST /undo", undo(`{"capability": "remote"}`)).is(409)
	remote{s, next()}.call("GET ", "").is(200, `"tenant":"acme"`, `"steps":{}`)
}

package pull

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/server"
)

func TestChildrenUndoJobsAndFaultJobsInheritTags(t *testing.T) {
	n := newCluster(t).start(sluice.Config{}, server.Token{Secret: "all", Scopes: []server.Scope{server.Work}})
	n.exec(`select sluice.enqueue('work', tags => '{"customer": "c-17", "part": "whole"}')`)
	token := n.post("/v1/claims", "all", claimOf("60s", scheduling(`"every": "1000h", "tags": {"team": "a"}`))).attempts()[0].Token
	n.until(`select exists (select from sluice.schedules where tags = '{"team": "a"}')`)

	var own []string
	for i := range 15 {
		own = append(own, fmt.Sprintf(`"t%d": ""`, i))
	}
	tooMany := `{"capability": "work", "tags": {` + strings.Join(own, ",") + `}}`
	n.post("/v1/attempt/children", token, `{"name": "many", "jobs": [`+tooMany+`]}`).is(422)
	n.post("/v1/attempt/children", token, `{"name": "parts", "jobs": [{"capability": "work"}, {"capability": "work", "tags": {"part": "2"}}]}`).is(200)
	n.post("/v1/attempt/steps", token, `{"name": "charge"}`).is(200)
	n.post("/v1/attempt/undo", token, `{"name": "charge", "job": `+tooMany+`}`).is(422)
	n.post("/v1/attempt/undo", token, `{"name": "charge", "job": {"capability": "work", "tags": {"part": "undo"}}}`).is(200)
	n.exec(`select sluice.cancel(1)`)
	n.want("whole whole 2 undo", `select string_agg(tags ->> 'part', ' ' order by id) from sluice.jobs where tags @> '{"customer": "c-17"}'`)

	n.exec(`insert into sluice.capability (name, on_fault) values ('late', 'alert')`)
	n.exec(`select sluice.submit('{"capability": "late", "start_by": "2020-01-01T00:00:00Z", "tags": {"customer": "c-18"}}')`)
	n.until(`select exists (select from sluice.jobs where capability = 'alert' and tags = '{"customer": "c-18"}')`)
}

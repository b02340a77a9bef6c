package pull

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/sluice/sluice"
)

func TestAPulledAttemptThatAdvancesIsToldItsNewDeadline(t *testing.T) {
	n := newNode(t)
	n.none()
	n.post("/v1/jobs", "", `{"capability": "work", "timeout": "2s"}`).is(200)
	a := n.take()
	var told struct {
		Deadline time.Time
		Timeout  float64
	}
	for i, began := 0, time.Now(); time.Since(began) < 2500*time.Millisecond; i++ {
		route, body, before := "steps", fmt.Sprintf(`{"name": "%d"}`, i), told.Deadline
		if i%2 == 1 {
			route, body = "heartbeat", fmt.Sprintf(`{"checkpoint": %d}`, i)
		}
		must(t, json.Unmarshal([]byte(n.post("/v1/attempt/"+route, a.Token, body).is(200).body), &told))
		if !told.Deadline.After(before) || told.Timeout <= 0 || told.Timeout > 2 {
			t.Fatalf("%s answered %v, after %s", route, told, before)
		}
		time.Sleep(100 * time.Millisecond) //nolint:forbidigo // It stands for work.
	}
	n.say(a, "success").is(200)
	n.ends(a.JobID, "started:puller succeeded")
}

func TestAPulledAttemptExpiresAtItsJobsOwnTimeout(t *testing.T) {
	n := newNode(t)
	n.none(`"timeout": "1h"`)
	n.post("/v1/jobs", "", `{"capability": "work", "timeout": 0}`).is(422, "timeout is 0")
	n.post("/v1/jobs", "", `{"capability": "work", "timeout": 0.5}`).is(200)
	a := n.take(`"timeout": "1h"`)
	n.ends(a.JobID, "started:puller expired faulted")
	n.want("true", `select reason like '%timed out after 500ms%' from sluice.jobs`)
}

func TestAResultThatNobodyCouldHearInTimeStillCounts(t *testing.T) {
	n := newNode(t)
	n.none()
	id := n.add(1)
	a := n.take()
	// This is how an outage of ten minutes leaves them.
	n.exec(`
		update sluice.process set steady_since = now();
		update sluice.job set started_at = started_at - interval '10 minutes';
		update sluice.pulled_attempt set heard_at = heard_at - interval '10 minutes', check_at = now()`)
	n.until(`select not exists (select from sluice.pulled_attempt where check_at <= now())`)
	n.post("/v1/attempt/heartbeat", a.Token, `{}`).is(200)
	n.start(sluice.Config{Name: "two"}).say(a, "success").is(200)
	n.ends(id, "started:puller succeeded")
}

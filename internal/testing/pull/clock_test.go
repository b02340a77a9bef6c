//go:build peers

package pull

import (
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/routing"
)

// Each wait here would last an hour, and so outlast the test.
func TestClockThatStepsBackHoldsNothingUp(t *testing.T) {
	t.Parallel()
	server, setAhead := pgtest.NewServerWithClock(t)
	c := &cluster{t, pgtest.Connect(t, server.URL())}
	metered := configured("metered", 0)
	metered.Capabilities, metered.Limit.Rate = []string{"metered"}, routing.Rate{Starts: 1, Per: 2 * time.Hour}
	n := c.start(sluice.Config{Workers: []routing.Worker{metered}})
	c.ends(query[int64](c, `select sluice.enqueue('metered')`), "started:metered succeeded")

	const terms = `"heartbeat": "3s", "timeout": "3h", "retry": {"delay": "3s"}`
	silent := c.add(1)
	n.take(terms)
	retried := c.add(1)
	n.say(n.take(terms), "error").is(200)
	c.until(`select errors = 1 from sluice.job where id = $1`, retried)
	queued := c.add(1)
	dated := query[int64](c, `select sluice.enqueue('work', run_at => now() + '30 minutes')`)
	c.exec(`select sluice.register('gone', '3 seconds', '[]', '[]', true, null, '{}', '[]')`)
	c.exec(`insert into sluice.health (worker, misses, missed_at, down_since, waits_until) values ('down', 5, now(), now(), now() + '3 seconds')`)

	setAhead(-time.Hour)
	c.until(`select not exists (select from sluice.nodes where name = 'gone')`)
	c.until(`select not exists (select from sluice.stopped_worker)`)
	c.until(`select free = 1 from sluice.standing('sluice:worker', 'metered', now() + '2 hours')`)
	c.until(`select exists (select from sluice.events where job_id = $1 and type = 'interrupted')`, silent)
	for range 3 {
		n.say(n.take(terms), "success").is(200)
	}
	c.ends(silent, "started:puller interrupted recovered started:puller succeeded")
	c.ends(retried, "started:puller errored started:puller succeeded")
	c.ends(queued, "started:puller succeeded")
	c.want("true", `select due_at = run_at and due_at > now() + '1 hour' from sluice.job where id = $1`, dated)
	c.want("0", `select sluice.worker_room('metered')`)
	c.want("0", `select count(*) from sluice.gone_process where node = 'one'`)
}

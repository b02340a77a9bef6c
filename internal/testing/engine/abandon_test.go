package engine_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/routing"
)

// unready is a backend that cannot stop its work yet.
type unready struct{ *outside }

func (u unready) Abandon(ctx context.Context, task routing.Task) error {
	return errors.Join(u.outside.Abandon(ctx, task), errors.New("not queued yet"))
}

func TestRequestToStopOutsideWorkOutlastsRefusalsAndItsNode(t *testing.T) {
	for name, timeout := range map[string]time.Duration{"cancelled": time.Hour, "expired": 500 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			b, w := newOutside("a")
			w.Timeout = timeout
			b.execute = func(context.Context, routing.Task) (routing.Reply, error) {
				return routing.Pending{Handle: "run 7"}, nil
			}
			stop := c.serveOutside(unready{b}, w)
			id := c.add(jobs.Request{})
			if name == "cancelled" {
				c.reach(id, jobs.Awaiting, "")
				c.exec(`select sluice.cancel($1)`, id)
			}
			c.until(`select exists (select from sluice.river_job where args -> 'tries' >= '1')`)
			stop()

			next, _ := newOutside("a")
			c.serveOutside(next, w)
			want(t, "abandoned", receive(t, next.abandoned), "run 7")
			c.drains()
		})
	}
}

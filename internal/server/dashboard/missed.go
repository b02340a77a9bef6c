package dashboard

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/sluice/sluice/internal/plumbing/sqlstate"
)

// steerSlots returns an action that gives the form's span of a schedule's slots to a SQL function, which answers with how many it dealt with.
func (d *dashboard) steerSlots(function, done string) action {
	return func(r *http.Request) (string, error) {
		name, tenant := scheduleOf(r)
		since, sinceErr := time.Parse(time.RFC3339, r.Form.Get("since"))
		until, untilErr := time.Parse(time.RFC3339, r.Form.Get("until"))
		if cmp.Or(sinceErr, untilErr) != nil {
			return "", badRequest("The span of slots is malformed. Load the page again.")
		}
		slots, err := call[int64](r.Context(), d, `select sluice.`+function+`($1, $2, $3, $4)`, name, since, until, tenant)
		if sqlstate.Is(err, pgerrcode.NoDataFound) {
			return "", noSchedule(name, tenant)
		}
		return fmt.Sprintf(done, plural(slots, "slot"), name), err
	}
}

const replaySlotsSQL = `
	select count(*) filter (where sluice.replay(f.job_id))
	from (select job_id from sluice.fault where schedule = $1 and tenant = $2 order by job_id limit 100) f`

// replaySlots replays a schedule's oldest faulted jobs, each of which keeps its slot.
func (d *dashboard) replaySlots(r *http.Request) (string, error) {
	name, tenant := scheduleOf(r)
	replayed, err := call[int64](r.Context(), d, replaySlotsSQL, name, tenant)
	return fmt.Sprintf("Replayed %s of “%s”.", plural(replayed, "faulted job"), name), err
}

package dashboard

import (
	"context"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/jobs"
)

// A fault is the faulted jobs of one capability that share a cause.
type fault struct {
	Capability string
	Cause      cause
	Jobs       int64
	Latest     time.Time
	// Reason is that of the newest job.
	Reason string
}

const faultsSQL = `
	select f.capability, f.cause, f.jobs, f.latest, (select left(j.reason, 300) from sluice.job j where j.id = f.newest)
	from (
		select j.capability, split_part(j.reason, ':', 1) as cause, count(*) as jobs, max(j.finished_at) as latest, max(j.id) as newest
		from sluice.job j where j.ended_as = 'faulted'
		group by 1, 2 order by jobs desc limit $1) f
	order by f.cause = 'dependency', f.capability, f.cause`

func readFaults(ctx context.Context, tx pgx.Tx, _ struct{}) ([]fault, error) {
	return collect[fault](ctx, tx, faultsSQL, maxRows)
}

var faultedTemplate = layout("faulted.html")

func (d *dashboard) faultedPage(r *http.Request) (view, error) {
	s, err := parseSearch(r)
	if err != nil {
		return view{}, err
	}
	s.State = string(jobs.Faulted)
	faults, found := d.faults.ask(struct{}{}), d.searches.ask(s)
	return view{template: faultedTemplate, Title: "Faulted", Section: "/faulted", Data: struct {
		Search  search
		Faults  figure[[]fault]
		Results figure[results]
	}{s, faults(), found()}}, nil
}

// Each batch is a short transaction of its own. It returns where the next one starts.
const replayFaultSQL = `
	select count(*), count(*) filter (where sluice.replay(p.id)), coalesce(max(p.finished_at), $3::timestamptz)
	from (
		select j.id, j.finished_at from sluice.job j
		where j.ended_as = 'faulted' and j.capability = $1 and split_part(j.reason, ':', 1) = $2
		  and j.finished_at between $3::timestamptz and $4::timestamptz
		order by j.finished_at limit 200) p`

// replayFor is how long one request goes on replaying.
const replayFor = 8 * time.Second

// replayFault replays a fault's jobs, oldest first. It leaves those that faulted later
// than the operator's page showed, so it never chases a job that faults again.
func (d *dashboard) replayFault(r *http.Request) (string, error) {
	until, err := time.Parse(time.RFC3339Nano, r.Form.Get("until"))
	if err != nil {
		return "", badRequest("The field until is %.40q. Use a time like 2027-01-01T00:00:00Z.", r.Form.Get("until"))
	}
	var total int64
	from := time.Unix(0, 0)
	for began := time.Now(); time.Since(began) < replayFor; {
		var picked, replayed int64
		err := d.Pool.QueryRow(r.Context(), replayFaultSQL, pgx.QueryExecModeExec,
			r.Form.Get("capability"), r.Form.Get("cause"), from, until).Scan(&picked, &replayed, &from)
		if err != nil {
			return d.stoppedShort(r, total, err)
		}
		if total += replayed; picked == 0 {
			return "Replayed " + plural(total, "job") + ".", nil
		}
	}
	return "Replayed " + plural(total, "job") + ", which is all that one request has time for. Replay again for the rest.", nil
}

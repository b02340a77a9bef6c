package dashboard

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/jobs"
)

// Unfinished jobs are grouped by all that their reason depends on, and the view is
// asked about one of each group. So the reasons are the view's own, at the price of one scan.
const backlogSQL = `
	with alike as (
		select j.capability, j.tenant, j.state, j.due_at <= now() as due,
		       count(*) as jobs, min(j.due_at) as oldest, min(j.id) as example
		from sluice.job j
		where j.finished_at is null
		group by 1, 2, 3, 4, j.hold, j.errors > 0, j.terms is null, j.interrupted, j.worker, j.backend, j.tried)
	select a.capability, a.state, a.due, coalesce((array_agg(v.reason order by a.example))[1], ''),
	       sum(a.jobs)::bigint, min(a.oldest), min(a.example), (array_agg(distinct a.tenant))[:4]
	from alike a, lateral (select j.reason from sluice.jobs j where j.id = a.example offset 0) v
	group by a.capability, a.state, a.due, case when v.reason like 'unserved:%' then v.reason else split_part(v.reason, ':', 1) end`

// A wait is the unfinished jobs of one capability that share a state and a cause.
type wait struct {
	Capability string
	State      jobs.State
	Due        bool
	// Reason is that of the job Example.
	Reason  string
	Jobs    int64
	Oldest  time.Time
	Example int64
	// Tenants has the first four.
	Tenants []string
}

func (w wait) Cause() cause { return causeOf(w.State, w.Reason, w.Due) }

// Overdue reports whether the jobs' time has come and no worker has them.
func (w wait) Overdue() bool { return w.Due && w.State != jobs.Running && w.State != jobs.Awaiting }

// A load sums up unfinished jobs.
type load struct {
	Capability                  string
	Active, Ready, Held, NotDue int64
	// Worst is the overdue wait most in need of an operator.
	Worst *wait
	// Oldest is when the longest overdue job was due.
	Oldest time.Time
}

func (l load) Overdue() int64 { return l.Ready + l.Held }

// add is called with the most urgent wait first.
func (l *load) add(w *wait) {
	switch {
	case w.State == jobs.Running, w.State == jobs.Awaiting:
		l.Active += w.Jobs
	case !w.Due:
		l.NotDue += w.Jobs
	case w.Cause() == ready:
		l.Ready += w.Jobs
	default:
		l.Held += w.Jobs
	}
	if w.Overdue() {
		l.Worst = cmp.Or(l.Worst, w)
		if l.Oldest.IsZero() || w.Oldest.Before(l.Oldest) {
			l.Oldest = w.Oldest
		}
	}
}

// maxRows bounds each table that has no pages.
const maxRows = 200

// A backlog is all unfinished jobs. Its lists have the most urgent first, and maxRows at most.
type backlog struct {
	Total        load
	Capabilities []*load
	// Waits leaves out running jobs.
	Waits []wait
	Cut   bool
}

func readBacklog(ctx context.Context, tx pgx.Tx, _ struct{}) (backlog, error) {
	// With so many keys the planner expects a group for each job, and would sort them all on disk.
	if _, err := tx.Exec(ctx, `set local enable_sort = off`); err != nil {
		return backlog{}, err
	}
	waits, err := collect[wait](ctx, tx, backlogSQL)
	slices.SortFunc(waits, func(a, b wait) int {
		return cmp.Or(urgency(b)-urgency(a), cmp.Compare(a.Capability, b.Capability), cmp.Compare(a.Cause(), b.Cause()), cmp.Compare(a.Example, b.Example))
	})
	var b backlog
	loads := map[string]*load{}
	for _, w := range waits {
		if loads[w.Capability] == nil {
			loads[w.Capability] = &load{Capability: w.Capability}
			b.Capabilities = append(b.Capabilities, loads[w.Capability])
		}
		loads[w.Capability].add(&w)
		b.Total.add(&w)
		if w.Cause() != running {
			b.Waits = append(b.Waits, w)
		}
	}
	// Busy capabilities stay in place from one refresh to the next.
	stuck := func(l *load) int { return rank(l.Worst != nil && l.Worst.Cause().NeedsOperator()) }
	b.Cut = len(b.Capabilities) > maxRows || len(b.Waits) > maxRows
	b.Capabilities, b.Waits = b.Capabilities[:min(len(b.Capabilities), maxRows)], b.Waits[:min(len(b.Waits), maxRows)]
	slices.SortFunc(b.Capabilities, func(a, b *load) int { return cmp.Or(stuck(b)-stuck(a), cmp.Compare(a.Capability, b.Capability)) })
	return b, err
}

func urgency(w wait) int {
	return 4*rank(w.Cause().NeedsOperator()) + 2*rank(w.Overdue()) + rank(w.Cause().Explain().Tone == "warn")
}

func rank(is bool) int {
	if is {
		return 1
	}
	return 0
}

// Of returns one capability's load, or nil.
func (b backlog) Of(capability string) *load {
	if i := slices.IndexFunc(b.Capabilities, func(l *load) bool { return l.Capability == capability }); i >= 0 {
		return b.Capabilities[i]
	}
	return nil
}

var waitingTemplate = layout("waiting.html")

func (d *dashboard) waitingPage(*http.Request) (view, error) {
	return view{template: waitingTemplate, Title: "Waiting", Section: "/waiting", Data: d.backlog.ask(struct{}{})()}, nil
}

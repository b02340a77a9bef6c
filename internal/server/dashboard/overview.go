package dashboard

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/server/inspect"
)

const (
	// maxAlerts bounds each kind of alert.
	maxAlerts = 5
	// A node's death is an alert for mourning.
	mourning = time.Hour
)

var overviewTemplate = layout("overview.html")

type overview struct {
	history
	Backlog   figure[backlog]
	Faults    faultCounts
	Schedules figure[[]inspect.TroubledSchedule]
	// These have the first few.
	Stalled []inspect.Node
	Died    []inspect.GoneNode
	Down    []inspect.Worker

	Live, Silent int64
}

type faultCounts struct {
	Total int64
	// Most has the first few capabilities, and More counts the others.
	Most []inspect.FaultCount
	More int
}

func readFaultCounts(ctx context.Context, db inspect.DB) (faultCounts, error) {
	all, err := inspect.FaultCounts(ctx, db)
	counts := faultCounts{Most: firstFew(all), More: max(0, len(all)-maxAlerts)}
	for _, c := range all {
		counts.Total += c.Jobs
	}
	return counts, err
}

func firstFew[T any](all []T) []T { return all[:min(len(all), maxAlerts)] }

// few returns the first few that are wanted.
func few[T any](all []T, wanted func(T) bool) []T {
	return firstFew(slices.DeleteFunc(slices.Clone(all), func(one T) bool { return !wanted(one) }))
}

func (d *dashboard) overviewPage(r *http.Request) (view, error) {
	s, err := parseSpan(r.Form.Get("span"))
	if err != nil {
		return view{}, err
	}
	o := overview{history: history{focus: focus{Span: s}, Spans: spans}}
	backlog, schedules := d.backlog.request(struct{}{}), d.troubled.request(struct{}{})
	if err := o.readFleet(r.Context(), d.Pool); err != nil {
		return view{}, err
	}
	if o.Faults, err = readFaultCounts(r.Context(), d.Pool); err != nil {
		return view{}, err
	}
	o.Activity, err = readActivity(r.Context(), d.Pool, o.focus)
	o.Backlog, o.Schedules = backlog(), schedules()
	return d.counted(r, view{template: overviewTemplate, Title: "Overview", Section: "/", Data: o}, err)
}

func (o *overview) readFleet(ctx context.Context, db inspect.DB) error {
	nodes, err := inspect.Nodes(ctx, db)
	if err != nil {
		return err
	}
	o.Stalled, o.Live = few(nodes, inspect.Node.IsStalled), inspect.CountLive(nodes)
	for _, n := range nodes {
		o.Silent += int64(rank(n.Live && n.Silent))
	}
	gone, err := inspect.GoneNodes(ctx, db, maxAlerts)
	if err != nil {
		return err
	}
	o.Died = few(gone, func(n inspect.GoneNode) bool { return n.Died && n.Age < mourning })
	workers, err := inspect.Workers(ctx, db)
	listed := map[string]bool{}
	o.Down = few(workers, func(w inspect.Worker) bool {
		first := !listed[w.Name]
		listed[w.Name] = true
		return first && w.Status == inspect.WorkerDown
	})
	return err
}

// Stuck returns the first few waits that only an operator can end.
func (o overview) Stuck() []inspect.Wait {
	return few(o.Backlog.Value.Waits, func(w inspect.Wait) bool { return w.Why().NeedsOperator() })
}

// Erring returns the first few capabilities with jobs that keep erring.
func (o overview) Erring() []*load {
	return few(o.Backlog.Value.Capabilities, func(l *load) bool { return l.Erring > 0 })
}

// BackingOff returns the first few capabilities with other jobs that wait after errors.
func (o overview) BackingOff() []*load {
	return few(o.Backlog.Value.Capabilities, func(l *load) bool { return l.BackingOff > l.Erring })
}

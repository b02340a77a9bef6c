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
	Stalled   few[inspect.Node]
	// Died has the nodes that are still gone, and Back those that have returned.
	Died, Back few[inspect.GoneNode]
	Down       few[inspect.Worker]

	Live, Silent int64
}

// A few are the first alerts of a kind. More counts the others.
type few[T any] struct {
	First []T
	More  int
}

func firstFew[T any](all []T) few[T] {
	shown := min(len(all), maxAlerts)
	return few[T]{all[:shown], len(all) - shown}
}

// fewOf returns the first few that are wanted.
func fewOf[T any](all []T, wanted func(T) bool) few[T] {
	return firstFew(slices.DeleteFunc(slices.Clone(all), func(one T) bool { return !wanted(one) }))
}

// A rest is the data of the template "rest", which stands for the alerts that are not shown.
type rest struct {
	More       int
	What, Link string
}

// Rest words the others, and says where they are listed.
func (f few[T]) Rest(what, base, path string) rest { return rest{f.More, what, base + path} }

type faultCounts struct {
	few[inspect.FaultCount]
	Total int64
}

func readFaultCounts(ctx context.Context, db inspect.DB) (faultCounts, error) {
	all, err := inspect.FaultCounts(ctx, db)
	counts := faultCounts{few: firstFew(all)}
	for _, c := range all {
		counts.Total += c.Jobs
	}
	return counts, err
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
	o.Stalled, o.Live = fewOf(nodes, inspect.Node.IsStalled), inspect.CountLive(nodes)
	for _, n := range nodes {
		o.Silent += int64(rank(n.Live && n.Silent))
	}
	gone, err := inspect.GoneNodes(ctx, db, maxFleet)
	if err != nil {
		return err
	}
	gone = slices.DeleteFunc(gone, func(n inspect.GoneNode) bool { return !n.Died || n.Age >= mourning })
	o.Died = fewOf(gone, func(n inspect.GoneNode) bool { return n.BackAt == nil })
	o.Back = fewOf(gone, func(n inspect.GoneNode) bool { return n.BackAt != nil })
	workers, err := inspect.Workers(ctx, db)
	listed := map[string]bool{}
	o.Down = fewOf(workers, func(w inspect.Worker) bool {
		first := !listed[w.Name]
		listed[w.Name] = true
		return first && w.Status == inspect.WorkerDown
	})
	return err
}

// Stuck returns the first few waits that only an operator can end.
func (o overview) Stuck() few[inspect.Wait] {
	return fewOf(o.Backlog.Value.Waits, func(w inspect.Wait) bool { return w.Why().NeedsOperator() })
}

// Erring returns the first few capabilities with jobs that keep erring.
func (o overview) Erring() few[*load] {
	return fewOf(o.Backlog.Value.Capabilities, func(l *load) bool { return l.Erring > 0 })
}

// BackingOff returns the first few capabilities with other jobs that wait after errors.
func (o overview) BackingOff() few[*load] {
	return fewOf(o.Backlog.Value.Capabilities, func(l *load) bool { return l.BackingOff > l.Erring })
}

package dashboard

import (
	"cmp"
	"net/http"
	"slices"
)

var overviewTemplate = layout("overview.html")

type overview struct {
	Span                 span
	Spans                []span
	Throughput, Setbacks figure[chart]
	Backlog              figure[backlog]
	Schedules            figure[[]troubledSchedule]
	Live, Silent         int64
}

func (d *dashboard) overviewPage(r *http.Request) (view, error) {
	name := cmp.Or(r.Form.Get("span"), "1h")
	i := slices.IndexFunc(spans, func(s span) bool { return s.Name == name })
	if i < 0 {
		return view{}, badRequest("The span is %.40q. Use 15m, 1h, 24h or 7d.", name)
	}
	o := overview{Span: spans[i], Spans: spans}
	backlog, schedules := d.backlog.ask(struct{}{}), d.troubled.ask(struct{}{})
	throughput, setbacks := d.throughput.ask(o.Span), d.setbacks.ask(o.Span)
	err := d.Pool.QueryRow(r.Context(),
		`select count(*) filter (where live), count(*) filter (where not live) from sluice.nodes`).Scan(&o.Live, &o.Silent)
	o.Backlog, o.Schedules, o.Throughput, o.Setbacks = backlog(), schedules(), throughput(), setbacks()
	return view{template: overviewTemplate, Title: "Overview", Section: "/", Data: o}, err
}

// Stuck returns the first few waits that only an operator can end.
func (o overview) Stuck() []wait {
	waits := slices.DeleteFunc(slices.Clone(o.Backlog.Value.Waits), func(w wait) bool { return !w.Cause().NeedsOperator() })
	return waits[:min(len(waits), 5)]
}

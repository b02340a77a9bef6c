package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/server/inspect"
)

// A focus is the part of the past that a page is about.
type focus struct {
	Span span
	inspect.Scope
}

// An activity is what happened within a focus.
type activity struct {
	All                                           sum
	Throughput, Setbacks, FailureShare, Durations chart
	// These have the busiest maxRows, by name.
	Capabilities, Workers []*track
	Cut                   bool
	Outages               []inspect.Outage
}

// A track is the activity of one capability or worker.
type track struct {
	Name string
	sum
	Rate string
	// AllPath and FailedPath outline attempts over time, and Down marks open breakers, in a box of 100 by 100.
	AllPath, FailedPath string
	Down                []stretch

	attempts, failures []int64
}

// tracks are by name.
type tracks map[string]*track

func (ts tracks) of(name string, p inspect.Periods) *track {
	if ts[name] == nil {
		ts[name] = &track{Name: name, attempts: make([]int64, p.Count), failures: make([]int64, p.Count)}
	}
	return ts[name]
}

func (t *track) count(tally inspect.Tally) {
	before := [2]int64{t.Attempts(), t.Failures()}
	t.add(tally)
	t.attempts[tally.Period] += t.Attempts() - before[0]
	t.failures[tally.Period] += t.Failures() - before[1]
}

// busiest draws the first maxRows, and returns them by name, so that they stay in place from one refresh to the next.
func (ts tracks) busiest(s span) []*track {
	rows := slices.SortedFunc(maps.Values(ts), func(a, b *track) int {
		return cmp.Or(cmp.Compare(b.Attempts(), a.Attempts()), cmp.Compare(a.Name, b.Name))
	})
	rows = rows[:min(len(rows), maxRows)]
	for _, t := range rows {
		highest := max(1, slices.Max(t.attempts))
		t.Rate, t.AllPath, t.FailedPath = rate(t.Attempts(), s.length), outline(t.attempts, highest), outline(t.failures, highest)
	}
	slices.SortFunc(rows, func(a, b *track) int { return cmp.Compare(a.Name, b.Name) })
	return rows
}

// outline returns an SVG path that has a column for each value.
func outline(values []int64, highest int64) string {
	var path strings.Builder
	step := 100 / float64(len(values))
	for i, n := range values {
		if n > 0 {
			fmt.Fprintf(&path, "M%.1f 100V%dh%.1fV100z", float64(i)*step, 100-max(5, 100*n/highest), 0.8*step)
		}
	}
	return path.String()
}

// band places an outage among periods.
func band(o inspect.Outage, p inspect.Periods, now time.Time) stretch {
	at := func(t time.Time) float64 {
		return min(100, max(0, 100*float64(t.Sub(p.First))/float64(p.Each)/float64(p.Count)))
	}
	end := *cmp.Or(o.EndedAt, &now)
	width := max(at(end)-at(o.BeganAt), 1)
	return stretch{X: min(at(o.BeganAt), 100-width), Width: width, Title: fmt.Sprintf("%s was down for %s", o.Worker, duration(end.Sub(o.BeganAt)))}
}

func readActivity(ctx context.Context, db inspect.DB, f focus) (activity, error) {
	now, err := inspect.Now(ctx, db)
	if err != nil {
		return activity{}, err
	}
	tallies, err := inspect.History(ctx, db, f.Span.periods(now), f.Scope)
	if err != nil {
		return activity{}, err
	}
	outages, err := inspect.Outages(ctx, db, now.Add(-f.Span.length), f.Scope, maxRows)
	return newActivity(f, now, tallies, outages), err
}

func newActivity(f focus, now time.Time, tallies []inspect.Tally, outages []inspect.Outage) activity {
	a, p := activity{Outages: outages}, f.Span.periods(now)
	periods, capabilities, workers := make([]sum, p.Count), tracks{}, tracks{}
	for _, t := range tallies {
		a.All.add(t)
		periods[t.Period].add(t)
		capabilities.of(t.Capability, p).count(t)
		if t.Worker != "" {
			workers.of(t.Worker, p).count(t)
		}
	}
	for _, o := range outages {
		affected := []*track{workers.of(o.Worker, p)}
		for _, name := range o.Capabilities {
			if f.Capability == "" || name == f.Capability {
				affected = append(affected, capabilities.of(name, p))
			}
		}
		for _, t := range affected {
			t.Down = append(t.Down, band(o, p, now))
		}
	}
	draw := func(m measure) chart { return m.draw(f.Span, p.First, periods, a.All) }
	a.Throughput, a.Setbacks, a.FailureShare, a.Durations = draw(throughput), draw(setbacks), draw(failureShare), draw(durations)
	a.Capabilities, a.Workers, a.Cut = capabilities.busiest(f.Span), workers.busiest(f.Span), max(len(capabilities), len(workers)) > maxRows
	return a
}

// A history is the data of the templates that show an activity.
type history struct {
	focus
	Spans    []span
	Activity activity
}

// Link returns the address of the same page over another span.
func (h history) Link(path string, s span) string {
	return link(path, "capability", h.Capability, "worker", h.Worker, "span", s.Name)
}

var activityTemplate = layout("activity.html")

func (d *dashboard) activityPage(r *http.Request) (view, error) {
	s, err := parseSpan(r.Form.Get("span"))
	if err != nil {
		return view{}, err
	}
	f := focus{s, inspect.Scope{Capability: field(r, "capability"), Worker: field(r, "worker")}}
	a, err := readActivity(r.Context(), d.Pool, f)
	return d.counted(r, view{template: activityTemplate, Title: "Activity", Section: "/activity", Data: history{f, spans, a}}, err)
}

// counted has a page of counts say so while they lack jobs from before an upgrade.
func (d *dashboard) counted(r *http.Request, v view, err error) (view, error) {
	if err == nil {
		v.Uncounted, err = inspect.Uncounted(r.Context(), d.Pool)
	}
	return v, err
}

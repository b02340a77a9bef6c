package dashboard

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// A span is a stretch of time that ends now, and how a chart divides it.
type span struct {
	Name, Words string
	// bar is the time that one bar covers, and tick that between two labels.
	bar, tick time.Duration
	bars      int
	format    string
}

var spans = []span{
	{"15m", "15 minutes", 15 * time.Second, 3 * time.Minute, 60, "15:04"},
	{"1h", "hour", time.Minute, 10 * time.Minute, 60, "15:04"},
	{"24h", "24 hours", 30 * time.Minute, 4 * time.Hour, 48, "15:04"},
	{"7d", "7 days", 3 * time.Hour, 24 * time.Hour, 56, "Jan 2"},
}

// first returns the start of the first bar. The last bar has now in it.
func (s span) first(now time.Time) time.Time {
	return now.UTC().Truncate(s.bar).Add(-time.Duration(s.bars-1) * s.bar)
}

// A tally is how often something happened within one bar.
type tally struct {
	Bar    int
	Series string
	Count  int64
}

// Each count is a range of the index job_ended.
const throughputSQL = `
	select bar, ending, (
		select count(*) from sluice.job j
		where j.ended_as = ending and j.finished_at >= $1::timestamptz + bar * $2::int * interval '1 second'
		  and j.finished_at < $1::timestamptz + (bar + 1) * $2::int * interval '1 second')
	from generate_series(0, $3::int - 1) bar, unnest($4::text[]) ending`

const setbacksSQL = `
	select floor(date_part('epoch', e.at - $1::timestamptz) / $2::int)::int, e.type, count(*)
	from sluice.event e
	where e.at >= $1::timestamptz and e.at < $1::timestamptz + $3::int * $2::int * interval '1 second' and e.type = any($4::text[])
	group by 1, 2`

func readThroughput(ctx context.Context, tx pgx.Tx, s span) (chart, error) {
	return readChart(ctx, tx, s, throughputSQL, []string{"succeeded", "faulted", "cancelled"})
}

func readSetbacks(ctx context.Context, tx pgx.Tx, s span) (chart, error) {
	return readChart(ctx, tx, s, setbacksSQL, []string{"declined", "expired", "errored", "failed", "interrupted"})
}

func readChart(ctx context.Context, tx pgx.Tx, s span, sql string, names []string) (chart, error) {
	var now time.Time
	if err := tx.QueryRow(ctx, `select now()`).Scan(&now); err != nil {
		return chart{}, err
	}
	first := s.first(now)
	tallies, err := collect[tally](ctx, tx, sql, first, int(s.bar.Seconds()), s.bars, names)
	return draw(s, first, names, tallies), err
}

// A chart is stacked bars. Positions and sizes are percentages of the plot, from its top left.
type chart struct {
	Series        []series
	Bars          []bar
	Levels, Times []label
	// Width is that of a bar, and Step that of a bar with its gap.
	Width, Step float64
	Total       int64
}

type series struct {
	Name  string
	Total int64
}

type bar struct {
	X     float64
	Title string
	Parts []part
}

type part struct {
	Series    string
	Y, Height float64
}

type label struct {
	At   float64
	Text string
}

// Sum is the total of one series.
func (c chart) Sum(name string) int64 {
	for _, s := range c.Series {
		if s.Name == name {
			return s.Total
		}
	}
	return 0
}

func draw(s span, first time.Time, names []string, tallies []tally) chart {
	c := chart{Step: 100 / float64(s.bars), Width: 76 / float64(s.bars)}
	for _, name := range names {
		c.Series = append(c.Series, series{Name: name})
	}
	counts := make([]map[string]int64, s.bars)
	heights := make([]int64, s.bars)
	for _, t := range tallies {
		if counts[t.Bar] == nil {
			counts[t.Bar] = map[string]int64{}
		}
		counts[t.Bar][t.Series] = t.Count
		heights[t.Bar] += t.Count
		c.Series[slices.Index(names, t.Series)].Total += t.Count
		c.Total += t.Count
	}

	level, levels := scale(slices.Max(heights))
	for i := range levels + 1 {
		c.Levels = append(c.Levels, label{100 - 100*float64(i)/float64(levels), short(i * level)})
	}
	for i := range s.bars {
		start := first.Add(time.Duration(i) * s.bar)
		b, top, words := bar{X: float64(i) * c.Step}, 100.0, []string{start.Format("Jan 2 15:04:05 MST")}
		for _, name := range names {
			if n := counts[i][name]; n > 0 {
				// One fault among thousands of successes stays visible.
				height := max(100*float64(n)/float64(level*levels), 0.8)
				top -= height
				b.Parts = append(b.Parts, part{name, top, height})
				words = append(words, number(n)+" "+name)
			}
		}
		b.Title = strings.Join(words, "\n")
		c.Bars = append(c.Bars, b)
		if start.Truncate(s.tick).Equal(start) {
			c.Times = append(c.Times, label{b.X, start.Format(s.format)})
		}
	}
	return c
}

// scale returns a round step, and how many of them, five at most, reach highest.
func scale(highest int64) (step, steps int64) {
	for power := int64(1); ; power *= 10 {
		for _, step := range []int64{power, 2 * power, 5 * power} {
			if 5*step >= highest {
				return step, max(1, (highest+step-1)/step)
			}
		}
	}
}

func short(n int64) string {
	switch {
	case n >= 1e6:
		return fmt.Sprintf("%gM", float64(n)/1e6)
	case n >= 1e3:
		return fmt.Sprintf("%gk", float64(n)/1e3)
	default:
		return fmt.Sprint(n)
	}
}

// Bar says how long one bar is.
func (s span) Bar() string { return duration(s.bar) }

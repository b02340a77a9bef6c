package dashboard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/server/inspect"
)

// A span is a stretch of time that ends now, and how a chart divides it.
type span struct {
	Name, Words string
	// bar is the time that one bar covers, and tick that between two labels.
	length, bar, tick time.Duration
	format            string
}

// spans are those of sluice.tally_width.
var spans = []span{
	{"15m", "15 minutes", 15 * time.Minute, 15 * time.Second, 3 * time.Minute, "15:04"},
	{"1h", "hour", time.Hour, time.Minute, 10 * time.Minute, "15:04"},
	{"24h", "24 hours", day, 30 * time.Minute, 4 * time.Hour, "15:04"},
	{"7d", "7 days", 7 * day, 3 * time.Hour, day, "Jan 2"},
}

func parseSpan(name string) (span, error) {
	i := slices.IndexFunc(spans, func(s span) bool { return s.Name == cmp.Or(name, "1h") })
	if i < 0 {
		return span{}, badRequest("The span is %.40q. Use 15m, 1h, 24h or 7d.", name)
	}
	return spans[i], nil
}

// periods has one for each bar. Bars begin at round times, so the first begins before the span, and the last is not yet full.
func (s span) periods(now time.Time) inspect.Periods {
	return inspect.Periods{First: now.UTC().Add(-s.length).Truncate(s.bar), Each: s.bar, Count: int(s.length/s.bar) + 1}
}

// Bar says how long one bar is.
func (s span) Bar() string { return duration(s.bar) }

// A chart is bars over time. Positions and sizes are percentages of the plot, from its top left.
type chart struct {
	Legend        []legend
	Bars          []bar
	Levels, Times []label
	// Width is that of a bar, and Step that of a bar with its gap.
	Width, Step float64
	Empty       bool
}

type legend struct{ Name, Overall string }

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

// A series is one colour of a chart.
type series struct {
	name  string
	value func(sum) int64
}

// A measure is what a chart shows of each period.
type measure struct {
	series []series
	// exact writes a value, and short a level of the scale.
	exact, short func(int64) string
	// nested says that each series includes those before it. Otherwise they add up.
	nested bool
}

// tops returns how high each series reaches in one bar.
func (m measure) tops(s sum) []int64 {
	tops := make([]int64, len(m.series))
	for i, one := range m.series {
		if tops[i] = one.value(s); i > 0 && !m.nested {
			tops[i] += tops[i-1]
		}
	}
	return tops
}

// draw makes a bar of each of periods, whose sum is all.
func (m measure) draw(s span, first time.Time, periods []sum, all sum) chart {
	c := chart{Step: 100 / float64(len(periods)), Width: 76 / float64(len(periods))}
	for _, one := range m.series {
		c.Legend = append(c.Legend, legend{one.name, m.exact(one.value(all))})
	}
	var highest int64
	for _, p := range periods {
		highest = max(highest, slices.Max(m.tops(p)))
	}
	c.Empty = highest == 0

	level, levels := scale(highest)
	for i := range levels + 1 {
		if i == 0 || !c.Empty {
			c.Levels = append(c.Levels, label{100 - 100*float64(i)/float64(levels), m.short(i * level)})
		}
	}
	for i, p := range periods {
		start := first.Add(time.Duration(i) * s.bar)
		b := m.bar(p, level*levels, start.Format("Jan 2 15:04:05 MST"))
		b.X = float64(i) * c.Step
		c.Bars = append(c.Bars, b)
		if start.Truncate(s.tick).Equal(start) {
			c.Times = append(c.Times, label{b.X, start.Format(s.format)})
		}
	}
	return c
}

func (m measure) bar(s sum, ceiling int64, when string) bar {
	var (
		b     bar
		below int64
	)
	y, words := 100.0, []string{when}
	for i, top := range m.tops(s) {
		if top > below {
			// One fault among thousands of successes stays visible.
			height := max(100*float64(top-below)/float64(ceiling), 0.8)
			y -= height
			b.Parts = append(b.Parts, part{m.series[i].name, y, height})
			words = append(words, m.exact(m.series[i].value(s))+" "+m.series[i].name)
		}
		below = top
	}
	b.Title = strings.Join(words, "\n")
	return b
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

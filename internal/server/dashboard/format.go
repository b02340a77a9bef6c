package dashboard

import (
	"bytes"
	"encoding/json"
	"fmt"
	"html/template"
	"net/url"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/sluice/sluice/internal/server/inspect"
)

var functions = template.FuncMap{
	"number":      number,
	"plural":      plural,
	"duration":    duration,
	"link":        link,
	"json":        indentJSON,
	"clip":        clip,
	"limit":       inspect.DescribeLimit,
	"workerLimit": inspect.DescribeWorkerLimit,
	"limitLink":   limitLink,
	"keyLink":     keyLink,
	"interval":    interval,
	"search":      searchLink,
	"cancelAlso":  cancelAlso,
	"ends":        ends,
	"multiline":   func(text string) bool { return strings.Contains(text, "\n") },
	"isQuartz":    func(capability string) bool { return strings.HasPrefix(capability, "quartz:") },
	"join":        strings.Join,
	"sections":    func() []section { return sections },
}

// A section is an entry of the navigation. Pressing g and then Key opens it.
type section struct{ Path, Name, Key string }

var sections = []section{
	{"/", "Overview", "o"}, {"/jobs", "Jobs", "j"}, {"/waiting", "Waiting", "w"},
	{"/faulted", "Faulted", "f"}, {"/activity", "Activity", "a"}, {"/schedules", "Schedules", "s"}, {"/workers", "Workers", "n"},
	{"/limits", "Limits", "l"}, {"/audit", "Audit", "u"},
}

var english = message.NewPrinter(language.English)

func number(n int64) string { return english.Sprint(n) }

func plural(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

const day = 24 * time.Hour

// interval writes d in full and exactly, as a schedule's needs.
func interval(d time.Duration) string {
	var words []string
	for _, unit := range []struct {
		length time.Duration
		name   string
	}{{day, "day"}, {time.Hour, "hour"}, {time.Minute, "minute"}, {time.Second, "second"}, {time.Millisecond, "millisecond"}, {time.Microsecond, "microsecond"}} {
		if n := int64(d / unit.length); n > 0 {
			words, d = append(words, plural(n, unit.name)), d%unit.length
		}
	}
	return strings.Join(words, " ")
}

// duration writes d in at most two units. A negative one is zero.
func duration(d time.Duration) string {
	two := func(large, small time.Duration, largeName, smallName string) string {
		if d%large < small {
			return fmt.Sprintf("%d %s", d/large, largeName)
		}
		return fmt.Sprintf("%d %s %d %s", d/large, largeName, d%large/small, smallName)
	}
	switch {
	case d < time.Second:
		return fmt.Sprintf("%d ms", max(d, 0).Milliseconds())
	case d < 10*time.Second:
		return fmt.Sprintf("%g s", float64(d/(100*time.Millisecond))/10)
	case d < time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < time.Hour:
		return two(time.Minute, time.Second, "min", "s")
	case d < day:
		return two(time.Hour, time.Minute, "h", "min")
	default:
		return two(day, time.Hour, "d", "h")
	}
}

// A moment is a time as seen from now.
type moment struct{ time, now time.Time }

func (m moment) IsZero() bool    { return m.time.IsZero() }
func (m moment) Machine() string { return m.time.UTC().Format(time.RFC3339Nano) }
func (m moment) Exact() string   { return m.time.UTC().Format("2006-01-02 15:04:05 MST") }

func (m moment) Relative() string {
	if m.time.After(m.now) {
		return "in " + duration(m.time.Sub(m.now))
	}
	return duration(m.now.Sub(m.time)) + " ago"
}

// link adds to path the pairs of name and value whose value is not empty.
func link(path string, pairs ...string) string {
	query := url.Values{}
	for i := 0; i+1 < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return (&url.URL{Path: path, RawQuery: query.Encode()}).String()
}

// clip shortens text to about limit bytes.
func clip(limit int, text string) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}

// ends shortens text to about limit bytes, from its middle, since an error is at either end.
func ends(limit int, text string) string {
	if len(text) <= limit {
		return text
	}
	return clip(limit/2, text) + strings.ToValidUTF8(text[len(text)-limit/2:], "")
}

const maxShownJSON = 16 << 10

// indentJSON lays out a value for reading, and cuts one that is too long for a page.
func indentJSON(value json.RawMessage) string {
	if len(value) > maxShownJSON {
		return fmt.Sprintf("%s\n\nCut short, of %s.", clip(maxShownJSON, string(value)), plural(int64(len(value)), "byte"))
	}
	return layOut(value)
}

func layOut(value json.RawMessage) string {
	// Indenting a deeply nested value squares its size.
	var laidOut bytes.Buffer
	if bytes.Count(value, []byte("["))+bytes.Count(value, []byte("{")) > 250 || json.Indent(&laidOut, value, "", "  ") != nil {
		return string(value)
	}
	return laidOut.String()
}

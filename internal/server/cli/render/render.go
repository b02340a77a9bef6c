// Package render writes what commands print. Text that came from a user goes
// through [Text], so that it can neither drive the terminal nor break a row.
package render

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Text returns s, quoted and escaped if it holds anything that does not show as itself.
func Text(s string) string {
	if !utf8.ValidString(s) || strings.ContainsFunc(s, hidden) {
		return strconv.QuoteToGraphic(s)
	}
	return s
}

// Lines splits text such as a stack trace, and turns its tabs into spaces. Each line has yet to go through [Text].
func Lines(s string) []string {
	return strings.Split(strings.NewReplacer("\r\n", "\n", "\t", "    ").Replace(strings.TrimRight(s, "\r\n")), "\n")
}

// hidden leaves out the two joiners, which some scripts and emoji are spelt with.
func hidden(r rune) bool { return !unicode.IsGraphic(r) && r != '\u200c' && r != '\u200d' }

// Clip returns the first n characters of s, and marks a cut.
func Clip(s string, n int) string {
	if utf8.RuneCountInString(s) <= n {
		return s
	}
	return string([]rune(s)[:n-1]) + "…"
}

// Table aligns rows in columns. An empty cell is a dash, unless it ends its row.
func Table(w io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			if cells[i] = Text(cell); cell == "" && i < len(row)-1 {
				cells[i] = "-"
			}
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// JSON writes v on one line.
func JSON[T any](w io.Writer, v T) error {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return err
	}
	// JSON allows some control characters inside strings, where an escape means the same.
	var safe []byte
	for _, r := range encoded.String() {
		if r == '\n' || !hidden(r) {
			safe = utf8.AppendRune(safe, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	_, err := w.Write(safe)
	return err
}

// Time writes t in UTC to the second, and the zero time as nothing.
func Time(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

// Duration writes d without needless digits, like 14ms, 1.52s, 5m or 1h30m.
func Duration(d time.Duration) string {
	switch {
	case d < time.Second:
		return strconv.FormatInt(d.Milliseconds(), 10) + "ms"
	case d < time.Minute:
		return d.Round(10 * time.Millisecond).String()
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.Round(time.Second).String())
}

// Count writes a number of things, like "1 job" or "3 jobs".
func Count[N int | int64](n N, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

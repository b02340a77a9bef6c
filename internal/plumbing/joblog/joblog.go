// Package joblog has the lines of a job's log, and the way to the log from an attempt's context.
package joblog

import (
	"context"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/plumbing/secret"
)

// LongestLine is in characters, and LargestMessage in bytes. The database holds its own callers to them too.
const (
	LongestLine    = 8192
	LargestMessage = 64 << 10
)

// The levels of a line.
const (
	Debug = "debug"
	Info  = "info"
	Warn  = "warn"
	Error = "error"
)

// Level returns the level that a logging library means by name.
func Level(name string) (level string, known bool) {
	switch strings.ToLower(name) {
	case "trace", Debug:
		return Debug, true
	case "", Info, "notice":
		return Info, true
	case Warn, "warning":
		return Warn, true
	case Error, "critical", "fatal", "alert", "emergency":
		return Error, true
	}
	return Info, false
}

// A Line may have any text.
type Line struct {
	At      time.Time
	Level   string
	Message string
	// Dropped, if set, makes it stand for so many lines that its writer had no room for.
	Dropped int64
}

// Size is what the line counts for, as it does in the database.
func (l Line) Size() int { return max(len(l.Message), 128) }

// Fit returns the line as it is stored. It is blanked before it is cut, so that no part of a secret stays.
func (l Line) Fit(secrets secret.Set, token string) Line {
	text := secrets.Text(secret.Without(l.Message, token))
	text = strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", "\uFFFD"), "\uFFFD")
	if utf8.RuneCountInString(text) > LongestLine {
		text = fmt.Sprintf("%.*s...", LongestLine-len("..."), text)
	}
	l.Message = text
	return l
}

// A Log takes an attempt's lines, without waiting.
type Log interface{ Log(line Line) }

// Key is that under which an attempt's context has its [Log].
type Key struct{}

// From returns the log of the attempt that ctx belongs to, or nil.
func From(ctx context.Context) Log {
	log, _ := ctx.Value(Key{}).(Log)
	return log
}

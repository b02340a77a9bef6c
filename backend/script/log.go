package script

import (
	"bytes"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/plumbing/joblog"
	"github.com/sluice/sluice/internal/plumbing/secret"
)

const (
	// lineRoom is well over the longest line, so that a secret is seen whole before the line is cut.
	lineRoom = 8 * joblog.LongestLine
	// promptAfter is how long stderr may be silent in the middle of a line before that much is logged.
	// Stdout gets no such help, since programs buffer it and may pause in the middle of a secret.
	promptAfter = time.Second
)

// lines logs a stream a line at a time. With no log it does nothing.
type lines struct {
	log     joblog.Log
	level   string
	secrets secret.Set
	// patience is how long an unfinished line waits for its end. With zero it waits for flush.
	patience time.Duration

	mu    sync.Mutex
	begun []byte
	idle  *time.Timer
}

func (l *lines) Write(p []byte) (int, error) {
	if l.log == nil {
		return len(p), nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for part := range bytes.Lines(p) {
		l.begun = append(l.begun, part[:min(len(part), lineRoom-len(l.begun))]...)
		if part[len(part)-1] == '\n' {
			l.end()
		}
	}
	if l.idle != nil {
		l.idle.Stop()
	}
	if len(l.begun) > 0 && l.patience > 0 {
		l.idle = time.AfterFunc(l.patience, l.flush)
	}
	return len(p), nil
}

// flush logs an unfinished line.
func (l *lines) flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.end()
}

func (l *lines) end() {
	if len(l.begun) > 0 {
		l.log.Log(joblog.Line{At: time.Now(), Level: l.level, Message: l.secrets.Text(string(bytes.TrimRight(l.begun, "\r\n")))})
	}
	l.begun = l.begun[:0]
}

package sluicetest

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/sluice/sluice/internal/plumbing/joblog"
	"github.com/sluice/sluice/internal/plumbing/secret"
	"github.com/sluice/sluice/jobs"
)

// Logs returns the lines that the job's attempts have logged. None is dropped.
func (j *Job[Out]) Logs() []jobs.LogLine {
	defer j.memory.lock()()
	return slices.Clone(j.memory.lines)
}

// Messages returns what the job's attempts have emitted.
func (j *Job[Out]) Messages() []json.RawMessage {
	defer j.memory.lock()()
	return slices.Clone(j.memory.messages)
}

func (a *attempt) Log(line joblog.Line) {
	defer a.lock()()
	line = line.Fit(secret.Set{}, "")
	a.lines = append(a.lines, jobs.LogLine{ID: int64(len(a.lines) + 1), Attempt: a.number, At: line.At.UTC(), Level: line.Level, Message: line.Message})
}

func (a *attempt) Emit(_ context.Context, data json.RawMessage) error {
	return a.do(func() error {
		a.messages = append(a.messages, data)
		return nil
	})
}

package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/internal/plumbing/joblog"
	"github.com/sluice/sluice/internal/plumbing/locks"
	"github.com/sluice/sluice/internal/plumbing/secret"
	"github.com/sluice/sluice/jobs"
)

const mostDropped = 1_000_000_000_000

type logPage struct {
	Lines []jobs.LogLine `json:"lines" nullable:"false" doc:"Oldest first. To follow the log, give the last one's id as the cursor."`
	Next  string         `json:"next,omitempty" doc:"The cursor of the following page. Absent on the last."`
}

func (s *Server) listLogs(ctx context.Context, in *historyQuery) (logPage, error) {
	after, err := parseCursor(in.Cursor)
	if err != nil {
		return logPage{}, err
	}
	lines, more, err := s.read.jobs.Logs(ctx, in.ID, after, in.Limit)
	if !more {
		return logPage{Lines: lines}, err
	}
	return logPage{lines, strconv.FormatInt(lines[len(lines)-1].ID, 10)}, err
}

// logWrites serves the routes that write lines and messages, which share commits.
type logWrites struct {
	*Server
	logs *store.Logs
}

func newLogWrites(s *Server) logWrites {
	return logWrites{s, store.NewLogs(func(ctx context.Context, sql string, args ...any) ([]string, error) {
		return callAttempt[[]string](ctx, s, sql, args...)
	})}
}

type newLines struct {
	Lines []newLine `json:"lines" maxItems:"1000" doc:"They are stored in this order."`
	Key   string    `json:"key,omitempty" doc:"Of an attempt's batches with one key only the first is stored, so the request can be sent again."`
}

type newLine struct {
	Level   string `json:"level,omitempty" doc:"debug, info, warn or error. Default: info."`
	Message string `json:"message,omitempty" doc:"It is cut at 8,192 characters."`
	At      string `json:"at,omitempty" format:"date-time" doc:"When it was logged. Default: now."`
	Dropped int64  `json:"dropped,omitempty" doc:"In place of a message: how many lines the worker had no room for here."`
}

func (l newLine) read() (joblog.Line, error) {
	level, known := joblog.Level(l.Level)
	at, err := parseTime("at", l.At)
	if !known {
		err = fmt.Errorf("level is %.40q: use debug, info, warn or error", l.Level)
	} else if l.Dropped < 0 || l.Dropped > mostDropped {
		err = fmt.Errorf("dropped is %d: use a count of up to %d", l.Dropped, int64(mostDropped))
	}
	return joblog.Line{At: at, Level: level, Message: l.Message, Dropped: l.Dropped}, err
}

func (s logWrites) log(ctx context.Context, token string, in *struct{ Body newLines }) (struct{}, error) {
	if in.Body.Lines == nil {
		return struct{}{}, invalid(errors.New(`lines is missing: send {"lines": [{"message": "..."}]}`))
	}
	lines := make([]joblog.Line, len(in.Body.Lines))
	for i, sent := range in.Body.Lines {
		line, err := sent.read()
		if err != nil {
			return struct{}{}, invalid(fmt.Errorf("lines[%d].%w", i, err))
		}
		lines[i] = line.Fit(s.secrets, token)
	}
	return s.writeLog(ctx, token, func(ctx context.Context) error { return s.logs.Log(ctx, token, in.Body.Key, lines) })
}

type newMessage struct {
	Data json.RawMessage `json:"data" doc:"Any JSON of up to 64 KiB."`
	Key  string          `json:"key,omitempty" doc:"Of an attempt's messages with one key only the first is stored, so the request can be sent again."`
}

func (s logWrites) emit(ctx context.Context, token string, in *struct{ Body newMessage }) (struct{}, error) {
	data := in.Body.Data
	if len(data) == 0 {
		return struct{}{}, invalid(errors.New(`data is missing: send {"data": ...}`))
	}
	data = secret.Without(s.secrets.JSON(data), token)
	return s.writeLog(ctx, token, func(ctx context.Context) error { return s.logs.Emit(ctx, token, in.Body.Key, data) })
}

// writeLog limits how long write waits for a lock, and says why a token was refused.
func (s logWrites) writeLog(ctx context.Context, token string, write func(context.Context) error) (struct{}, error) {
	patient, cancel := context.WithTimeout(ctx, 2*locks.Patience)
	defer cancel()
	err := write(patient)
	if errors.Is(err, store.ErrGone) {
		err = cmp.Or[error](s.checkAttempt(ctx, token), errAttemptOver)
	}
	return struct{}{}, err
}

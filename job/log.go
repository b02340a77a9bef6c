package job

import (
	"context"
	"log/slog"
	"time"

	"github.com/sluice/sluice/internal/plumbing/joblog"
)

// Logger returns one that writes to the job's log, at every level, with attributes as key=value after the message. It never
// waits, and the log is kept however the attempt ends. Outside an attempt it returns [slog.Default].
func Logger(ctx context.Context) *slog.Logger {
	log := joblog.From(ctx)
	if log == nil {
		return slog.Default()
	}
	return slog.New(logHandler{log: log})
}

// Emit sends data, as JSON of up to 64 KiB, to whoever watches the job. It returns once the message is stored.
func Emit(ctx context.Context, data any) error {
	run, err := running(ctx)
	if err != nil {
		return err
	}
	encoded, err := encode("the message", data)
	if err != nil {
		return err
	} else if len(encoded) > joblog.LargestMessage {
		return invalid("the message is over the limit of %d bytes, with %d: store it elsewhere and emit a reference", joblog.LargestMessage, len(encoded))
	}
	return run.Journal.Emit(ctx, encoded)
}

type logHandler struct {
	log joblog.Log
	// with gives a handler the attributes and groups of this one, if it has any.
	with func(slog.Handler) slog.Handler
}

func (logHandler) Enabled(context.Context, slog.Level) bool { return true }

func (h logHandler) Handle(ctx context.Context, r slog.Record) error {
	line := joblog.Line{At: r.Time, Level: levelOf(r.Level), Message: r.Message}
	if h.with != nil || r.NumAttrs() > 0 {
		// Without a time, a level and a message, slog's text is a known start and the attributes.
		r.Time, r.Level, r.Message = time.Time{}, slog.LevelInfo, ""
		if err := h.apply(slog.NewTextHandler(attributesOf{&line.Message}, nil)).Handle(ctx, r); err != nil {
			return err
		}
	}
	h.log.Log(line)
	return nil
}

// attributesOf adds to a message the attributes of the record that is written to it.
type attributesOf struct{ message *string }

func (a attributesOf) Write(record []byte) (int, error) {
	*a.message += string(record[len(`level=INFO msg=""`) : len(record)-len("\n")])
	return len(record), nil
}

func (h logHandler) apply(to slog.Handler) slog.Handler {
	if h.with == nil {
		return to
	}
	return h.with(to)
}

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return logHandler{h.log, func(to slog.Handler) slog.Handler { return h.apply(to).WithAttrs(attrs) }}
}

func (h logHandler) WithGroup(name string) slog.Handler {
	return logHandler{h.log, func(to slog.Handler) slog.Handler { return h.apply(to).WithGroup(name) }}
}

func levelOf(level slog.Level) string {
	switch {
	case level < slog.LevelInfo:
		return joblog.Debug
	case level < slog.LevelWarn:
		return joblog.Info
	case level < slog.LevelError:
		return joblog.Warn
	}
	return joblog.Error
}

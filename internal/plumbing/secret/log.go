package secret

import (
	"context"
	"log/slog"
)

// Logger returns one that blanks the attributes "error" and "reason", which are where a worker's words are logged.
func (s Set) Logger(logger *slog.Logger) *slog.Logger {
	if len(s.values) == 0 {
		return logger
	}
	return slog.New(handler{logger.Handler(), s})
}

type handler struct {
	slog.Handler
	secrets Set
}

func (h handler) Handle(ctx context.Context, record slog.Record) error {
	blanked := slog.NewRecord(record.Time, record.Level, record.Message, record.PC)
	for attr := range record.Attrs {
		if attr.Key == "error" || attr.Key == "reason" {
			attr.Value = slog.StringValue(h.secrets.Text(attr.Value.String()))
		}
		blanked.AddAttrs(attr)
	}
	return h.Handler.Handle(ctx, blanked)
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.Handler.WithAttrs(attrs), h.secrets}
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{h.Handler.WithGroup(name), h.secrets}
}

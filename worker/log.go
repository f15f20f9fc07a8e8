package worker

import (
	"io"
	"log/slog"
)

// Logger writes to out in the configured format.
func (c Config) Logger(out io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{}
	if c.Debug {
		options.Level = slog.LevelDebug
	}
	if c.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(out, options))
	}
	return slog.New(slog.NewTextHandler(out, options))
}

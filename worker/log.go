package worker

import (
	"io"
	"log/slog"
)

// Logger returns a logger that writes to out, in the configured format and at the configured level.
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

package engine

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/temporal"

	"github.com/dispatch/dispatch/internal/core/run"
)

// sdkLog passes on what the SDK logs, with the id of the run that it is about. What is routine becomes a debug line.
type sdkLog struct{ log *slog.Logger }

func (l sdkLog) Debug(message string, pairs ...any) { l.write(slog.LevelDebug, message, pairs) }
func (l sdkLog) Info(message string, pairs ...any)  { l.write(slog.LevelInfo, message, pairs) }
func (l sdkLog) Warn(message string, pairs ...any)  { l.write(slog.LevelWarn, message, pairs) }
func (l sdkLog) Error(message string, pairs ...any) { l.write(slog.LevelError, message, pairs) }

func (l sdkLog) write(level slog.Level, message string, pairs []any) {
	if message == "Started Worker" || message == "Stopped Worker" {
		level = slog.LevelDebug
	}
	var about []any
	for _, value := range pairs {
		switch value := value.(type) {
		case error:
			if expected(value) {
				level = slog.LevelDebug
			}
		case string:
			if id, ok := strings.CutPrefix(value, run.WorkflowID("")); ok && len(id) == len(run.DerivedID()) {
				about = []any{"run", id}
			}
		}
	}
	l.log.Log(context.Background(), level, message, slices.Concat(about, pairs)...)
}

// expected reports whether err is a cancellation, or a final failure, which the run's own log has.
func expected(err error) bool {
	failure, failed := errors.AsType[*temporal.ApplicationError](err)
	_, cancelled := errors.AsType[*serviceerror.Canceled](err)
	return cancelled || errors.Is(err, context.Canceled) || temporal.IsCanceledError(err) || (failed && failure.NonRetryable())
}

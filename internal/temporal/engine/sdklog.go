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

// sdkLog adapts the Temporal SDK's logger to slog. It adds the id of the run that a line is about, and lowers routine lines to the debug level.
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
			if id, ok := runIDOf(value); ok {
				about = []any{"run", id}
			}
		}
	}
	l.log.Log(context.Background(), level, message, slices.Concat(about, pairs)...)
}

// runIDOf returns the id of a run, if text is the id of that run's workflow.
func runIDOf(text string) (id string, ok bool) {
	id, ok = strings.CutPrefix(text, run.WorkflowID(""))
	return id, ok && len(id) == len(run.DerivedID())
}

// expected reports whether an error needs no line in the server's log. Cancellations are routine,
// and a failure that is not retried is reported in the log of its run.
func expected(err error) bool {
	if is[*serviceerror.Canceled](err) || errors.Is(err, context.Canceled) || temporal.IsCanceledError(err) {
		return true
	}
	failure, ok := errors.AsType[*temporal.ApplicationError](err)
	return ok && failure.NonRetryable()
}

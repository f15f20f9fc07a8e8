package worker

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/host/tracing"
)

// traces is the server's tracing. Its zero value stands for a server that was not asked for traces.
type traces struct {
	// service is nil while no traces are sent.
	service *tracing.Service
	// describe is the check of `dispatch doctor`. It is nil if no traces were asked for.
	describe func() (string, error)
}

// openTraces has new runs traced, if the standard variables ask for that. Other programs share those variables,
// so a value that Dispatch cannot use is reported, and does not keep the server from starting.
func openTraces(ctx context.Context, s *services) traces {
	settings, err := tracing.ReadSettings(os.Getenv)
	if err != nil {
		return refusedTraces(err)
	}
	if !settings.On {
		return traces{}
	}

	service, err := tracing.Open(ctx, settings, tracing.Config{DB: s.db, Host: s.host.Name, Fingerprints: s.trees.Fingerprints})
	if err != nil {
		return refusedTraces(err)
	}
	s.runs.Traces = service
	return traces{service: service, describe: service.Describe}
}

func refusedTraces(cause error) traces {
	slog.Error("no traces are sent", "error", cause)
	return traces{describe: func() (string, error) {
		return "", fmt.Errorf("none are sent, since %w; then restart the server", cause)
	}}
}

// propagators returns what a Temporal client needs for runs to join their pipelines' traces.
func (t traces) propagators() []workflow.ContextPropagator {
	if t.service == nil {
		return nil
	}
	return []workflow.ContextPropagator{tracing.Propagator{}}
}

// run sends spans until ctx ends. It returns at once if there are none to send.
func (t traces) run(ctx context.Context) {
	if t.service != nil {
		t.service.Run(ctx)
	}
}

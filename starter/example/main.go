// Command example runs a pipeline of agents: one plans, several implement side by side, and each one's work is reviewed.
//
//	eval "$(dispatch env)"
//	go run ./starter/example ~/src/app "add a JSON export"
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
)

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "example:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) != 2 || os.Getenv("TEMPORAL_ADDRESS") == "" {
		return errors.New(`usage: eval "$(dispatch env)"; example REPO FEATURE`)
	}
	repo, err := filepath.Abs(args[0])
	if err != nil {
		return err
	}
	temporal, err := connect(ctx)
	if err != nil {
		return fmt.Errorf("connect to Temporal: %w", err)
	}
	defer temporal.Close()

	// The pipeline is your workflow, on your own task queue. Dispatch's workers run only its children.
	const queue = "example"
	pipelineWorker := worker.New(temporal, queue, worker.Options{})
	pipelineWorker.RegisterWorkflow(Feature)
	if err := pipelineWorker.Start(); err != nil {
		return fmt.Errorf("start the worker: %w", err)
	}
	defer pipelineWorker.Stop()

	pipeline, err := temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: queue}, Feature, repo, args[1])
	if err != nil {
		return fmt.Errorf("start the pipeline: %w", err)
	}
	var report Report
	if err := pipeline.Get(ctx, &report); err != nil {
		return err
	}
	out := json.NewEncoder(os.Stdout)
	out.SetIndent("", "  ")
	return out.Encode(report)
}

// connect dials the Temporal that the variables from `dispatch env` name.
func connect(ctx context.Context) (client.Client, error) {
	errorsOnly := slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})
	return client.DialContext(ctx, client.Options{
		HostPort:          os.Getenv("TEMPORAL_ADDRESS"),
		Namespace:         os.Getenv("TEMPORAL_NAMESPACE"),
		Credentials:       client.NewAPIKeyStaticCredentials(os.Getenv("TEMPORAL_API_KEY")),
		ConnectionOptions: client.ConnectionOptions{TLSDisabled: os.Getenv("TEMPORAL_TLS") != "true"},
		Logger:            log.NewStructuredLogger(slog.New(errorsOnly)),
	})
}

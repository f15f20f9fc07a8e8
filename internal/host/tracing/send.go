package tracing

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/background"
	"github.com/dispatch/dispatch/internal/platform/retry"
	"github.com/dispatch/dispatch/internal/store"
)

const (
	// lease is how long other hosts leave a run's spans to the host that has claimed them. sendTimeout must be well within it.
	lease       = time.Minute
	sendTimeout = 30 * time.Second
	// stopGrace is how long a server that stops goes on sending. The next server sends what is left.
	stopGrace = 2 * time.Second
	// maxFailuresInARow ends a round, since the collector is then likely down. Fewer may be due to those runs' own spans.
	maxFailuresInARow = 3
	// keepTrying is how long after a run's end its spans are still tried again.
	keepTrying = 7 * 24 * time.Hour
)

// Run sends spans until ctx ends, and then for a moment longer.
func (s *Service) Run(ctx context.Context) {
	// A request that is cut short may have been taken all the same, and would then be sent twice. So a stop lets it finish.
	sending, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, cancel) })

	background.Loop{
		Name:     "sending traces",
		Interval: s.settings.interval,
		Step:     func(context.Context) error { return s.sendAll(sending) },
	}.Run(ctx)

	if err := s.sendAll(sending); err != nil {
		slog.Warn("some spans wait for the next start", "error", err)
	}
	// This only closes the connection, and the process is about to end.
	_ = s.exporter.Shutdown(sending)
}

// sendAll is one round: it sends the spans that are ready, run by run. It keeps its error for Describe.
func (s *Service) sendAll(ctx context.Context) (err error) {
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.lastErr = err
	}()

	exports, err := s.config.DB.TraceExports(ctx)
	if err != nil {
		return err
	}

	failuresInARow := 0
	for _, export := range exports {
		sendErr := s.sendRun(ctx, export)
		if sendErr == nil {
			failuresInARow = 0
			continue
		}
		err = fmt.Errorf("send the spans of run %s: %w", run.ShortID(export.RunID), sendErr)
		failuresInARow++
		if failuresInARow == maxFailuresInARow {
			break
		}
	}
	return err
}

// sendRun sends all the spans that one run has ready, a batch at a time.
func (s *Service) sendRun(ctx context.Context, export store.TraceExport) error {
	r, err := s.config.DB.Run(ctx, export.RunID)
	if err != nil {
		return err
	}
	// A run's own host sends its spans. Any other does so only for a host that is gone, or that sends no traces.
	elsewhere := r.Host != "" && r.Host != s.config.Host
	if elsewhere && (!r.Closed() || time.Since(r.EndedAt) < lease) {
		return nil
	}

	for {
		b, err := s.readBatch(ctx, r, export.Cursor)
		if err != nil {
			return err
		}
		if len(b.spans) == 0 && b.cursor.Seq == export.Cursor.Seq {
			return nil
		}

		claimed, err := s.claim(ctx, export)
		if err != nil {
			return err
		}
		if !claimed {
			return nil
		}
		if err := s.send(ctx, b); err != nil {
			return s.giveUpIfOld(ctx, r, err)
		}

		export.Batches++
		export.Cursor = b.cursor
		if err := s.recordSent(ctx, export, b); err != nil {
			return err
		}
		if b.last || !b.full() {
			return nil
		}
	}
}

func (s *Service) claim(ctx context.Context, export store.TraceExport) (claimed bool, err error) {
	err = s.config.DB.Write(ctx, func(tx *store.Tx) (err error) {
		claimed, err = tx.ClaimTraceExport(ctx, export, s.config.Host, lease)
		return err
	})
	return claimed, err
}

// send hands a batch to the collector.
func (s *Service) send(ctx context.Context, b *batch) error {
	spans, err := s.writer.write(b.run, b.spans)
	if err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	err = s.exporter.ExportSpans(ctx, spans)
	if isPartialSuccess(err) {
		slog.Warn("the collector took only part of a run's spans", "run", b.run.ID, "error", err)
		return nil
	}
	return err
}

// recordSent stores that a batch has been sent. It waits out an outage of the database, so that the batch is not sent again.
func (s *Service) recordSent(ctx context.Context, export store.TraceExport, b *batch) error {
	return retry.Policy{Delay: store.RetryInterval, MaxElapsed: lease}.Do(ctx, func() error {
		return s.config.DB.Write(ctx, func(tx *store.Tx) error {
			if b.last {
				return tx.DeleteTraceExport(ctx, export.RunID)
			}
			return tx.AdvanceTraceExport(ctx, export, b.callIDs)
		})
	})
}

// giveUpIfOld drops the unsent spans of a run that ended long ago. It returns the cause of the failure in any case.
func (s *Service) giveUpIfOld(ctx context.Context, r run.Run, cause error) error {
	if !r.Closed() || time.Since(r.EndedAt) < keepTrying {
		return cause
	}
	if err := s.config.DB.Write(ctx, func(tx *store.Tx) error { return tx.DeleteTraceExport(ctx, r.ID) }); err != nil {
		return err
	}
	slog.Warn("a run's spans are dropped, since they could not be sent within a week of its end", "run", r.ID, "error", cause)
	return cause
}

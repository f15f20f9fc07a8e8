package store

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/dispatch/dispatch/internal/core/run"
)

// The tables checkpoints and recordings have the same columns. Their rows are never changed, and their content is compressed.
var historyTables = []string{"checkpoints", "recordings"}

// maxContentBytes bounds the content of one such row.
const maxContentBytes = 512 << 20

// Neither constructor can fail with these options.
var (
	compressor, _   = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<20), zstd.WithEncoderConcurrency(2), zstd.WithZeroFrames(true))
	decompressor, _ = zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxContentBytes))
)

// Owner names the run that a checkpoint or a recorded entry belongs to, and its space.
type Owner struct{ RunID, SpaceID string }

// addHistory stores a row. If the run has one with that number, as after a commit whose answer was lost, that one stays.
func addHistory[T any](ctx context.Context, tx *Tx, table string, owner Owner, seq int, doc T, content []byte) error {
	compressed := compressor.EncodeAll(content, nil)
	return tx.execute(ctx, "add to the run's "+table,
		`INSERT INTO `+table+` (run_id, seq, space_id, created_at, size, doc, content) VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING`,
		owner.RunID, seq, owner.SpaceID, time.Now().UnixNano(), len(compressed), jsonOf(&doc), compressed)
}

// AddCheckpoint stores a run's next checkpoint.
func (tx *Tx) AddCheckpoint(ctx context.Context, owner Owner, checkpoint run.Checkpoint, content run.CheckpointContent) error {
	encoded, err := json.Marshal(content)
	if err != nil {
		return fmt.Errorf("encode the checkpoint: %w", err)
	}
	return addHistory(ctx, tx, "checkpoints", owner, checkpoint.Seq, checkpoint, encoded)
}

// Checkpoints lists a run's checkpoints in order.
func (r Reader) Checkpoints(ctx context.Context, runID string) ([]run.Checkpoint, error) {
	return queryDocs[run.Checkpoint](ctx, r, "list the checkpoints", `SELECT doc FROM checkpoints WHERE run_id = $1 ORDER BY seq`, runID)
}

// CheckpointChain reads the content of a run's checkpoints up to one of them, in order. Together they make that one whole.
func (r Reader) CheckpointChain(ctx context.Context, runID string, throughSeq int) ([]run.CheckpointContent, error) {
	scan := func(rows *sql.Rows, content *run.CheckpointContent) error {
		var compressed []byte
		if err := rows.Scan(&compressed); err != nil {
			return err
		}
		encoded, err := decompressor.DecodeAll(compressed, nil)
		if err != nil {
			return err
		}
		return json.Unmarshal(encoded, content)
	}
	chain, err := queryRows(ctx, r, "read the checkpoints", scan, `SELECT content FROM checkpoints WHERE run_id = $1 AND seq <= $2 ORDER BY seq`, runID, throughSeq)
	// Those that only mark a gap have no manifest.
	return slices.DeleteFunc(chain, func(content run.CheckpointContent) bool { return !bytes.HasPrefix(content.Manifest, []byte("{")) }), err
}

// LastCheckpointed returns the id of the run that made a space's newest checkpoint.
func (r Reader) LastCheckpointed(ctx context.Context, spaceID string) (runID string, found bool, err error) {
	runID, err = queryValue[string](ctx, r, "find the space's last checkpoint", `SELECT run_id FROM checkpoints WHERE space_id = $1 ORDER BY created_at DESC LIMIT 1`, spaceID)
	if errors.Is(err, sql.ErrNoRows) {
		return "", false, nil
	}
	return runID, err == nil, err
}

// AddRecorded stores an entry of a run's recording.
func (tx *Tx) AddRecorded(ctx context.Context, owner Owner, entry run.Recorded, content []byte) error {
	return addHistory(ctx, tx, "recordings", owner, entry.Seq, entry, content)
}

// Recording lists the entries of a run's recording in order, without their content.
func (r Reader) Recording(ctx context.Context, runID string) ([]run.Recorded, error) {
	return queryDocs[run.Recorded](ctx, r, "list the recording", `SELECT doc FROM recordings WHERE run_id = $1 ORDER BY seq`, runID)
}

// RecordedContent reads one entry of a run's recording.
func (r Reader) RecordedContent(ctx context.Context, runID string, seq int) ([]byte, error) {
	compressed, err := queryValue[[]byte](ctx, r, "read the recording", `SELECT content FROM recordings WHERE run_id = $1 AND seq = $2`, runID, seq)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, fmt.Errorf("the recording: %w", ErrNotFound)
	}
	if err != nil {
		return nil, err
	}
	return decompressor.DecodeAll(compressed, nil)
}

// HistoryBytes returns about how much the checkpoints and the recordings take.
func (r Reader) HistoryBytes(ctx context.Context) (int64, error) {
	return queryValue[int64](ctx, r, "measure the checkpoints", `SELECT CAST(
		(SELECT COALESCE(SUM(size + LENGTH(doc)), 0) FROM checkpoints) + (SELECT COALESCE(SUM(size + LENGTH(doc)), 0) FROM recordings) AS BIGINT)`)
}

// DeleteHistoryOf deletes the checkpoints and the recordings of a space's runs.
func (tx *Tx) DeleteHistoryOf(ctx context.Context, spaceID string) error {
	for _, table := range historyTables {
		if err := tx.execute(ctx, "delete the "+table, `DELETE FROM `+table+` WHERE space_id = $1`, spaceID); err != nil {
			return err
		}
	}
	return nil
}

// ExpireHistory deletes the checkpoints and the recording of each closed run that has added to neither since a time.
func (s *Store) ExpireHistory(ctx context.Context, before time.Time) error {
	scan := func(rows *sql.Rows, id *string) error { return rows.Scan(id) }
	runIDs, err := queryRows(ctx, s.Reader, "list the old checkpoints", scan, `SELECT run_id
		FROM (SELECT run_id, created_at FROM checkpoints UNION ALL SELECT run_id, created_at FROM recordings) AS history
		WHERE run_id NOT IN (SELECT id FROM runs WHERE open) GROUP BY run_id HAVING MAX(created_at) < $1`, before.UnixNano())
	if err != nil {
		return err
	}
	for _, runID := range runIDs {
		err := s.Write(ctx, func(tx *Tx) error {
			return errors.Join(
				tx.execute(ctx, "delete old checkpoints", `DELETE FROM checkpoints WHERE run_id = $1`, runID),
				tx.execute(ctx, "delete an old recording", `DELETE FROM recordings WHERE run_id = $1`, runID),
			)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// AddFork records that a run is a fork or a replay of another.
func (tx *Tx) AddFork(ctx context.Context, originID, runID string) error {
	return tx.execute(ctx, "record the fork", `INSERT INTO forks (origin_id, run_id) VALUES ($1, $2) ON CONFLICT DO NOTHING`, originID, runID)
}

// Forks lists the forks and the replays of a run, the oldest first.
func (r Reader) Forks(ctx context.Context, originID string) ([]run.Run, error) {
	return queryDocs[run.Run](ctx, r, "list the forks",
		`SELECT runs.doc FROM forks JOIN runs ON runs.id = forks.run_id WHERE origin_id = $1 ORDER BY runs.created_at`, originID)
}

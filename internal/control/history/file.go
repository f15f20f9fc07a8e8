package history

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"path"
	"regexp"
	"slices"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/core/acpagent"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

const (
	fileKind   = "dispatch-recording"
	fileFormat = 1
	// MaxFileBytes bounds a recording's file, and maxContentBytes what that holds once it is unpacked.
	MaxFileBytes    = 128 * run.MiB
	maxContentBytes = 512 * run.MiB
)

// File is a run in a form that another installation can replay. On disk it is JSON, compressed with gzip.
type File struct {
	Kind   string `json:"kind"`
	Format int    `json:"format"`
	// Root is the folder in which the agent worked, and Start its files before the first step, without the commits that they are based on.
	Root  string                `json:"root"`
	Start run.CheckpointContent `json:"start"`
	// Runs has the run, and then its subagents.
	Runs []RecordedRun `json:"runs"`
}

// RecordedRun is one agent's part of a File.
type RecordedRun struct {
	Take    run.Take `json:"take"`
	Entries []Entry  `json:"entries"`
}

// Entry is an entry of a recording, with its content.
type Entry struct {
	run.Recorded
	Content []byte `json:"content"`
}

// Export writes a run's File. Its secrets were masked before anything was recorded.
func Export(ctx context.Context, db store.Reader, r run.Run, w io.Writer) error {
	if err := CheckReplayable(ctx, db, r); err != nil {
		return err
	}
	if slices.ContainsFunc(r.Repos, func(work run.Work) bool { return work.Base == "" }) {
		return run.Invalidf("run %s started in a repo with no commit, which another installation cannot find again: replay it here", run.ShortID(r.ID))
	}
	start, err := CheckpointAt(ctx, db, run.ForkPoint{Run: r.ID})
	if err != nil {
		return err
	}
	chain, err := db.CheckpointChain(ctx, r.ID, 0)
	if err != nil || len(chain) == 0 {
		return cmp.Or(err, run.Invalidf("the start of run %s has no checkpoint", run.ShortID(r.ID)))
	}
	file := File{Kind: fileKind, Format: fileFormat, Root: start.Root, Start: chain[0]}
	if err := file.add(ctx, db, r.ID); err != nil {
		return err
	}
	compressed := gzip.NewWriter(w)
	return errors.Join(json.NewEncoder(compressed).Encode(file), compressed.Close())
}

func (f *File) add(ctx context.Context, db store.Reader, runID string) error {
	take, err := Take(ctx, db, runID)
	if err != nil {
		return err
	}
	recording, err := db.Recording(ctx, runID)
	if err != nil {
		return err
	}
	recorded := RecordedRun{Take: take}
	for _, entry := range recording {
		content, err := db.RecordedContent(ctx, runID, entry.Seq)
		if err != nil {
			return err
		}
		recorded.Entries = append(recorded.Entries, Entry{Recorded: entry, Content: content})
	}
	f.Runs = append(f.Runs, recorded)
	for _, subagent := range take.Subagents {
		if err := f.add(ctx, db, subagent.ID); err != nil {
			return err
		}
	}
	return nil
}

// spaceRoot matches the end of a space's folder. A sandbox gets mounts there, so it must not be just any path.
var spaceRoot = regexp.MustCompile(`^/[^\x00]*/spaces/[0-9a-f-]{36}$`)

// ReadFile reads and checks a File. It may come from anybody.
func ReadFile(data []byte) (File, error) {
	var file File
	unpacked, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(unpacked, int64(maxContentBytes))).Decode(&file)
	}
	switch {
	case err != nil || file.Kind != fileKind:
		return File{}, run.Invalidf("this is not a whole recording, or it unpacks to over %s: make one with `dispatch record`", maxContentBytes)
	case file.Format > fileFormat:
		return File{}, run.Invalidf("the recording has format %d, and this server reads up to %d: upgrade it", file.Format, fileFormat)
	case len(file.Runs) == 0 || !spaceRoot.MatchString(file.Root) || path.Clean(file.Root) != file.Root:
		return File{}, run.Invalidf("the recording is damaged: make it again with `dispatch record`")
	}
	// A command would choose which of this machine's files its sandbox shows.
	if command := file.Runs[0].Take.Command; len(command) > 1 || (len(command) == 1 && !slices.Contains(acpagent.Presets(), command[0])) {
		return File{}, run.Invalidf("the recording is of an agent of its own, %q, which is not started for a file: replay it where it was made", run.Headline(command[0], 80))
	}
	return file, nil
}

// Import stores a File under new ids, and returns that of its first run. The rows expire as a run's do.
func Import(ctx context.Context, tx *store.Tx, file File) (takeID string, err error) {
	salt := uuid.NewString()
	newID := func(old string) string { return run.DerivedID(salt, old) }
	takeID = newID(file.Runs[0].Take.ID)
	if err := tx.AddCheckpoint(ctx, store.Owner{RunID: takeID}, run.Checkpoint{Root: file.Root}, file.Start); err != nil {
		return "", err
	}
	for _, recorded := range file.Runs {
		take := recorded.Take
		take.ID = newID(take.ID)
		for i := range take.Subagents {
			take.Subagents[i].ID = newID(take.Subagents[i].ID)
		}
		encoded, err := json.Marshal(take)
		if err != nil {
			return "", err
		}
		header := Entry{Recorded: run.Recorded{Seq: takeSeq, Kind: run.RecordedTake}, Content: encoded}
		for _, entry := range append([]Entry{header}, recorded.Entries...) {
			if err := tx.AddRecorded(ctx, store.Owner{RunID: take.ID}, entry.Recorded, entry.Content); err != nil {
				return "", err
			}
		}
	}
	return takeID, nil
}

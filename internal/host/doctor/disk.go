package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/dispatch/dispatch/internal/platform/disk"
)

// Size is how many bytes something takes on disk.
type Size struct {
	Name  string
	Bytes int64
}

// DiskUsage says what takes up room in the data folder.
type DiskUsage struct {
	Parts []Size
	// Spaces breaks the part "spaces" down by space, the largest first.
	Spaces []Size
}

// DiskUsage measures the data folder.
func (d *Doctor) DiskUsage(ctx context.Context) (DiskUsage, error) {
	trees, err := d.Trees.Usage(ctx)
	if err != nil {
		return DiskUsage{}, fmt.Errorf("measure the worktrees: %w", err)
	}
	var usage DiskUsage
	var allSpaces int64
	for id, bytes := range trees.Spaces {
		usage.Spaces = append(usage.Spaces, Size{Name: d.spaceName(ctx, id), Bytes: bytes})
		allSpaces += bytes
	}
	slices.SortFunc(usage.Spaces, func(a, b Size) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Name, b.Name)) })

	history, err := d.DB.HistoryBytes(ctx)
	if err != nil {
		return DiskUsage{}, err
	}
	// The checkpoints are in the database, whose file is on this disk only if it is SQLite's.
	var historyInFile int64
	if !d.DB.Shared() {
		historyInFile = history
	}

	// A part has either a size that is already known, or paths in the data folder to measure.
	parts := []struct {
		name  string
		bytes int64
		paths []string
	}{
		{name: "spaces", bytes: allSpaces},
		{name: "ready trees", bytes: trees.Pool},
		{name: "mirrors", bytes: trees.Mirrors},
		{name: "saved work", bytes: trees.Saved},
		{name: "package caches", paths: []string{"downloads", "caches"}},
		{name: "journals", paths: []string{"runs"}},
		{name: "checkpoints", bytes: history},
		{name: "database", bytes: -historyInFile, paths: []string{"dispatch.db", "dispatch.db-wal"}},
		{name: "Temporal", paths: []string{"temporal"}},
		{name: "being deleted", bytes: trees.Trash},
		{name: "reserve", paths: []string{disk.ReserveFile}},
	}
	for _, part := range parts {
		for _, path := range part.paths {
			bytes, err := disk.Size(ctx, d.Host.Dir.Path(path))
			if err != nil {
				return DiskUsage{}, fmt.Errorf("measure %s: %w", path, err)
			}
			part.bytes += bytes
		}
		usage.Parts = append(usage.Parts, Size{Name: part.name, Bytes: max(0, part.bytes)})
	}
	return usage, nil
}

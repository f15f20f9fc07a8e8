package runner

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/dispatch/dispatch/internal/core/prompt"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/worktree"
)

// maxGuideBytes is how much of a repo's guide for agents goes into the prompt.
const maxGuideBytes = 64 << 10

// describeRepo describes a worktree for the prompt, with the first of AGENTS.md and CLAUDE.md that has any text.
// An agent can write to the tree, so this follows no symbolic link out of the space, and does not wait on a named pipe.
func describeRepo(tree worktree.Tree) prompt.Repo {
	repo := prompt.Repo{Path: tree.Path}
	root, err := os.OpenRoot(filepath.Dir(tree.Path))
	if err != nil {
		return repo
	}
	defer root.Close()
	for _, name := range []string{"AGENTS.md", "CLAUDE.md"} {
		guide, err := readGuide(root, filepath.Join(filepath.Base(tree.Path), name))
		if err != nil {
			continue
		}
		repo.GuideName = name
		repo.Guide = guide
		if guide != "" {
			break
		}
	}
	return repo
}

// readGuide reads a regular file as clean text. If the file is too long, the text ends with a note that says so.
func readGuide(root *os.Root, path string) (string, error) {
	var data strings.Builder
	if _, err := disk.CopyPlain(&data, root.OpenFile, path, maxGuideBytes); err != nil {
		return "", err
	}
	text := strings.TrimPrefix(data.String(), "\uFEFF")
	text = strings.ReplaceAll(text, "\r\n", "\n")
	text = strings.TrimSpace(run.Readable(text))
	if data.Len() == maxGuideBytes {
		text += "\n[… cut: read the file for the rest …]"
	}
	return text, nil
}

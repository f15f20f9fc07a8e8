package runner

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/dispatch/dispatch/internal/adapter"
	"github.com/dispatch/dispatch/internal/credential"
	"github.com/dispatch/dispatch/internal/home"
	"github.com/dispatch/dispatch/internal/policy"
	"github.com/dispatch/dispatch/internal/prompt"
	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

// brief is what an agent was started with. It is written once, before the start, and a later
// server reads it back, so the journal is always replayed against the very same launch.
type brief struct {
	Launch        adapter.Launch  `json:"launch"`
	Opening       adapter.Message `json:"opening"`
	SteersMidTurn bool            `json:"steersMidTurn"`
	Policy        sandbox.Policy  `json:"policy"`
}

func (b brief) guard() policy.Context {
	l := b.Launch
	return policy.Context{ReadOnly: l.ReadOnly, Dir: l.Dir, Roots: l.Roots, Home: l.Home, Scratch: []string{l.Home, b.Policy.Temp}}
}

func (h *Runner) briefing(ctx context.Context, r run.Run, key credential.Credential, started bool) (b brief, err error) {
	f := h.folder(r.ID)
	data, err := os.ReadFile(f.brief())
	if err == nil {
		err = json.Unmarshal(data, &b)
	}
	if err == nil {
		return b, nil
	}
	if started {
		return b, run.Failf(run.ProcessLost, "The record of the agent's launch cannot be read: %v", err)
	}
	if h.NoBox != nil {
		return b, launchFailure(ctx, h.NoBox)
	}
	space, ok := h.Trees.Lookup(r.SpaceID)
	if !ok {
		return b, launchFailure(ctx, errors.New("its worktree is gone"))
	}
	if b, err = h.compose(ctx, r, space); err != nil {
		return b, err
	}
	b.Launch.Subscription = key.Subscription
	if err := h.write(f, r, &b); err != nil {
		return b, launchFailure(ctx, err)
	}
	return b, nil
}

func (h *Runner) write(f folder, r run.Run, b *brief) error {
	address, err := h.Box.GatewayAddress()
	if err != nil {
		return err
	}
	b.Launch.Gateway, b.Launch.Token, b.Launch.ConfigDir = "http://"+address, "dispatch-run-"+rand.Text(), f.config()
	process, err := h.Adapters[r.Adapter].Process(b.Launch)
	if err != nil {
		return err
	}
	b.SteersMidTurn = process.SteersMidTurn
	for _, dir := range []string{f.shim(), f.config(), f.gateway()} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	data, err := json.Marshal(b)
	if err != nil {
		return err
	}
	return home.Replace(f.brief(), data)
}

// compose settles all of the brief that comes from the database and the worktrees, and records the prompt.
func (h *Runner) compose(ctx context.Context, r run.Run, space worktree.Space) (b brief, err error) {
	readOnly := r.Mode.Profile().ReadOnly
	in := prompt.Input{Run: r, Dir: space.Dir, Shell: !readOnly || h.Box.Enabled(), Offline: h.Box.Enabled()}
	b.Policy = confine(space, r.AgentID, readOnly)
	b.Launch = adapter.Launch{
		RunID: r.ID, Dir: space.Dir, Home: h.Box.HomeInside(b.Policy), Model: r.Model, Command: r.Command,
		ServerTools: r.ServerTools(), ReadOnly: readOnly, NoShell: !in.Shell,
	}
	for _, tree := range space.Trees {
		b.Launch.Roots, in.Repos = append(b.Launch.Roots, tree.Path), append(in.Repos, describe(tree))
	}
	if len(space.Trees) == 0 {
		b.Launch.Roots = []string{space.Dir}
	}
	err = h.DB.Write(ctx, func(tx *store.Tx) error {
		agent, err := tx.Agent(ctx, r.WorkspaceID, r.AgentID)
		if err != nil {
			return err
		}
		session, err := tx.Session(ctx, r.SpaceID, r.AgentID)
		if err != nil {
			return err
		}
		if session.Key != r.SessionKey() || session.ID == "" {
			session = run.Session{}
		}
		if in.History, err = tx.Conversation(ctx, r.SpaceID, session.Turn, r.Turn, prompt.WindowMessages); err != nil {
			return err
		}
		task, err := tx.Message(ctx, r.MessageID)
		if err != nil {
			return err
		}
		if task.Queued {
			in.Task = &task
		}
		// The id is the attempt's own: a resumed agent skips a message whose id it knows, and would then do nothing.
		b.Opening.ID = r.ID
		p := prompt.Build(in)
		b.Launch.System, b.Opening.Text, b.Launch.Resume, b.Launch.ContextTokens = p.System, p.Opening, session.ID, agent.ContextTokens
		return tx.PutPrompt(ctx, r.ID, p)
	})
	return b, err
}

// describe reads a repo's guide for agents. The tree is the agent's to write, so a link out of it is not followed, nor a pipe waited on.
func describe(tree worktree.Tree) prompt.Repo {
	const maxGuideBytes = 64 << 10
	repo := prompt.Repo{Path: tree.Path}
	root, err := os.OpenRoot(filepath.Dir(tree.Path))
	if err != nil {
		return repo
	}
	defer root.Close()
	for _, name := range []string{"AGENTS.md", "CLAUDE.md"} {
		file, err := root.OpenFile(filepath.Join(filepath.Base(tree.Path), name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			continue
		}
		data, _ := io.ReadAll(io.LimitReader(file, maxGuideBytes))
		_ = file.Close()
		text := strings.ReplaceAll(string(bytes.TrimPrefix(data, []byte("\uFEFF"))), "\r\n", "\n")
		if repo.GuideName, repo.Guide = name, strings.TrimSpace(run.Readable(text)); len(data) == maxGuideBytes {
			repo.Guide += "\n[… cut: read the file for the rest …]"
		}
		if repo.Guide != "" {
			break
		}
	}
	return repo
}

package runner

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/control/roster"
	"github.com/dispatch/dispatch/internal/core/prompt"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

// How much a prompt gets by relevance.
const (
	promptMemories = 8
	promptRecalled = 5
)

// compose settles all of the brief that comes from the database and the worktrees, and records the prompt.
func (h *Runner) compose(ctx context.Context, r run.Run, space worktree.Space) (b brief, err error) {
	in := prompt.Input{Run: r, Dir: space.Dir, Shell: !r.ReadOnly() || h.Box.Enabled(), Sandboxed: h.Box.Enabled()}
	if in.Situation, err = h.situation(ctx, r); err != nil {
		return b, err
	}
	b.Policy = confine(space, r.Occupant(), r.ReadOnly())
	b.Launch = adapter.Launch{
		RunID: r.ID, Dir: space.Dir, Home: h.Box.HomeInside(b.Policy), Model: r.Model, Command: r.Command,
		ServerTools: r.ServerTools(), ReadOnly: r.ReadOnly(), NoShell: !in.Shell,
	}
	for _, tree := range space.Trees {
		repo := describe(tree)
		repo.Origin = slices.ContainsFunc(r.Remotes, func(remote run.Remote) bool { return remote.Name == tree.Name })
		b.Launch.Roots, in.Repos = append(b.Launch.Roots, tree.Path), append(in.Repos, repo)
		b.Trees = append(b.Trees, tree.Name)
	}
	if len(space.Trees) == 0 {
		b.Launch.Roots = []string{space.Dir}
	}
	if err := h.introduce(ctx, &in); err != nil {
		return b, err
	}
	if b.Session, err = h.remind(ctx, &in); err != nil {
		return b, err
	}
	b.Sandboxed, b.Objects = in.Sandboxed, space.ReadOnly
	b.Network = []team.Network{in.Workspace.Network, in.Agent.Network}
	p := prompt.Build(in)
	b.Launch.System, b.Launch.Resume, b.Launch.ContextTokens = p.System, b.Session.ID, in.Agent.ContextTokens
	// The id is the attempt's own: a resumed agent skips a message whose id it knows, and would then do nothing.
	b.Opening = adapter.Message{ID: r.ID, Text: p.Opening}
	return b, h.DB.Write(ctx, func(tx *store.Tx) error { return tx.PutPrompt(ctx, r.ID, p) })
}

// situation is what Dispatch has to say about a run: what it did to the files, and that the task before was called off.
func (h *Runner) situation(ctx context.Context, r run.Run) (string, error) {
	before, err := h.DB.Ahead(ctx, r.SpaceID, r.Turn, false)
	for len(before) > 0 && before[0].Compaction {
		before, err = h.DB.Ahead(ctx, r.SpaceID, before[0].Turn, false)
	}
	if len(before) == 0 || r.Subagent() {
		return r.Situation, err
	}
	if code := before[0].ErrorCode; code == run.CodeLimit || code == run.CodeDiskFull {
		return strings.TrimSpace(r.Situation + "\nThe last run here did not finish. " + before[0].Summary), nil
	}
	if before[0].StoppedBy == "" {
		return r.Situation, nil
	}
	return strings.TrimSpace(r.Situation + "\nThe last run here was stopped by " + before[0].StoppedBy + ". Do not take its task up again unless you are asked to."), nil
}

// introduce adds the agent and its team.
func (h *Runner) introduce(ctx context.Context, in *prompt.Input) (err error) {
	r := in.Run
	if in.Workspace, err = h.DB.Workspace(ctx, r.WorkspaceID); err != nil {
		return err
	}
	if in.Agent, err = h.DB.Agent(ctx, r.WorkspaceID, r.AgentID); err != nil {
		return err
	}
	in.Team, err = roster.Agents(ctx, h.DB.Reader, r.WorkspaceID)
	in.Team = slices.DeleteFunc(in.Team, func(a team.Agent) bool { return a.ID == r.AgentID })
	return err
}

// remind adds the task, and what of the conversation and the memory the agent does not know yet.
// It returns the session as it will stand once the agent has read them. Its ID is empty for a fresh one.
func (h *Runner) remind(ctx context.Context, in *prompt.Input) (session run.Session, err error) {
	r := in.Run
	space, err := h.DB.Space(ctx, r.SpaceID)
	if err != nil {
		return session, err
	}
	task, err := h.DB.Message(ctx, r.MessageID)
	if err != nil {
		return session, err
	}
	if session, err = h.DB.Session(ctx, r.SpaceID, r.Occupant()); err != nil {
		return session, err
	}
	if session.Key != r.SessionKey(space) || session.ID == "" {
		session = run.Session{Key: r.SessionKey(space), Turn: space.Digest.Turn, Floor: task.Seq}
	}
	if task.Queued || session.ID == "" {
		in.Task = &task
	}
	// Each search may wait for the embedding endpoint, so they go side by side.
	var searches errgroup.Group
	searches.Go(func() (err error) {
		in.Memories, err = h.Recall.MemoriesFor(ctx, r, task.Spoken(), promptMemories)
		return err
	})
	if !r.Subagent() {
		searches.Go(func() error { return h.recount(ctx, in, space, task, &session) })
	}
	err = searches.Wait()
	return session, err
}

// recount adds what the session has not seen of the conversation, and moves the session past it.
func (h *Runner) recount(ctx context.Context, in *prompt.Input, space run.Space, task run.Message, session *run.Session) (err error) {
	r := in.Run
	if in.History, err = h.DB.Conversation(ctx, r.SpaceID, session.Turn, r.Turn, prompt.WindowMessages); err != nil {
		return err
	}
	in.History = slices.DeleteFunc(in.History, func(m run.Message) bool { return m.ID == task.ID })
	if session.Turn = r.Turn; session.ID == "" {
		in.Digest = space.Digest.Text
		for _, m := range prompt.Fit(in.History) {
			session.Floor = min(session.Floor, m.Seq)
		}
	}
	if session.Floor > 1 {
		in.Recalled, err = h.Recall.Messages(ctx, r.SpaceID, session.Floor, task.Text, promptRecalled)
	}
	return err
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
		var data strings.Builder
		if _, err := disk.CopyPlain(&data, root.OpenFile, filepath.Join(filepath.Base(tree.Path), name), maxGuideBytes); err != nil {
			continue
		}
		text := strings.ReplaceAll(strings.TrimPrefix(data.String(), "\uFEFF"), "\r\n", "\n")
		if repo.GuideName, repo.Guide = name, strings.TrimSpace(run.Readable(text)); data.Len() == maxGuideBytes {
			repo.Guide += "\n[… cut: read the file for the rest …]"
		}
		if repo.Guide != "" {
			break
		}
	}
	return repo
}

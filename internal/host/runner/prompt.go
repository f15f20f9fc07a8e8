package runner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/control/roster"
	"github.com/dispatch/dispatch/internal/core/environment"
	"github.com/dispatch/dispatch/internal/core/prompt"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

// A prompt includes at most this many memories, and this many older messages, chosen by their relevance to the task.
const (
	maxPromptMemories   = 8
	maxRecalledMessages = 5
)

// addPrompt builds a run's prompt from the database and the worktrees, and stores it. It adds the prompt to the brief,
// together with the session and the network rules, which come from the same records.
func (rn *Runner) addPrompt(ctx context.Context, r run.Run, space worktree.Space, repos []environment.Repo, b *brief) error {
	situation, err := rn.situation(ctx, r)
	if err != nil {
		return err
	}
	input := prompt.Input{Run: r, Dir: space.Dir, Shell: !b.Launch.NoShell, Sandboxed: b.Sandboxed, Situation: situation}
	input.Environment = b.Environment
	input.ServiceLogs = b.Policy.Alias.Inside(sandbox.ServiceLogs(rn.serviceDir(r)))
	for i, tree := range space.Trees {
		repo := prompt.Repo{Path: tree.Path, Instructions: repos[i].Setup.Instructions}
		_, repo.Origin = remoteOf(r, tree.Name)
		input.Repos = append(input.Repos, repo)
	}
	if err := rn.addTeam(ctx, &input); err != nil {
		return err
	}
	session, err := rn.addTaskAndMemory(ctx, &input)
	if err != nil {
		return err
	}
	input.Attachments = b.Policy.Alias.Inside(input.Attachments)
	built := prompt.Build(input)
	if err := rn.db.Write(ctx, func(tx *store.Tx) error { return tx.PutPrompt(ctx, r.ID, built) }); err != nil {
		return fmt.Errorf("store the run's prompt: %w", err)
	}

	b.Session = session
	b.Network = []team.Network{input.Workspace.Network, input.Agent.Network, b.Environment.Network}
	b.Launch.System = built.System
	b.Launch.Resume = session.ID
	b.Launch.ContextTokens = cmp.Or(input.Agent.ContextTokens, b.Launch.ContextTokens)
	// The opening has the id of this attempt, and not that of the task's message. A resumed agent skips a message
	// whose id it has seen, so a recovery would otherwise do nothing.
	b.Opening = adapter.Message{ID: r.ID, Text: built.Opening}
	if input.Task == nil {
		return nil
	}
	if len(b.Environment.Hooks) > 0 {
		b.Task = input.Task.Text
	}
	b.Opening.Images, err = rn.imagesOf(ctx, *input.Task)
	return err
}

// situation returns what Dispatch itself has to tell a run's agent: what has happened to the files,
// and whether the run before it in the space was stopped or ran into a limit.
func (rn *Runner) situation(ctx context.Context, r run.Run) (string, error) {
	previous, found, err := rn.previousRun(ctx, r)
	if err != nil {
		return "", err
	}
	var note string
	switch {
	case !found || r.Subagent():
		return r.Situation, nil
	case previous.ErrorCode == run.CodeLimit || previous.ErrorCode == run.CodeDiskFull:
		note = "The last run here did not finish. " + previous.Summary
	case previous.StoppedBy != "":
		note = "The last run here was stopped by " + previous.StoppedBy + ". Do not take its task up again unless you are asked to."
	default:
		return r.Situation, nil
	}
	return strings.TrimSpace(r.Situation + "\n" + note), nil
}

// previousRun returns the run before r in its space. It skips the runs that only compacted the conversation.
func (rn *Runner) previousRun(ctx context.Context, r run.Run) (previous run.Run, found bool, err error) {
	turn := r.Turn
	for {
		ahead, err := rn.db.Ahead(ctx, r.SpaceID, turn, false)
		if err != nil {
			return run.Run{}, false, fmt.Errorf("read the space's previous run: %w", err)
		}
		if len(ahead) == 0 {
			return run.Run{}, false, nil
		}
		if !ahead[0].Compaction {
			return ahead[0], true, nil
		}
		turn = ahead[0].Turn
	}
}

// addTeam adds the workspace, the run's own agent, and the other agents of the workspace.
func (rn *Runner) addTeam(ctx context.Context, input *prompt.Input) (err error) {
	r := input.Run
	input.Workspace, err = rn.db.Workspace(ctx, r.WorkspaceID)
	if err != nil {
		return fmt.Errorf("read the run's workspace: %w", err)
	}
	input.Agent, err = rn.db.Agent(ctx, r.WorkspaceID, r.AgentID)
	if err != nil {
		return fmt.Errorf("read the run's agent: %w", err)
	}
	agents, err := roster.Agents(ctx, rn.db.Reader, r.WorkspaceID)
	if err != nil {
		return fmt.Errorf("list the workspace's agents: %w", err)
	}
	input.Team = slices.DeleteFunc(agents, func(agent team.Agent) bool { return agent.ID == r.AgentID })
	return nil
}

// addTaskAndMemory adds the task, the memories that bear on it, and the part of the conversation that the agent has not seen.
// It returns the agent's session as it will stand once the agent has read all that. The session's ID is empty if it is a new one.
func (rn *Runner) addTaskAndMemory(ctx context.Context, input *prompt.Input) (run.Session, error) {
	r := input.Run
	space, err := rn.db.Space(ctx, r.SpaceID)
	if err != nil {
		return run.Session{}, fmt.Errorf("read the run's space: %w", err)
	}
	task, err := rn.db.Message(ctx, r.MessageID)
	if err != nil {
		return run.Session{}, fmt.Errorf("read the run's task: %w", err)
	}
	session, err := rn.db.Session(ctx, r.SpaceID, r.Occupant())
	if err != nil {
		return run.Session{}, fmt.Errorf("read the agent's session: %w", err)
	}
	resumes := session.ID != "" && session.Key == r.SessionKey(space)
	if !resumes {
		session = run.Session{Key: r.SessionKey(space), Turn: space.Digest.Turn, Floor: task.Seq}
	}
	if space.HasAttachments {
		input.Attachments = rn.attachmentsDir(r)
		if err := rn.writeAttachments(ctx, r); err != nil {
			return run.Session{}, err
		}
	}
	// A task that is no longer queued was delivered in an earlier attempt, so a resumed session has it already.
	if task.Queued || !resumes {
		input.Task = &task
	}

	if r.OnlyReplays() {
		return session, nil // No model reads its prompt, and a search might call the embedding endpoint.
	}

	// Each search may have to wait for the embedding endpoint, so they run side by side.
	var searches errgroup.Group
	searches.Go(func() error {
		memories, err := rn.recall.MemoriesFor(ctx, r, task.Spoken(), maxPromptMemories)
		if err != nil {
			return fmt.Errorf("search the agent's memories: %w", err)
		}
		input.Memories = memories
		return nil
	})
	if !r.Subagent() {
		searches.Go(func() error { return rn.addConversation(ctx, input, space, task, &session) })
	}
	if err := searches.Wait(); err != nil {
		return run.Session{}, err
	}
	return session, nil
}

// addConversation adds the recent messages that the session has not seen, and advances the session past them.
// Messages from before the session's first one are included only if a search finds them relevant to the task.
func (rn *Runner) addConversation(ctx context.Context, input *prompt.Input, space run.Space, task run.Message, session *run.Session) error {
	r := input.Run
	unseen, err := rn.db.Conversation(ctx, r.SpaceID, session.Turn, r.Turn, prompt.WindowMessages)
	if err != nil {
		return fmt.Errorf("read the space's conversation: %w", err)
	}
	input.History = slices.DeleteFunc(unseen, func(message run.Message) bool { return message.ID == task.ID })
	session.Turn = r.Turn
	if session.ID == "" {
		input.Digest = space.Digest.Text
		for _, message := range prompt.Fit(input.History) {
			session.Floor = min(session.Floor, message.Seq)
		}
	}
	if session.Floor <= 1 {
		return nil // The session holds the conversation from its very first message.
	}
	input.Recalled, err = rn.recall.Messages(ctx, r.SpaceID, session.Floor, task.Text, maxRecalledMessages)
	if err != nil {
		return fmt.Errorf("search the space's older messages: %w", err)
	}
	return nil
}

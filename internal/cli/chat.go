package cli

import (
	"context"
	"errors"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/cli/live"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

func (a *app) chatCommand() *cobra.Command {
	var opts spaceOptions
	var environment environmentOptions
	cmd := command("chat", "Chat with the agents of a space; what you type during a run steers it", func(ctx context.Context, _ []string) error {
		if err := opts.parse(); err != nil {
			return err
		}
		template, space, err := a.prepareSubmission(ctx, &opts, environment, watchOptions{})
		if err != nil {
			return err
		}
		a.warnOfUncommittedChanges(ctx, &opts)
		if space.ID == "" {
			if space, err = client.Post[run.Space](ctx, a.api, "spaces", template.Request); err != nil {
				return err
			}
		}
		template.Steer = true
		template.Request.Space = space.ID
		template.Request.Repos = nil
		template.Request.Ref = ""
		template.Request.PullRequest = 0
		return a.chat(ctx, space, template)
	})
	opts.addExistingSpaceFlags(cmd)
	opts.addFlags(cmd)
	environment.addFlags(cmd)
	return cmd
}

// chatSession is what a watcher knows of the chat that it serves.
type chatSession struct {
	space run.Space
	// template is copied for each message, with the typed text as its prompt.
	template api.Submission
	// spent is the usage of the runs that the chat has shown.
	spent run.Usage
}

// repos returns where the space's repos are. Outside a chat, where c is nil, that is taken to be the current folder.
func (c *chatSession) repos() []string {
	if c == nil {
		return []string{"."}
	}
	var locations []string
	for _, repo := range c.space.Repos {
		if filepath.IsAbs(repo.Location) {
			locations = append(locations, repo.Location)
		}
	}
	return locations
}

// chat shows each run of the space in turn, whoever started it, and sends what the user types as messages.
func (a *app) chat(ctx context.Context, space run.Space, template api.Submission) error {
	a.hintf("Space %s. /help lists the commands, and Ctrl-D leaves.", space.Name)
	w := a.newWatcher(watchOptions{takesMessages: true})
	defer w.close()
	w.suggestNext = false
	w.chat = &chatSession{space: space, template: template}
	w.listen()
	if editor := w.live; editor != nil {
		w.drawChatIdle()
		editor.SetCompletions(w.chatCompletions(ctx))
	}
	return w.chatLoop(ctx, &chatCursor{spaceID: space.ID})
}

// chatCompletions returns every command and agent that a chat's message can name.
func (w *watcher) chatCompletions(ctx context.Context) []live.Completion {
	skills := w.skillCommands(ctx)
	completions := slices.Concat(w.localCompletions(), spaceCommands(), skills, repoCommands(ctx, w.chat.repos()))
	for _, skill := range skills {
		completions = append(completions, live.Completion{Word: "/skill:" + skill.Word[1:], Help: skill.Help})
	}
	for _, agent := range quickly[[]team.Presence](ctx, w.app, w.route("agents")) {
		completions = append(completions, live.Completion{Word: "@" + agent.Name, Help: agent.Role})
	}
	return completions
}

func (w *watcher) sendToSpace(ctx context.Context, text string) error {
	message := w.chat.template
	message.Request.Prompt = text
	if strings.HasPrefix(text, "@") {
		message.Request.Agent = "" // --agent applies only to lines that mention no agent.
	}
	receipt, err := client.Post[automation.Receipt](ctx, w.api, "messages", message)
	if err != nil {
		return err
	}
	// --mode applies to the first message. Later ones use the space's mode, which /plan may change.
	w.chat.template.Request.Mode = ""
	w.chat.template.Request.Attachments = nil
	w.printReceipt(receipt)
	return nil
}

func (w *watcher) drawChatIdle() {
	line := "space " + w.chat.space.Name
	if w.chat.spent.CostMicros > 0 {
		line += " · " + formatCost(w.chat.spent) + " in this chat"
	}
	w.drawIdle(line, "a message · / for commands · @ for agents")
}

// chatLoop follows each run that has not been shown yet. When there is none, it waits for the user to type,
// or for the server to report a change. It returns when the user leaves, or once piped input has ended and all runs have been shown.
func (w *watcher) chatLoop(ctx context.Context, cursor *chatCursor) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changed := make(chan struct{}, 1)
	changesEnded := make(chan error, 1)
	go func() {
		changesEnded <- w.api.Changes(ctx, func() {
			select {
			case changed <- struct{}{}:
			default:
			}
		})
	}()

	var promptShown, serverAway bool
	for {
		log, found, err := cursor.next(ctx, w.app)
		var retry <-chan time.Time
		switch {
		case client.IsMistake(err):
			return err
		case err != nil:
			retry = time.After(time.Second)
			if !serverAway {
				w.warnServerAway()
				promptShown = false
			}
		case found:
			// A run that failed does not end the chat. An exit status for a run that is still open means that the user detached.
			_, hasStatus := errors.AsType[exitStatus](w.follow(ctx, log))
			if hasStatus && !w.current.Closed() {
				return exitInterrupted
			}
			w.chat.spent = w.chat.spent.Add(w.progress.total())
			promptShown = false
			serverAway = false
			continue
		case w.inputs == nil:
			return nil
		case w.live == nil && !promptShown && w.interactive():
			w.stderr.write(bold, "> ")
			promptShown = true
		}
		serverAway = err != nil
		w.drawChatIdle()

		select {
		case input := <-w.inputs:
			promptShown = false
			// Between runs there is no question, so the only error is that the user leaves.
			if errors.Is(w.handleInput(ctx, input), errLeave) {
				w.stderr.endLine()
				return nil
			}
		case <-w.interrupts:
			w.stderr.write(plain, "\n")
			return nil
		case err := <-changesEnded:
			return err
		case <-changed:
		case <-retry:
		}
	}
}

// chatCursor remembers which of a space's chains a chat has shown. A chain is a run together with the runs that recover it.
type chatCursor struct {
	spaceID string
	// shown is keyed by chain id. It is nil until the first query, which marks the chains that have already ended as shown.
	shown map[string]bool
	// caughtUpAt is when the last query that found nothing new began. Later queries ask only for the runs since then.
	caughtUpAt time.Time
}

// next returns the first run of the oldest chain that has not been shown, and marks that chain as shown.
func (c *chatCursor) next(ctx context.Context, a *app) (run.Log, bool, error) {
	// clockSkew allows for differences between the clocks of several hosts.
	const clockSkew = time.Minute
	// Round(0) drops the monotonic reading, because only the wall clock advances while this machine sleeps.
	now := time.Now().Round(0)
	query := url.Values{"space": {c.spaceID}, "limit": {"1000"}}
	if !c.caughtUpAt.IsZero() {
		since := max(now.Sub(c.caughtUpAt), 0) + clockSkew
		query.Set("since", since.String())
	}
	logs, err := client.Get[[]run.Log](ctx, a.api, a.routeWith(query, "runs"))
	if err != nil {
		return run.Log{}, false, err
	}
	if c.shown == nil {
		c.shown = map[string]bool{}
		for _, log := range logs {
			if log.Closed() && log.NextRunID == "" {
				c.shown[log.ChainID] = true
			}
		}
	}
	for _, log := range slices.Backward(logs) {
		isSubagent := log.SpawnedBy != ""
		if !isSubagent && !c.shown[log.ChainID] {
			c.shown[log.ChainID] = true
			return log, true, nil
		}
	}
	c.caughtUpAt = now
	return run.Log{}, false, nil
}

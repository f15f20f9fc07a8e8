package cli

import (
	"bufio"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) chatCommand() *cobra.Command {
	var opts spaceOptions
	var environment environmentOptions
	cmd := command("chat", "Converse with the agents of a space; what you type during a run steers it", func(ctx context.Context, _ []string) error {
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

// chat shows each run of the space in turn, whoever started it, and sends each typed line as the prompt of a copy of template.
func (a *app) chat(ctx context.Context, space run.Space, template api.Submission) error {
	a.hintf("Space %s. @NAME calls an agent; /plan, /todo, /compact, /goal and /skill:NAME are commands. Ctrl-D leaves.", space.Name)
	w := a.newWatcher(watchOptions{})
	defer w.close()
	w.suggestNext = false
	w.chatLines = a.readLines()
	w.sendMessage = func(text string) {
		message := template
		message.Request.Prompt = text
		if strings.HasPrefix(text, "@") {
			message.Request.Agent = "" // --agent applies only to lines that mention no agent.
		}
		receipt, err := client.Post[automation.Receipt](ctx, a.api, "messages", message)
		if err != nil {
			a.stderr.line(red, "Not sent: %v", err)
			return
		}
		// --mode applies to the first message. Later ones use the space's mode, which /plan may change.
		template.Request.Mode = ""
		template.Request.Attachments = nil
		a.printReceipt(receipt)
	}
	return w.chatLoop(ctx, &chatCursor{spaceID: space.ID})
}

// chatLoop follows each run that has not been shown yet. When there is none, it waits for the user to type a line,
// or for the server to report a change. It returns on Ctrl-C, or once the input has ended and all runs have been shown.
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
			promptShown = false
			serverAway = false
			continue
		case w.chatLines == nil:
			return nil
		case !promptShown && w.interactive():
			w.stderr.write(bold, "> ")
			promptShown = true
		}
		serverAway = err != nil

		select {
		case line, open := <-w.chatLines:
			promptShown = false
			_ = w.handleChatLine(ctx, "", line, open) // It fails only on the answer to a question about a live run.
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

// handleChatLine takes a typed line as the answer to the open question if there is one, and otherwise sends it as a
// message. runID is empty between runs, and open is false once the input has ended.
func (w *watcher) handleChatLine(ctx context.Context, runID, line string, open bool) error {
	switch {
	case !open:
		w.chatLines = nil
		// Ctrl-D at a terminal leaves at once. After piped input, the chat still shows its runs to their end.
		if w.interactive() && runID != "" {
			return w.detach(runID)
		}
	case w.questionOpen():
		return w.handleAnswer(ctx, runID, line)
	case strings.TrimSpace(line) != "":
		w.stderr.midLine = false // The terminal has echoed the user's newline.
		w.sendMessage(strings.TrimSpace(line))
	}
	return nil
}

// readLines delivers each line of standard input on a channel, which it closes when the input ends.
func (a *app) readLines() <-chan string {
	lines := make(chan string)
	go func() {
		defer close(lines)
		input := bufio.NewReader(a.In)
		for {
			line, err := input.ReadString('\n')
			if line != "" {
				lines <- strings.TrimPrefix(line, utf8BOM)
			}
			if err != nil {
				return
			}
		}
	}()
	return lines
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

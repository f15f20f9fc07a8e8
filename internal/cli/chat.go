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
	"github.com/dispatch/dispatch/internal/client"
	"github.com/dispatch/dispatch/internal/run"
)

func (a *app) chatCommand() *cobra.Command {
	var p placing
	cmd := command("chat", "Converse with the agents of a space; what you type during a run steers it", func(ctx context.Context, _ []string) error {
		if err := p.parse(); err != nil {
			return err
		}
		request, space, err := a.place(ctx, &p)
		if err == nil && space.ID == "" {
			space, err = client.Post[run.Space](ctx, a.api, "spaces", request)
		}
		if err != nil {
			return err
		}
		next := api.Submission{Request: run.Request{Workspace: a.workspace, Space: space.ID, Agent: request.Agent, Choice: request.Choice, Mode: request.Mode}, Steer: true}
		next.Caller = a.attending(watching{})
		next.CoAuthor = gitUser(ctx, p.checkouts)
		return a.chat(ctx, space, next)
	})
	p.spaceFlags(cmd)
	p.flags(cmd)
	return cmd
}

// chat shows each run of the space in turn, whoever started it, and sends each line as a message.
func (a *app) chat(ctx context.Context, space run.Space, next api.Submission) error {
	a.err.line(dim, "Space %s. @NAME calls an agent; /plan, /todo, /compact, /goal and /skill:NAME are commands. Ctrl-D leaves.", space.Name)
	w := a.watcher(watching{})
	defer w.close()
	w.lines = a.readLines()
	w.send = func(text string) {
		message := next
		if message.Request.Prompt = text; strings.HasPrefix(text, "@") {
			message.Request.Agent = "" // --agent is for the lines that call nobody
		}
		receipt, err := client.Post[run.Receipt](ctx, a.api, "messages", message)
		if err != nil {
			a.err.line(red, "Not sent: %v", err)
			return
		}
		next.Request.Mode = "" // from now on it is the space's, which /plan may change
		a.acknowledge(receipt)
	}
	shown := map[string]bool{}
	for first, prompted := true, false; ; first = false {
		l, found, err := w.nextRun(ctx, space, shown, first)
		switch {
		case err != nil:
			return err
		case found:
			if _, ended := errors.AsType[exit](w.follow(ctx, l)); ended && !w.current.Closed() {
				return exitInterrupted
			}
			prompted = false
			continue
		case w.lines == nil:
			return nil
		case !prompted && a.interactive():
			a.err.write(bold, "> ")
			prompted = true
		}
		select {
		case line, open := <-w.lines:
			prompted = false
			_ = w.typed(ctx, "", line, open) // which fails only on the answer to a question
		case <-w.interrupts:
			a.err.write(plain, "\n")
			return nil
		case <-time.After(time.Second):
		}
	}
}

// nextRun finds the oldest chain of the space that has not been shown. With skipClosed, those that have ended count as shown.
func (w *watcher) nextRun(ctx context.Context, space run.Space, shown map[string]bool, skipClosed bool) (l run.Log, found bool, err error) {
	var logs []run.Log
	err = client.Patiently(ctx, w.away, func() (err error) {
		logs, err = client.Get[[]run.Log](ctx, w.api, w.routeWith(url.Values{"space": {space.ID}, "limit": {"1000"}}, "runs"))
		return err
	})
	for _, l := range slices.Backward(logs) {
		if l.SpawnedBy != "" || shown[l.ChainID] || (skipClosed && l.NextRunID != "") {
			continue
		}
		if shown[l.ChainID] = true; !skipClosed || !l.Closed() {
			return l, true, nil
		}
	}
	return l, false, err
}

// readLines brings each line of the input, and is closed at its end.
func (a *app) readLines() <-chan string {
	lines := make(chan string)
	go func() {
		defer close(lines)
		for input := bufio.NewReader(a.In); ; {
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

// typed takes a line of a chat: the answer to the open question if there is one, else a message.
func (w *watcher) typed(ctx context.Context, runID, line string, open bool) error {
	switch {
	case !open:
		if w.lines = nil; w.interactive() && runID != "" {
			return w.detach(runID)
		}
	case w.leaving || len(w.pending) > 0:
		return w.answer(ctx, runID, line)
	case strings.TrimSpace(line) != "":
		w.err.midLine = false
		w.send(strings.TrimSpace(line))
	}
	return nil
}

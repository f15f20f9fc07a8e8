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
		receipt, err := client.Post[automation.Receipt](ctx, a.api, "messages", message)
		if err != nil {
			a.err.line(red, "Not sent: %v", err)
			return
		}
		next.Request.Mode = "" // from now on it is the space's, which /plan may change
		a.acknowledge(receipt)
	}
	return w.converse(ctx, &turns{spaceID: space.ID})
}

// converse follows each run that is due, and in between waits for a line or a change.
func (w *watcher) converse(ctx context.Context, t *turns) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changed, refused := make(chan struct{}, 1), make(chan error, 1)
	go func() {
		refused <- w.api.Changes(ctx, func() {
			select {
			case changed <- struct{}{}:
			default:
			}
		})
	}()
	for prompted, away := false, false; ; {
		l, found, err := t.next(ctx, w.app)
		var retry <-chan time.Time
		switch {
		case client.IsMistake(err):
			return err
		case err != nil:
			if retry = time.After(time.Second); !away {
				w.away()
				prompted = false
			}
		case found:
			if _, ended := errors.AsType[exit](w.follow(ctx, l)); ended && !w.current.Closed() {
				return exitInterrupted
			}
			prompted, away = false, false
			continue
		case w.lines == nil:
			return nil
		case !prompted && w.interactive():
			w.err.write(bold, "> ")
			prompted = true
		}
		away = err != nil
		select {
		case line, open := <-w.lines:
			prompted = false
			_ = w.typed(ctx, "", line, open) // which fails only on the answer to a question
		case <-w.interrupts:
			w.err.write(plain, "\n")
			return nil
		case err := <-refused:
			return err
		case <-changed:
		case <-retry:
		}
	}
}

// turns keeps track of which of a space's chains a chat has shown.
type turns struct {
	spaceID string
	// shown is nil until the first look, at which the chains that have ended count as shown.
	shown map[string]bool
	// clear is when a look last began that found nothing. Later ones need only the runs since then.
	clear time.Time
}

// next finds the oldest chain that has not been shown.
func (t *turns) next(ctx context.Context, a *app) (l run.Log, found bool, err error) {
	// The wall clock, unlike the monotonic one, goes on while this machine sleeps. The margin is for the clocks of several hosts.
	const margin = time.Minute
	now, query := time.Now().Round(0), url.Values{"space": {t.spaceID}, "limit": {"1000"}}
	if !t.clear.IsZero() {
		query.Set("since", (max(now.Sub(t.clear), 0) + margin).String())
	}
	logs, err := client.Get[[]run.Log](ctx, a.api, a.routeWith(query, "runs"))
	if err != nil {
		return l, false, err
	}
	if t.shown == nil {
		t.shown = map[string]bool{}
		for _, l := range logs {
			t.shown[l.ChainID] = t.shown[l.ChainID] || (l.Closed() && l.NextRunID == "")
		}
	}
	for _, l := range slices.Backward(logs) {
		if l.SpawnedBy == "" && !t.shown[l.ChainID] {
			t.shown[l.ChainID] = true
			return l, true, nil
		}
	}
	t.clear = now
	return l, false, nil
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

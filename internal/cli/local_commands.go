package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/shell"

	"github.com/dispatch/dispatch/internal/cli/live"
	"github.com/dispatch/dispatch/internal/core/directive"
	"github.com/dispatch/dispatch/internal/core/run"
)

// localCommand is a slash command that this program carries out itself, so that no agent sees it.
type localCommand struct {
	name, help string
	// chatOnly is set if it makes no sense while only one run is watched.
	chatOnly bool
	// do carries it out. Without it, the command of the same name is run on the space's latest run, with flags and with what the user adds.
	do    func(w *watcher, ctx context.Context, arguments string) error
	flags []string
	// needsTerminal is set if that command may start a pager or ask a question.
	needsTerminal bool
}

func localCommands() []localCommand {
	leave := func(w *watcher, _ context.Context, _ string) error { return w.endInput() }
	return []localCommand{
		{name: "help", help: "list the commands and the keys", do: (*watcher).printHelp},
		{name: "diff", help: "show the work so far; takes --stat and --last", needsTerminal: true},
		{name: "show", help: "print the latest run's log"},
		{name: "steps", help: "list its tool calls"},
		{name: "stop", help: "stop the run, and save its work", do: (*watcher).stopCurrent},
		{name: "pause", help: "hold the run before its next step"},
		{name: "resume", help: "let it go on"},
		{name: "retry", help: "run a failed task again; takes --budget and --model", chatOnly: true, flags: []string{"--detach"}},
		{name: "approve", help: "have the latest plan or proposal carried out", chatOnly: true, flags: []string{"--detach"}},
		{name: "land", help: "put the work on your current branch", chatOnly: true, needsTerminal: true},
		{name: "fetch", help: "make a branch of the work in your repo", chatOnly: true},
		{name: "model", help: "show the model, or choose one for the next runs", chatOnly: true, do: (*watcher).chooseModel},
		{name: "exit", help: "leave; a live run goes on", do: leave},
		{name: "quit", help: "the same", do: leave},
	}
}

func (w *watcher) localCompletions() []live.Completion {
	var completions []live.Completion
	for _, command := range localCommands() {
		if w.chat != nil || !command.chatOnly {
			completions = append(completions, live.Completion{Word: "/" + command.name, Help: command.help})
		}
	}
	return completions
}

// findLocalCommand returns the local command that a text starts with, and the rest of the text.
func (w *watcher) findLocalCommand(text string) (command localCommand, arguments string, found bool) {
	if !strings.HasPrefix(text, "/") {
		return command, "", false
	}
	name, arguments, _ := directive.Command(text)
	commands := localCommands()
	i := slices.IndexFunc(commands, func(candidate localCommand) bool { return candidate.name == name })
	if i < 0 {
		return command, "", false
	}
	return commands[i], arguments, true
}

// runLocalCommand prints any failure itself. It returns only errLeave.
func (w *watcher) runLocalCommand(ctx context.Context, command localCommand, arguments string) error {
	var err error
	switch {
	case command.chatOnly && w.chat == nil:
		err = run.Invalidf("it works in a chat: `%s chat --space %s`", w.program, shellQuote(w.current.SpaceName))
	case command.do != nil:
		err = command.do(w, ctx, arguments)
	default:
		err = w.runOnLatest(ctx, command, arguments)
	}
	if errors.Is(err, errLeave) {
		return err
	}
	if _, reported := errors.AsType[exitStatus](err); err != nil && !reported {
		w.stderr.line(red, "/%s: %v", command.name, err)
	}
	if w.live == nil && w.questionOpen() {
		w.showQuestion()
	}
	return nil
}

// runOnLatest runs one of this program's own commands on the live run, or else on the latest of the chat's space.
func (w *watcher) runOnLatest(ctx context.Context, command localCommand, arguments string) error {
	words, err := shell.Fields(arguments, w.Getenv)
	if err != nil {
		return run.Invalidf("its arguments are read as a shell would, so quote them: %v", err)
	}
	runID := w.current.ID
	if !w.following {
		latest, err := w.latestRunOfSpace(ctx, w.chat.space.ID)
		if err != nil {
			return err
		}
		runID = latest.ID
	}
	if runID == "" {
		return run.Invalidf("this space has had no run yet")
	}

	nested := newApp(w.System)
	nested.program = w.program
	execute := func() {
		root := nested.root()
		root.SetArgs(slices.Concat([]string{command.name, "--workspace=" + w.workspace}, command.flags, []string{runID}, words))
		root.SetOut(nested.Out)
		root.SetErr(nested.Err)
		err = root.ExecuteContext(ctx)
	}
	if w.live != nil && command.needsTerminal {
		w.live.Lend(execute)
		// A Ctrl-C during that was for the pager or the command.
		select {
		case <-w.interrupts:
		default:
		}
		return err
	}
	nested.System = System{In: strings.NewReader(""), Out: w.stdout.w, Err: w.stderr.w, Getenv: w.Getenv}
	nested.stdout = w.stdout
	nested.stderr = w.stderr
	if slices.Contains(command.flags, "--detach") {
		nested.stdout = newScreen(io.Discard, w.Getenv) // It prints the id of the run that the chat is about to show.
	}
	execute()
	return err
}

func (w *watcher) stopCurrent(ctx context.Context, _ string) error {
	if !w.following {
		return run.Invalidf("no run is live")
	}
	return w.stop(ctx)
}

func (w *watcher) chooseModel(_ context.Context, name string) error {
	request := &w.chat.template.Request
	if name == "" {
		current := cmp.Or(request.Model, w.current.Model, w.chat.space.Choice.Model, "the default")
		w.notef("The model is %s. `/model NAME` chooses another, and `%s models` lists them.", current, w.program)
		return nil
	}
	if err := (run.Choice{Model: run.Model(name)}).Validate(); err != nil {
		return err
	}
	request.Model = run.Model(name)
	w.notef("The next run that you start here uses %s.", name)
	return nil
}

func (w *watcher) printHelp(context.Context, string) error {
	var rows [][]string
	commands := w.localCompletions()
	if w.chat != nil {
		commands = append(commands, spaceCommands()...)
		commands = append(commands,
			live.Completion{Word: "/skill:NAME", Help: "have the agent follow a skill; /NAME does too, and runs a repo's command"},
			live.Completion{Word: "@NAME", Help: "send the message to that agent"})
	}
	for _, command := range commands {
		rows = append(rows, []string{command.Word, command.Help})
	}
	if w.live != nil {
		rows = append(rows, [][]string{
			{},
			{"Enter", "send; during a run, the message steers it"},
			{"Alt-Enter", `a new line; so is \ before Enter`},
			{"Tab", "complete a /command or an @agent"},
			{"Up, Down", "earlier messages; Ctrl-R finds those with the text that you have typed"},
			{"Ctrl-C", "clear the text, or with none, stop the run or leave"},
			{"Ctrl-D", "leave; a live run goes on"},
		}...)
	}
	w.stderr.table(rows)
	return nil
}

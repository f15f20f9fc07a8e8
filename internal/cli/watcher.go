package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"time"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/cli/live"
	"github.com/dispatch/dispatch/internal/core/run"
)

// watchOptions says how a command follows a run that it has started.
type watchOptions struct {
	detach bool
	json   bool
	// takesMessages is set if the user expects to type, so that lines are read even where there can be no editor.
	takesMessages bool
	// afterLaunch, if set, is work that was put off so that it does not compete with the run's launch for CPU. It is
	// called on every event after the launch, and after every second without events, so it must guard against repeats.
	afterLaunch func()
}

func (o *watchOptions) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&o.detach, "detach", "d", false, "print the run's id, and leave it running")
	cmd.Flags().BoolVar(&o.json, "json", false, "print the events as JSON, one a line")
}

// watchingCaller is caller for a request that starts a run which this command then watches. It tells the server
// whether a person will be there to answer approvals.
func (a *app) watchingCaller(opts watchOptions) api.Caller {
	caller := a.caller()
	caller.Attached = !opts.detach && a.interactive()
	return caller
}

// watch shows a run and its recoveries to their end, and returns the exit status for the outcome.
// With --detach it only prints the run's id.
func (a *app) watch(ctx context.Context, log run.Log, opts watchOptions) error {
	if !log.Closed() {
		a.printWarnings(log.Warnings)
	}
	if opts.detach {
		a.resultf("%s", log.ID)
		return nil
	}
	w := a.newWatcher(opts)
	defer w.close()
	return w.follow(ctx, log)
}

func (a *app) printWarnings(warnings []string) {
	for _, warning := range warnings {
		a.warnf("%s", warning)
	}
}

// watcher shows the events of runs as they happen, and handles the user's input meanwhile: messages and Ctrl-C
// (watcher_input.go), local commands (local_commands.go), and the answers to approvals (watcher_questions.go).
type watcher struct {
	*app
	// current is the run that is being followed if following is set, and otherwise the last one that was.
	current     run.Log
	following   bool
	progress    progress
	show        func(run.Event)
	afterLaunch func()
	interrupts  chan os.Signal
	// suggestNext says whether a run's report suggests a next command. It is false when more runs may follow.
	suggestNext bool
	questions

	takesMessages bool
	// listening is set once the input is being read.
	listening bool
	// inputs carries what the user types. It is nil while nothing is read, and once the input has ended.
	inputs <-chan live.Input
	// rich is nil unless the output goes to a terminal, and live is nil unless that has the editor.
	rich *richView
	live *liveScreen
	// chat is nil outside a chat.
	chat *chatSession
}

// newWatcher returns a watcher, which takes over Ctrl-C until it is closed.
func (a *app) newWatcher(opts watchOptions) *watcher {
	w := &watcher{
		app:           a,
		show:          (&renderer{text: a.stdout, other: a.stderr}).show,
		afterLaunch:   opts.afterLaunch,
		interrupts:    make(chan os.Signal, 1),
		suggestNext:   true,
		takesMessages: opts.takesMessages,
	}
	if w.afterLaunch == nil {
		w.afterLaunch = func() {}
	}
	switch {
	case opts.json:
		w.show = jsonLines(a.Out)
	case a.showsRichly():
		w.rich = newRichView(a.stderr)
		w.show = w.rich.show
		a.stderr.wraps = true
	}
	signal.Notify(w.interrupts, os.Interrupt)
	return w
}

func (w *watcher) close() {
	w.closeEditor()
	signal.Stop(w.interrupts)
}

// follow shows a run, and then each run that recovers it, and reports how the last one ended.
func (w *watcher) follow(ctx context.Context, log run.Log) error {
	who := log.AgentName + " on " + string(log.Model)
	if log.ModelUnconfirmed {
		who = log.AgentName // An event names the model.
	}
	w.hintf("Run %s · %s · space %s", run.ShortID(log.ID), who, log.SpaceName)
	w.current = log
	w.progress = progress{who: who, since: log.CreatedAt}
	if !log.Closed() {
		w.listen()
	}
	w.following = true
	defer func() {
		w.following = false
		w.dropQuestions()
	}()
	for {
		ended, err := w.followAttempt(ctx)
		if w.rich != nil {
			w.rich.flush()
		}
		if errors.Is(err, errLeave) {
			return w.detach(w.current.ID)
		}
		if err != nil {
			return err
		}
		w.current = ended
		w.progress.endAttempt(ended)
		if ended.NextRunID == "" {
			return w.report(ended, w.suggestNext)
		}
		w.warnf("%s: %s\nRecovering as run %s…", ended.Outcome(), ended.Summary, run.ShortID(ended.NextRunID))
		w.current = run.Log{ID: ended.NextRunID, ChainID: ended.ChainID, SpaceName: ended.SpaceName}
	}
}

// followAttempt shows the current run's events up to its done event, and returns its final log.
func (w *watcher) followAttempt(ctx context.Context) (run.Log, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	runID := w.current.ID
	events := make(chan run.Event)
	serverAway := make(chan struct{}, 1)
	ended := make(chan error, 1)
	// final is read only after a receive from ended.
	var final run.Log
	stream := client.Stream{RunID: runID, Follow: true, Approver: w.interactive(), Away: func() { serverAway <- struct{}{} }}
	go func() {
		if err := w.api.Events(ctx, stream, func(event run.Event) { events <- event }); err != nil {
			ended <- err
			return
		}
		ended <- client.Patiently(ctx, func() {}, func() (err error) {
			final, err = w.getRun(ctx, runID)
			return err
		})
	}()
	idle := time.NewTicker(time.Second)
	defer idle.Stop()

	w.drawProgress()
	for {
		incoming := events
		if w.askingToLeave && w.live == nil {
			incoming = nil // Hold events back, so that the question stays the last thing on the screen.
		}
		var err error
		select {
		case event := <-incoming:
			w.handleEvent(ctx, event)
			idle.Reset(time.Second)
		case <-w.redraws():
			w.drawProgress()
		case <-serverAway:
			w.warnServerAway()
			w.progress.waitingFor = "the server"
		case <-idle.C:
			w.afterLaunch()
			if w.rich != nil && w.live == nil {
				w.rich.flush() // There is no other place for text whose end is slow to come.
			}
			w.checkOnIdleRun(ctx)
		case <-w.interrupts:
			err = w.handleInterrupt()
		case answer := <-w.answers:
			w.answers = nil
			err = w.handleInput(ctx, answer)
		case input := <-w.inputs:
			err = w.handleInput(ctx, input)
		case err := <-ended:
			return final, err
		}
		if err != nil {
			return run.Log{}, err
		}
	}
}

func (w *watcher) handleEvent(ctx context.Context, event run.Event) {
	if event.Code != run.CodeLaunch {
		w.afterLaunch()
	}
	if event.Type == run.EventUsage && event.Usage != nil {
		w.progress.attempt = w.progress.attempt.Add(*event.Usage)
	}
	w.progress.waitingFor = ""
	w.show(event)
	// Text that has just been printed must not stay in the progress below it until the next redraw.
	if w.rich != nil && w.rich.takeSettled() {
		w.drawProgress()
	}
	w.trackApprovals(ctx, event)
}

// checkOnIdleRun reads what no event says: what the run is waiting for, and what its subagents have spent.
func (w *watcher) checkOnIdleRun(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	log, err := w.getRun(ctx, w.current.ID)
	if err != nil {
		return
	}
	if log.WaitingFor != w.progress.announcedWait && log.WaitingFor != "" && !w.questionOpen() {
		w.stdout.endLine()
		w.warnf("Waiting for %s", log.WaitingFor)
	}
	w.progress.announcedWait = log.WaitingFor
	w.progress.waitingFor = log.WaitingFor
	w.progress.reportedMicros = log.CostMicros
}

// detach tells the user that the run goes on without them, and returns exitInterrupted.
func (w *watcher) detach(runID string) error {
	w.stdout.endLine()
	w.notef("Detached. The run goes on: `%[1]s attach %[2]s` or `%[1]s stop %[2]s`.", w.program, run.ShortID(runID))
	return exitInterrupted
}

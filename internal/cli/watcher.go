package cli

import (
	"context"
	"os"
	"os/signal"
	"time"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
)

// watchOptions says how a command follows a run that it has started.
type watchOptions struct {
	detach bool
	json   bool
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

// watcher shows the events of runs as they happen, and handles the user's input meanwhile: Ctrl-C, the answers to
// approvals (see watcher_questions.go), and the lines of a chat (see chat.go).
type watcher struct {
	*app
	current     run.Log
	show        func(run.Event)
	afterLaunch func()
	interrupts  chan os.Signal
	// suggestNext says whether a run's report suggests a next command. It is false when more runs may follow.
	suggestNext bool
	questions

	// chatLines carries each line that is typed in a chat. It is nil outside a chat, and once the input has ended.
	chatLines <-chan string
	// sendMessage sends a chat line that is not the answer to a question.
	sendMessage func(text string)
}

// newWatcher returns a watcher, which takes over Ctrl-C until it is closed.
func (a *app) newWatcher(opts watchOptions) *watcher {
	w := &watcher{
		app:         a,
		show:        (&renderer{text: a.stdout, other: a.stderr}).show,
		afterLaunch: opts.afterLaunch,
		interrupts:  make(chan os.Signal, 1),
		suggestNext: true,
	}
	if w.afterLaunch == nil {
		w.afterLaunch = func() {}
	}
	if opts.json {
		w.show = jsonLines(a.Out)
	}
	signal.Notify(w.interrupts, os.Interrupt)
	return w
}

func (w *watcher) close() { signal.Stop(w.interrupts) }

// follow shows a run, and then each run that recovers it, and reports how the last one ended.
func (w *watcher) follow(ctx context.Context, log run.Log) error {
	who := log.AgentName + " on " + string(log.Model)
	if log.ModelUnconfirmed {
		who = log.AgentName // An event names the model.
	}
	w.hintf("Run %s · %s · space %s", run.ShortID(log.ID), who, log.SpaceName)
	w.current = log
	w.pending = nil
	for {
		if err := w.followAttempt(ctx); err != nil {
			return err
		}
		ended := w.current
		if ended.NextRunID == "" {
			return w.report(ended, w.suggestNext)
		}
		w.warnf("%s: %s\nRecovering as run %s…", ended.Outcome(), ended.Summary, run.ShortID(ended.NextRunID))
		w.current = run.Log{ID: ended.NextRunID}
	}
}

// followAttempt shows the current run's events up to its done event, and then sets w.current to its final log.
func (w *watcher) followAttempt(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	runID := w.current.ID
	events := make(chan run.Event)
	serverAway := make(chan struct{}, 1)
	ended := make(chan error, 1)
	stream := client.Stream{RunID: runID, Follow: true, Approver: w.interactive(), Away: func() { serverAway <- struct{}{} }}
	go func() {
		if err := w.api.Events(ctx, stream, func(event run.Event) { events <- event }); err != nil {
			ended <- err
			return
		}
		// The loop below does not read w.current, so writing it before the send on ended is safe.
		ended <- client.Patiently(ctx, func() {}, func() (err error) {
			w.current, err = w.getRun(ctx, runID)
			return err
		})
	}()
	idle := time.NewTicker(time.Second)
	defer idle.Stop()

	waitingFor := ""
	for {
		incoming := events
		if w.askingToLeave {
			incoming = nil // Hold events back, so that the question stays the last thing on the screen.
		}
		select {
		case event := <-incoming:
			if event.Code != run.CodeLaunch {
				w.afterLaunch()
			}
			w.show(event)
			w.trackApprovals(ctx, event)
			idle.Reset(time.Second)
		case <-serverAway:
			w.warnServerAway()
		case <-idle.C:
			w.afterLaunch()
			waitingFor = w.showWaitReason(ctx, runID, waitingFor)
		case <-w.interrupts:
			if w.askingToLeave || !w.interactive() {
				return w.detach(runID)
			}
			w.askToLeave()
		case answer := <-w.answers:
			if err := w.handleAnswer(ctx, runID, answer); err != nil {
				return err
			}
		case line, open := <-w.chatLines:
			if err := w.handleChatLine(ctx, runID, line, open); err != nil {
				return err
			}
		case err := <-ended:
			return err
		}
	}
}

// showWaitReason prints what an idle run is waiting for, if that differs from previous, and returns the current reason.
func (w *watcher) showWaitReason(ctx context.Context, runID, previous string) string {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	log, err := w.getRun(ctx, runID)
	if err != nil {
		return previous
	}
	if log.WaitingFor != previous && log.WaitingFor != "" && !w.questionOpen() {
		w.stdout.endLine()
		w.warnf("Waiting for %s", log.WaitingFor)
	}
	return log.WaitingFor
}

// detach tells the user that the run goes on without them, and returns exitInterrupted.
func (w *watcher) detach(runID string) error {
	w.stdout.endLine()
	w.notef("Detached. The run goes on: `%[1]s attach %[2]s` or `%[1]s stop %[2]s`.", w.program, run.ShortID(runID))
	return exitInterrupted
}

package cli

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/attempts"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/transcript"
	"github.com/spf13/cobra"
)

// This file is `run --attempts`: it starts an attempt set, and watches its runs side by side.

// addAttemptsFlag adds --attempts to a command that has the flags of run.
func (o *runOptions) addAttemptsFlag(cmd *cobra.Command) {
	usage := fmt.Sprintf("run the task `N` times for each --model, in up to %d new spaces under one --budget, and rank the results", run.MaxCandidates)
	cmd.Flags().Func("attempts", usage, func(text string) (err error) {
		o.space.request.Attempts, err = strconv.Atoi(text)
		if err != nil || o.space.request.Attempts < 1 {
			return fmt.Errorf("give a number from 1 to %d", run.MaxCandidates)
		}
		return nil
	})
	cmd.Flags().Lookup("model").Usage += ". Repeat it for an attempt on each"
}

// submitAttempts starts an attempt set and, unless the command detaches, watches it to its end.
// It returns the exit status for the outcome of the best run.
func (a *app) submitAttempts(ctx context.Context, submission api.Submission, opts watchOptions) error {
	ranking, err := client.Post[attempts.Ranking](ctx, a.api, "attempts", submission)
	if err != nil {
		return err
	}
	entries := slices.SortedFunc(slices.Values(ranking.Entries), func(x, y attempts.Entry) int {
		return x.Run.Candidate.Number - y.Run.Candidate.Number
	})
	var warnings []string
	for _, entry := range entries {
		for _, warning := range entry.Run.Warnings {
			if !slices.Contains(warnings, warning) {
				warnings = append(warnings, warning)
			}
		}
		if opts.detach {
			a.resultf("%s", entry.Run.ID)
		} else {
			a.hintf("[%d] Run %s · %s · space %s", entry.Run.Candidate.Number, run.ShortID(entry.Run.ID), entry.Run.Model, entry.Run.SpaceName)
		}
	}
	a.printWarnings(warnings)

	w := &setWatcher{app: a, set: *ranking.Set, json: opts.json, interrupts: make(chan os.Signal, 1), waitingFor: map[int]string{}}
	if !opts.detach {
		signal.Notify(w.interrupts, os.Interrupt)
		defer signal.Stop(w.interrupts)
	}
	if opts.afterLaunch != nil {
		opts.afterLaunch()
	}
	if opts.detach {
		return nil
	}
	return w.watch(ctx, ranking)
}

// setWatcher shows the runs of an attempt set as they work: a line for each tool call, after the candidate's number.
// Their words are left out, since several streams of text cannot be read at once.
type setWatcher struct {
	*app
	set        attempts.Set
	json       bool
	interrupts chan os.Signal
	// waitingFor is what each candidate was last said to wait for, by its number.
	waitingFor map[int]string

	// answers delivers the line that is being read, and is nil while none is. At the end of the input it is closed without a line.
	answers chan string
	// leaving is true while the open question is the one that Ctrl-C raises. Otherwise it is about the first of pending.
	leaving bool
	pending []candidateApproval
	// held are the lines that wait until no question is open.
	held []heldLine
}

// candidateEvent and candidateApproval are an event and an approval, with the number of the candidate that they come from.
type (
	candidateEvent struct {
		number int
		run.Event
	}
	candidateApproval struct {
		number int
		run.Approval
	}
)

type heldLine struct {
	look style
	text string
}

// rankingLine is the last line of --json, after the events.
type rankingLine struct {
	Type    string           `json:"type"`
	Ranking attempts.Ranking `json:"ranking"`
}

func (w *setWatcher) route() string { return client.Route(nil, "attempts", w.set.ID) }

// watch follows the set until all its runs have ended, and then reports their ranking.
func (w *setWatcher) watch(ctx context.Context, ranking attempts.Ranking) error {
	// There is a second round only if somebody has meanwhile retried one of the runs, or sent it a late message.
	for !ranking.Done {
		if err := w.followOpenRuns(ctx, ranking); err != nil {
			return err
		}
		var err error
		if ranking, err = w.rankingPatiently(ctx, w.route()); err != nil {
			return err
		}
	}
	w.leaving = false
	w.pending = nil
	w.askNext()

	best := ranking.Entries[0].Run
	if w.json {
		if err := newJSONEncoder(w.Out).Encode(rankingLine{Type: "ranking", Ranking: ranking}); err != nil {
			return err
		}
		return exitStatusOf(best)
	}
	if best.Delivered {
		w.notef("\nThe best, [%d], says: %s", best.Candidate.Number, best.Summary)
	}
	w.notef("")
	w.printRanking(ranking)
	w.warnOfLeftOut(best.ID, best.Repos)
	return exitStatusOf(best)
}

// followOpenRuns shows the events of a ranking's open runs to their end, and handles the user's input meanwhile.
func (w *setWatcher) followOpenRuns(ctx context.Context, ranking attempts.Ranking) error {
	const quietInterval = 2 * time.Second
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	events := make(chan candidateEvent)
	serverAway := make(chan struct{}, 1)
	ended := make(chan error, len(ranking.Entries))
	open := 0
	for _, entry := range ranking.Entries {
		if !entry.Run.Closed() {
			open++
			go func() { ended <- w.streamChain(ctx, entry.Run, events, serverAway) }()
		}
	}

	quiet := time.NewTicker(quietInterval)
	defer quiet.Stop()
	warnedOfServer := false
	for open > 0 {
		var err error
		select {
		case event := <-events:
			warnedOfServer = false
			quiet.Reset(quietInterval)
			w.show(event)
			w.trackApproval(ctx, event)
		case <-serverAway:
			if !warnedOfServer {
				w.warnServerAway()
			}
			warnedOfServer = true
		case <-quiet.C:
			w.showWaits(ctx)
		case <-w.interrupts:
			err = w.interrupted()
		case line, typed := <-w.answers:
			if !typed {
				return w.detach()
			}
			err = w.answer(ctx, strings.TrimSpace(line))
		case err = <-ended:
			open--
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// streamChain sends the events of a run, and then those of each run that recovers it.
func (w *setWatcher) streamChain(ctx context.Context, log run.Log, events chan<- candidateEvent, serverAway chan<- struct{}) error {
	away := func() {
		select {
		case serverAway <- struct{}{}:
		default: // Another stream has noticed first.
		}
	}
	for next := log.ID; next != ""; {
		stream := client.Stream{RunID: next, Follow: true, Approver: w.interactive(), Away: away}
		next = ""
		err := w.api.Events(ctx, stream, func(event run.Event) {
			if event.Type == run.EventDone {
				next = event.NextRunID
			}
			select {
			case events <- candidateEvent{log.Candidate.Number, event}:
			case <-ctx.Done():
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *setWatcher) show(event candidateEvent) {
	if w.json {
		jsonLines(w.Out)(event.Event)
		return
	}
	switch {
	case event.Type == run.EventToolCall:
		w.say(cyan, event.number, "● "+event.Name+" "+transcript.Describe(event.Arguments, w.stderr.width))
	case event.Type == run.EventViolation:
		w.say(yellow, event.number, "! "+event.Text)
	case event.Type == run.EventDebug && slices.Contains([]string{run.CodeCheck, run.CodeNotice, run.CodeFailover, run.CodeModel}, event.Code):
		w.say(dim, event.number, "· "+event.Text)
	case event.Type == run.EventDone && event.NextRunID != "":
		w.say(yellow, event.number, "Recovering as run "+run.ShortID(event.NextRunID)+": "+event.Text)
	case event.Type == run.EventDone:
		mark, look := outcomeMark(run.Log{Verdict: *event.Verdict})
		w.say(look, event.number, mark+" "+event.Text)
	}
}

// showWaits says what the runs are held up by, where that is news.
func (w *setWatcher) showWaits(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	ranking, err := client.Get[attempts.Ranking](ctx, w.api, w.route())
	if err != nil {
		return // The streams say so if the server is away.
	}
	for _, entry := range ranking.Entries {
		number, reason := entry.Run.Candidate.Number, entry.Run.WaitingFor
		if reason != "" && reason != w.waitingFor[number] && !w.asking() {
			w.say(yellow, number, "Waiting for "+reason)
		}
		w.waitingFor[number] = reason
	}
}

// say prints one line about a candidate, cut to the screen's width. It holds the line back while a question is open.
func (w *setWatcher) say(look style, number int, text string) {
	line := run.Headline(fmt.Sprintf("[%d] %s", number, text), w.stderr.width-1)
	if w.asking() {
		w.held = append(w.held, heldLine{look, line})
		return
	}
	w.stderr.line(look, "%s", line)
}

func (w *setWatcher) asking() bool { return w.leaving || len(w.pending) > 0 }

// askNext prints the lines that were held back, and then the question that is due, if one is.
func (w *setWatcher) askNext() {
	for _, line := range w.held {
		w.stderr.line(line.look, "%s", line.text)
	}
	w.held = nil

	switch {
	case w.leaving:
		w.prompt("[s]top all the runs, [d]etach and leave them running, or [k]eep watching?")
	case len(w.pending) > 0:
		approval := w.pending[0]
		w.warnf("[%d] %s", approval.number, describeApproval(approval.Approval))
		asked := questions{pending: []run.Approval{approval.Approval}}
		w.prompt(asked.openQuestion().Text)
	}
}

// prompt prints a question, and has a line read unless one is being read already.
func (w *setWatcher) prompt(question string) {
	w.stderr.endLine()
	w.stderr.write(bold, question+" ")
	if w.answers == nil {
		w.answers = make(chan string, 1)
		go w.readAnswer(w.answers)
	}
}

func (w *setWatcher) readAnswer(into chan<- string) {
	defer close(into)
	if line, err := bufio.NewReader(w.In).ReadString('\n'); err == nil {
		into <- line
	}
}

// trackApproval updates the pending approvals from an event. Somebody else may settle one, as in the console.
func (w *setWatcher) trackApproval(ctx context.Context, event candidateEvent) {
	if event.Type != run.EventDebug || !w.interactive() {
		return
	}
	switch event.Code {
	case run.CodeApprovalAsked:
		approval, _, err := w.findApproval(ctx, event.ID)
		if err != nil {
			w.say(yellow, event.number, "It asks for something: see `"+w.program+" approvals`.")
			return
		}
		if approval.State != run.ApprovalPending {
			return
		}
		wasAsking := w.asking()
		w.pending = append(w.pending, candidateApproval{event.number, approval})
		if !wasAsking {
			w.askNext()
		}
	case run.CodeApprovalSettled:
		wasOpenQuestion := !w.leaving && len(w.pending) > 0 && w.pending[0].ID == event.ID
		w.pending = slices.DeleteFunc(w.pending, func(approval candidateApproval) bool { return approval.ID == event.ID })
		if wasOpenQuestion {
			w.say(dim, event.number, "· That was answered elsewhere, or has expired.")
			w.askNext()
		}
	}
}

// interrupted handles Ctrl-C. A second one, or one without a terminal to ask at, detaches.
func (w *setWatcher) interrupted() error {
	if w.leaving || !w.interactive() {
		return w.detach()
	}
	w.leaving = true
	w.stderr.write(plain, "\n")
	w.askNext()
	return nil
}

// answer takes a typed line as the answer to the open question.
func (w *setWatcher) answer(ctx context.Context, line string) error {
	w.answers = nil
	w.stderr.midLine = false // The terminal has echoed the user's newline.
	var err error
	switch {
	case w.leaving:
		w.leaving = false
		switch strings.ToLower(line) {
		case "d", "detach":
			return w.detach()
		case "s", "stop":
			w.pending = nil
			if err := w.stopAttempts(ctx, w.set.ID); err != nil {
				return err
			}
		}
	case len(w.pending) > 0:
		approval := w.pending[0].Approval
		w.pending = w.pending[1:]
		err = client.Patiently(ctx, w.warnServerAway, func() error { return w.postDecision(ctx, approval.ID, parseDecision(approval, line)) })
	}
	if err != nil {
		w.warnf("%v", err)
	}
	w.askNext()
	return nil
}

// detach tells the user that the runs go on without them, and returns exitInterrupted.
func (w *setWatcher) detach() error {
	w.notef("Detached. The runs go on: `%[1]s compare %[2]s --wait` or `%[1]s compare %[2]s --stop`.", w.program, run.ShortID(w.set.RunIDs[0]))
	return exitInterrupted
}

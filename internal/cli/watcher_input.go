package cli

import (
	"bufio"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/cli/live"
	"github.com/dispatch/dispatch/internal/core/run"
)

// errLeave says that the user has asked to leave.
var errLeave = errors.New("the user leaves")

// listen starts to take what the user types: with the editor if it can be had, and otherwise line by line.
func (w *watcher) listen() {
	if w.listening {
		return
	}
	w.listening = true
	w.startEditor()
	if w.live != nil || !w.takesMessages {
		return
	}
	fd, atTerminal := terminalFD(w.In)
	if w.chat != nil || (w.interactive() && inForeground(fd)) {
		w.inputs = w.readLines(atTerminal)
	}
}

// readLines delivers each line of standard input, and then its end. With joinPastes, lines that come at once are one text.
func (a *app) readLines(joinPastes bool) <-chan live.Input {
	const pasteGap = 30 * time.Millisecond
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
	inputs := make(chan live.Input)
	go func() {
		for text := range lines {
			for more := joinPastes; more; {
				select {
				case line, open := <-lines:
					text += line
					more = open
				case <-time.After(pasteGap):
					more = false
				}
			}
			inputs <- live.Input{Kind: live.Entered, Text: text}
		}
		inputs <- live.Input{Kind: live.Ended}
	}()
	return inputs
}

// handleInput acts on what the user did. It returns errLeave if they want to leave.
func (w *watcher) handleInput(ctx context.Context, input live.Input) error {
	if input.Kind == live.Ended {
		return w.endInput()
	}
	open := w.openQuestion()
	if w.live == nil {
		input.Answers = open.ID
	}
	command, arguments, isLocal := w.findLocalCommand(input.Text)
	switch {
	case isLocal:
		// This works during a question too, so that the user can look at the diff before answering.
		w.echo(">", input.Text)
		return w.runLocalCommand(ctx, command, arguments)
	case input.Answers == "" && w.inputs == nil:
		// This line was read for a question, which somebody else has answered since.
		return nil
	case input.Answers == "":
		w.send(ctx, input.Text)
		return nil
	case input.Answers != open.ID:
		w.warnf("That question has been settled, so your answer was not sent: %s", run.Headline(input.Text, 200))
		return nil
	}
	w.echo("?", open.Text+" "+input.Text)
	return w.handleAnswer(ctx, input.Text)
}

// handleInterrupt asks what to do about the live run. With none, or at the second Ctrl-C, the user leaves.
func (w *watcher) handleInterrupt() error {
	if !w.following || w.askingToLeave || !w.interactive() {
		return errLeave
	}
	w.askToLeave()
	return nil
}

// endInput leaves at once at a terminal. After piped input, a chat still shows its runs to their end.
func (w *watcher) endInput() error {
	w.inputs = nil
	if w.interactive() {
		return errLeave
	}
	return nil
}

// send sends a message to the chat's space, or else to the run that is being watched.
func (w *watcher) send(ctx context.Context, typed string) {
	text := strings.TrimSpace(typed)
	if text == "" {
		return
	}
	w.echo(">", text)
	err := w.checkCommand(ctx, typed, w.chat.repos(), w.interactive())
	switch {
	case err != nil:
	case w.chat != nil:
		err = w.sendToSpace(ctx, text)
	default:
		err = w.steerCurrent(ctx, text)
	}
	if err == nil {
		return
	}
	w.stderr.line(red, "Not sent: %v", err)
	// A mistake is one key away in the history. Any other message should go again as it is.
	if w.live != nil && !isMistake(err) {
		w.live.Restore(typed)
	}
}

func (w *watcher) steerCurrent(ctx context.Context, text string) error {
	message := api.Message{ID: uuid.NewString(), Text: text, Caller: w.caller()}
	recipient, err := w.postToRun(ctx, w.current.ID, "steer", message)
	if err != nil {
		return err
	}
	switch {
	case recipient.ChainID != w.current.ChainID:
		w.warnf("The message starts a run of its own: `%s attach %s`.", w.program, run.ShortID(recipient.ID))
	case recipient.HeldMessages > 0:
		w.warnf("The run was stopped or has no budget left, so the message waits for the space's next run.")
	default:
		w.hintf("%s gets the message at its next turn.", recipient.AgentName)
	}
	return nil
}

package live

import (
	"cmp"
	"os"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
)

// press acts on a key. The keys are those of a shell's Emacs mode.
func (m *model) press(pressed tea.KeyPressMsg) tea.Cmd {
	key := pressed.Keystroke()
	// Enter arrives as Ctrl-J if it was typed before the editor had started.
	isEnter := key == "enter" || key == "ctrl+j"
	if isText := pressed.Text != "" || key == "tab"; isText {
		m.breakLineIfPending()
	} else if !isEnter && m.pendingEnter != "" {
		m.submit()
	}
	m.beginEdit()
	if key != "tab" && key != "shift+tab" {
		m.completer.cycle = nil
	}

	switch {
	case isEnter:
		return m.pressEnter(key)
	case key == "ctrl+z":
		return tea.Suspend
	case pressed.Text != "":
		m.insert(pressed.Text)
	case motionOf(key) != nil:
		m.text.move(motionOf(key))
	case killOf(key) != nil:
		m.killed = cmp.Or(m.text.remove(killOf(key)), m.killed)
	default:
		m.pressOther(key)
	}
	return nil
}

// motionOf returns where a key moves the cursor, or nil for another kind of key.
func motionOf(key string) motion {
	switch key {
	case "left", "ctrl+b":
		return previousCharacter
	case "right", "ctrl+f":
		return nextCharacter
	case "alt+left", "ctrl+left", "alt+b":
		return wordStart
	case "alt+right", "ctrl+right", "alt+f":
		return wordEnd
	case "home", "ctrl+a":
		return lineStart
	case "end", "ctrl+e":
		return lineEnd
	}
	return nil
}

// killOf returns how far a key deletes text that Ctrl-Y can put back, or nil for another kind of key.
func killOf(key string) motion {
	switch key {
	case "ctrl+w":
		return fieldStart
	case "alt+backspace", "ctrl+backspace":
		return wordStart
	case "alt+d", "alt+delete", "ctrl+delete":
		return wordEnd
	case "ctrl+u":
		return lineStart
	case "ctrl+k":
		return lineEnd
	}
	return nil
}

func (m *model) pressOther(key string) {
	switch key {
	case "backspace", "shift+backspace", "ctrl+h":
		m.text.remove(previousCharacter)
	case "delete":
		m.text.remove(nextCharacter)
	case "ctrl+y":
		m.insert(m.killed)
	case "alt+enter", "shift+enter":
		m.insert("\n")
	case "tab":
		// Without anything to complete, a tab is likely part of a paste.
		if !m.completer.complete(&m.text, 1) && !m.text.empty() {
			m.insert("\t")
		}
	case "shift+tab":
		m.completer.complete(&m.text, -1)
	case "up", "ctrl+p":
		m.moveOrRecall(lineAbove, func(shown string) string { return m.history.older(shown, false) })
	case "down", "ctrl+n":
		m.moveOrRecall(lineBelow, m.history.newer)
	case "ctrl+r":
		m.text.set(m.history.older(m.text.String(), true))
	case "ctrl+d":
		if m.text.empty() {
			m.deliver(Input{Kind: Ended})
		}
		m.text.remove(nextCharacter)
	case "ctrl+c":
		m.interrupt()
	}
}

// moveOrRecall moves the cursor to another line or, if there is none that way, shows another entry of the history.
func (m *model) moveOrRecall(to motion, recall func(shown string) string) {
	if to(&m.text) != 0 {
		m.text.move(to)
		return
	}
	m.text.set(recall(m.text.String()))
}

// interrupt clears the editor, from where Ctrl-Y brings the text back. With nothing typed, it is for the program.
func (m *model) interrupt() {
	if m.text.empty() {
		m.passInterruptOn()
		return
	}
	if strings.TrimSpace(m.text.String()) != "" {
		m.killed = m.text.String()
	}
	m.text.set("")
	m.history.rewind()
}

// passInterruptOn gives the program a Ctrl-C. If it has left the last one waiting for a second, the user has given up on it.
func (m *model) passInterruptOn() {
	select {
	case m.interrupts <- os.Interrupt:
		m.interruptedAt = time.Now()
	default:
		if time.Since(m.interruptedAt) > time.Second && len(m.abandoned) == 0 {
			m.abandoned <- struct{}{}
		}
	}
}

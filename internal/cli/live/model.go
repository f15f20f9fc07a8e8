package live

import (
	"fmt"
	"os"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/dispatch/dispatch/internal/cli/termtext"
)

// pasteGap is how long Enter waits for more keys. Some terminals do not mark a paste, and a line break that more text
// follows at once is then the only sign of one.
const pasteGap = 30 * time.Millisecond

// enterSettled says that pasteGap has passed since the Enter with this number.
type enterSettled int

// model is the state of the editor and of all that is shown with it. It is Bubble Tea's model.
type model struct {
	colour        termtext.Painter
	maxBytes      int
	width, height int
	inputs        chan<- Input
	interrupts    chan<- os.Signal
	// interruptedAt is when the last Ctrl-C was passed on. abandoned fires if the program does not take one, as when its server hangs.
	interruptedAt time.Time
	abandoned     chan struct{}
	// hidden is set while the terminal is being released.
	hidden bool

	status   Status
	question Question
	// notice says why the last key or paste had no effect.
	notice string

	text buffer
	// answering is the ID of the question that was shown when the text was begun. The text is a message if it is empty.
	answering string
	// killed is what Ctrl-Y puts back.
	killed    string
	history   *History
	completer completer

	// enters counts the presses of Enter. pendingEnter is the key of the last, while that waits for pasteGap to pass.
	enters       int
	pendingEnter string
}

func newModel(opts Options, inputs chan<- Input) *model {
	m := &model{colour: opts.Colour, maxBytes: opts.MaxBytes, history: opts.History, inputs: inputs}
	m.interrupts = opts.Interrupts
	m.abandoned = make(chan struct{}, 1)
	m.width, m.height = opts.Size()
	return m
}

// Init implements tea.Model.
func (m *model) Init() tea.Cmd { return nil }

// Update implements tea.Model.
func (m *model) Update(message tea.Msg) (tea.Model, tea.Cmd) {
	switch message := message.(type) {
	case change:
		message(m)
	case tea.WindowSizeMsg:
		m.width = message.Width
		m.height = message.Height
	case enterSettled:
		if int(message) == m.enters && m.pendingEnter != "" {
			m.submit()
		}
	case tea.PasteMsg:
		m.beginEdit()
		m.breakLineIfPending()
		// A paste from a log may have colours, which mean nothing to an agent.
		m.insert(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(ansi.Strip(message.Content)))
	case tea.KeyPressMsg:
		return m, m.press(message)
	}
	return m, nil
}

// beginEdit decides, when a text is begun, whether it is a message or the answer to a question.
func (m *model) beginEdit() {
	m.notice = ""
	if m.text.empty() && m.pendingEnter == "" {
		m.answering = m.question.ID
	}
}

func (m *model) insert(text string) {
	if len(m.text.before)+len(m.text.after)+len(text) > m.maxBytes {
		m.notice = fmt.Sprintf("That is over the limit of %d KiB: put it in a file in the repo, and name the file.", m.maxBytes>>10)
		return
	}
	m.text.before += text
}

// pressEnter submits the text, unless more follows at once.
func (m *model) pressEnter(key string) tea.Cmd {
	secondHalfOfCRLF := m.pendingEnter == "enter" && key == "ctrl+j"
	if !secondHalfOfCRLF {
		m.breakLineIfPending()
	}
	m.pendingEnter = key
	m.enters++
	settled := enterSettled(m.enters)
	return tea.Tick(pasteGap, func(time.Time) tea.Msg { return settled })
}

// breakLineIfPending takes an Enter that is still waiting as a line break of a paste.
func (m *model) breakLineIfPending() {
	if m.pendingEnter != "" {
		m.pendingEnter = ""
		m.insert("\n")
	}
}

func (m *model) submit() {
	m.pendingEnter = ""
	if continued, found := strings.CutSuffix(m.text.before, `\`); found && m.text.after == "" {
		m.text.before = continued + "\n"
		return
	}
	text := m.text.String()
	isMessage := m.answering == ""
	if isMessage && strings.TrimSpace(text) == "" {
		m.text.set("")
		return
	}
	if !m.deliver(Input{Kind: Entered, Text: text, Answers: m.answering}) {
		m.notice = "Earlier messages are still being sent. Press Enter again in a moment."
		return
	}
	// An answer may be a secret, and is of no use later.
	if isMessage {
		m.history.Add(text)
	}
	m.history.rewind()
	m.text.set("")
}

// deliver never waits, because the goroutine that takes inputs may itself be waiting to print.
func (m *model) deliver(input Input) bool {
	select {
	case m.inputs <- input:
		return true
	default:
		return false
	}
}

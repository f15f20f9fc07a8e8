package live

import (
	"fmt"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"github.com/dispatch/dispatch/internal/cli/termtext"
)

const (
	maxEditorRows     = 8
	maxCompletionRows = 6
	promptWidth       = 2
)

// maxFooterRows is how much of the terminal's height the editor may take, together with all that is shown with it.
func maxFooterRows(height int) int { return max(3, height*2/3) }

// View implements tea.Model. From the top it has the output that is still arriving, the status line or the question, the
// editor and the completions. Where room is short the editor comes first, and the output last.
func (m *model) View() tea.View {
	if m.hidden {
		return tea.NewView("")
	}
	room := maxFooterRows(m.height)
	heading := termtext.Last(m.heading(), room-1)
	room -= len(heading)
	editor, cursorRow, cursorColumn := m.editorRows(min(maxEditorRows, room))
	room -= len(editor)
	completions := m.completionRows(min(maxCompletionRows, room))
	room -= len(completions)
	progress := termtext.Last(m.status.Progress, room)

	rows := slices.Concat(progress, heading, editor, completions)
	for i, row := range rows {
		rows[i] = termtext.Cut(row, m.width-1)
	}
	view := tea.NewView(strings.Join(rows, "\n"))
	view.Cursor = tea.NewCursor(promptWidth+cursorColumn, len(progress)+len(heading)+cursorRow)
	return view
}

// isAnswering reports whether what the user types now is the answer to a question.
func (m *model) isAnswering() bool {
	if m.text.empty() {
		return m.question.ID != ""
	}
	return m.answering != ""
}

// heading returns the rows right above the editor.
func (m *model) heading() []string {
	wrapped := func(look termtext.Style, text string) []string {
		return strings.Split(m.colour.Paint(look, strings.Join(termtext.Fit(termtext.Sanitize(text), m.width-1), "\n")), "\n")
	}
	switch {
	case m.notice != "":
		return wrapped(termtext.Yellow, m.notice)
	case !m.text.empty() && m.answering != "" && m.answering != m.question.ID:
		return wrapped(termtext.Yellow, "That question has been settled. Ctrl-C clears your answer.")
	case m.isAnswering():
		return wrapped(termtext.Bold, m.question.Text)
	case m.question.ID != "":
		return wrapped(termtext.Yellow, "A question waits. Send your message first, or clear it with Ctrl-C.")
	}
	line := m.status.Line
	if lines := strings.Count(m.text.before, "\n") + strings.Count(m.text.after, "\n") + 1; lines > maxEditorRows {
		line = m.colour.Paint(termtext.Dim, fmt.Sprintf("%d lines typed · ", lines)) + line
	}
	return []string{line}
}

func (m *model) editorRows(maxRows int) (rows []string, cursorRow, cursorColumn int) {
	rows, cursorRow, cursorColumn = m.text.layout(max(m.width-promptWidth-1, 2), maxRows)
	prompt := m.colour.Paint(termtext.Bold, "> ")
	switch {
	case m.isAnswering():
		prompt = m.colour.Paint(termtext.Bold.With(termtext.Yellow), "? ")
	case m.text.empty():
		rows[0] = m.colour.Paint(termtext.Dim, m.status.Placeholder)
	}
	for i := range rows {
		rows[i] = prompt + rows[i]
		prompt = strings.Repeat(" ", promptWidth)
	}
	return rows, cursorRow, cursorColumn
}

func (m *model) completionRows(maxRows int) []string {
	choices := m.completer.choices(&m.text)
	if len(choices) == 0 || maxRows < 2 {
		return nil
	}
	count := len(choices)
	if count > maxRows {
		count = maxRows - 1
	}
	chosen := -1
	if m.completer.cycle != nil {
		chosen = m.completer.chosen
	}
	wordWidth := 0
	for _, choice := range choices {
		wordWidth = max(wordWidth, termtext.Width(choice.Word))
	}
	var rows []string
	first := max(0, chosen-count+1)
	for i := first; i < first+count; i++ {
		look := termtext.Cyan
		if i == chosen {
			look = termtext.Reverse
		}
		help := strings.Join(strings.Fields(choices[i].Help), " ")
		rows = append(rows, "  "+termtext.Pad(m.colour.Paint(look, choices[i].Word), wordWidth+2)+m.colour.Paint(termtext.Dim, help))
	}
	if hidden := len(choices) - count; hidden > 0 {
		rows = append(rows, m.colour.Paint(termtext.Dim, fmt.Sprintf("  and %d more: Tab goes through them", hidden)))
	}
	return rows
}

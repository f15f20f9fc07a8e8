package live

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"
	uv "github.com/charmbracelet/ultraviolet"
	"github.com/google/go-cmp/cmp"

	"github.com/dispatch/dispatch/internal/cli/termtext"
)

const up, down, left = "\x1b[A", "\x1b[B", "\x1b[D"

// editor is a model together with what it has delivered.
type editor struct {
	*model
	delivered chan Input
}

func newEditor(history *History) editor {
	delivered := make(chan Input, maxWaitingInputs)
	m := newModel(Options{History: history, MaxBytes: 4096, Size: func() (int, int) { return 40, 24 }}, delivered)
	m.completer.all = []Completion{{Word: "/diff"}, {Word: "/stop"}, {Word: "/steps"}, {Word: "@Dev"}}
	return editor{m, delivered}
}

// send gives the model each burst of bytes as a terminal would, and lets pasteGap pass after each.
func (e editor) send(bursts ...string) {
	for _, burst := range bursts {
		var decoder uv.EventDecoder
		for data := []byte(burst); len(data) > 0; {
			size, event := decoder.Decode(data)
			data = data[size:]
			e.Update(tea.KeyPressMsg(event.(uv.KeyPressEvent)))
		}
		e.Update(enterSettled(e.enters))
	}
}

func (e editor) expect(t *testing.T, want ...Input) {
	t.Helper()
	var got []Input
	for len(e.delivered) > 0 {
		got = append(got, <-e.delivered)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the inputs (-want +got):\n%s", diff)
	}
}

func TestEditing(t *testing.T) {
	for name, c := range map[string]struct {
		bursts []string
		want   string
	}{
		"arrows":                  {[]string{"ac" + left + "b"}, "abc"},
		"a whole character":       {[]string{"a👍🏽e\u0301\x7f\x7f語"}, "a語"},
		"kill and yank":           {[]string{"one two\x17\x01\x19 \x05!"}, "two one !"},
		"words":                   {[]string{"a-b c\x1bb\x1bb\x0b"}, "a-"},
		"new lines":               {[]string{"a\\\r", "b\x1b\rc"}, "a\nb\nc"},
		"between lines":           {[]string{"abc\x1b\rd" + up + "1" + down + "2"}, "a1bc\nd2"},
		"a paste with no markers": {[]string{"one\r\n\ttwo\r\rthree"}, "one\n\ttwo\n\nthree"},
		"cleared and put back":    {[]string{"draft\x03\x19"}, "draft"},
		"one completion":          {[]string{"@d\t/D\t--stat"}, "@Dev /diff --stat"},
		"several completions":     {[]string{"/st\t\t"}, "/steps"},
		"a path is no command":    {[]string{"see /d\t"}, "see /d\t"},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEditor(OpenHistory(""))
			e.send(append(c.bursts, "\r")...)
			e.expect(t, Input{Text: c.want})
		})
	}
}

func TestAPasteIsOneMessageAndFitsTheScreen(t *testing.T) {
	e := newEditor(OpenHistory(""))
	e.Update(tea.PasteMsg{Content: strings.Repeat("\x1b[31ma line that is too long for one row of the screen\x1b[0m\r\n", 50)})
	e.Update(tea.PasteMsg{Content: strings.Repeat("x", 4096)})
	e.expect(t)
	rows := strings.Split(e.View().Content, "\n")
	if len(rows) > maxFooterRows(24) || !strings.Contains(rows[0], "over the limit") {
		t.Errorf("the view is %q", rows)
	}
	for _, row := range rows {
		if termtext.Width(row) >= 40 {
			t.Errorf("the row %q is too wide", row)
		}
	}
	e.send("\r")
	e.expect(t, Input{Text: strings.Repeat("a line that is too long for one row of the screen\n", 50)})
}

func TestAQuestionNeverTakesAMessageThatWasBegun(t *testing.T) {
	e := newEditor(OpenHistory(""))
	e.send("y")
	e.question = Question{ID: "push", Text: "Allow it?"}
	e.send("es\r", "secret\r", "\r", "y")
	e.question = Question{ID: "delete", Text: "Allow that?"}
	e.send("\r", "\x04")
	e.expect(t, Input{Text: "yes"}, Input{Text: "secret", Answers: "push"}, Input{Answers: "push"}, Input{Text: "y", Answers: "push"},
		Input{Kind: Ended})
	if diff := cmp.Diff([]string{"yes"}, e.history.entries); diff != "" {
		t.Errorf("the history (-want +got):\n%s", diff)
	}
}

func TestCtrlCEndsAProgramThatIsStuck(t *testing.T) {
	e := newEditor(OpenHistory(""))
	interrupts := make(chan os.Signal, 1)
	e.interrupts = interrupts
	e.send("draft\x03")
	if len(interrupts) > 0 {
		t.Fatal("clearing the text interrupted the program")
	}
	e.send("\x03")
	e.interruptedAt = e.interruptedAt.Add(-time.Minute)
	e.send("\x03")
	if len(interrupts) != 1 || len(e.abandoned) != 1 {
		t.Errorf("there are %d interrupts, and %d requests to give up", len(interrupts), len(e.abandoned))
	}
}

func TestHistoryOutlastsItsSession(t *testing.T) {
	path := filepath.Join(t.TempDir(), "data", "history")
	first := newEditor(OpenHistory(path))
	first.send("fix\x1b\rthe parser\r", "go on\r", "go on\r", " my password\r")
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("the file is %v: %v", info, err)
	}

	second := newEditor(OpenHistory(path))
	second.send("draft"+up+down+"\r", up+up+"\r", "PARS\x12\r")
	second.expect(t, Input{Text: "draft"}, Input{Text: "go on"}, Input{Text: "fix\nthe parser"})

	long := OpenHistory(path)
	for i := range 2 * maxHistory {
		long.Add(fmt.Sprint(i))
	}
	kept := OpenHistory(path).entries
	data, err := os.ReadFile(path)
	if err != nil || len(kept) != maxHistory || kept[0] != "1000" || strings.Count(string(data), "\n") != maxHistory {
		t.Errorf("%d entries are kept, from %s on: %v", len(kept), kept[0], err)
	}
}

func TestOutputIsPrintedInBatchesThatFitAboveTheEditor(t *testing.T) {
	got := batches("a\n\n0123456789ab\nc\n"+strings.Repeat("x", 41), 10, 3)
	want := []string{"a\n", "0123456789ab\nc", "xxxxxxxxxx\nxxxxxxxxxx\nxxxxxxxxxx", "xxxxxxxxxx\nx"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

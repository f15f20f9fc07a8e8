package pull

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/directive"
	"github.com/dispatch/dispatch/internal/core/run"
)

func TestAskOf(t *testing.T) {
	t.Parallel()
	for comment, want := range map[string]Ask{
		"@dispatch fix this":                       AsksForWork,
		"Thanks.\r\n\r\n@Dispatch, please review":  AsksForReview,
		"@dispatch address the review":             AsksForWork,
		"> @dispatch fix this\n\nI would not.":     AsksNothing,
		"Write `@dispatch` to ask it.":             AsksNothing,
		"@dispatcher, or me@dispatch.example":      AsksNothing,
		"@dispatch did that.\n\n" + Marker("x"):    AsksNothing,
		"> " + Marker("x") + "\n\n@dispatch again": AsksForWork,
	} {
		if got := (WatchSettings{}).AskOf(comment); got != want {
			t.Errorf("%q asks %d, want %d", comment, got, want)
		}
	}
}

func TestQuotedTextStaysText(t *testing.T) {
	t.Parallel()
	pieces := []string{"`", "```", "~~~", "\n", "\r", "\r\n", " ", " @Dev ", "<!--", "![", Marker("x"), receiptStart, "\x00", "word"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		var text string
		for range random.IntN(10) {
			text += pieces[random.IntN(len(pieces))]
		}
		for _, quoted := range []string{"Said:\n" + Fenced(text, 1000), "Title: " + Code(text, 200)} {
			if len(directive.Mentions(quoted, []string{"Dev"})) > 0 || len(directive.Mentions(quoted+"\n\n@Dev", []string{"Dev"})) == 0 {
				t.Fatalf("%q gets out of %q", text, quoted)
			}
		}
		posted := Blockquote(text)
		if strings.Contains(posted, "<!--") || strings.Contains(posted, "@Dev") || strings.Count(posted, "\n") != strings.Count(posted, "\n> ") {
			t.Fatalf("%q is posted as %q", text, posted)
		}
	}
}

func TestReceipt(t *testing.T) {
	t.Parallel()
	log := run.Log{ID: "abcdef0123", AgentName: "Dev", Choice: run.Choice{Model: "anthropic/claude"}, Usage: run.Usage{CostMicros: 1_500_000}}
	log.Check = &run.CheckResult{Command: "make test", Passed: true, Commits: map[string]string{"app": "saved"}}
	log.DeniedActions = []run.DeniedAction{{Tool: "bash", Detail: "echo " + receiptEnd}}
	receipt := Receipt{Runs: []run.Log{log}, Tree: "app", Pushed: Pushed{Work: "saved", Own: "pushed", Head: "pushed"}}
	description := WithReceipt("Mine.", receipt) + "\n\nAdded later."
	for _, want := range []string{"`make test` passed on pushed", "$1.50", "**Denials:** 1", "`anthropic/claude`"} {
		if !strings.Contains(description, want) {
			t.Errorf("%q is missing from:\n%s", want, description)
		}
	}
	if again := WithReceipt(description, receipt); again != description {
		t.Errorf("the same receipt makes:\n%s", again)
	}
	receipt.Pushed.Work = "edited since"
	renewed := WithReceipt(description, receipt)
	if strings.Contains(renewed, "passed") || !strings.HasPrefix(renewed, "Mine.") || !strings.HasSuffix(renewed, "Added later.") {
		t.Errorf("work that was not checked gets:\n%s", renewed)
	}
}

func TestBranchName(t *testing.T) {
	t.Parallel()
	for _, space := range []string{"fix-it", "Ünïcode / ..lock", "日本語", strings.Repeat("long-", 40)} {
		if name := BranchName(space, "0123456789"); !IsBranchName(name) || !strings.HasSuffix(name, "01234567") || len(name) > 60 {
			t.Errorf("%q gives %q", space, name)
		}
	}
}

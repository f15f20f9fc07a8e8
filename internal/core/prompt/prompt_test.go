package prompt

import (
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/dispatch/dispatch/internal/core/agentsetup"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func bare() Input {
	return Input{
		Run: run.Run{Log: run.Log{
			ID: "RUN", AgentID: "AGENT", AgentName: "Dev", WorkspaceID: "WORKSPACE", SpaceID: "SPACE", MessageID: "MESSAGE",
			Mode: run.Chat, WakeReason: run.WakeUserMessage, RequestedBy: "ada",
		}},
		Dir: "/work", Shell: true, Task: &run.Message{Text: "Fix the login page."},
	}
}

// full has something for every section.
func full() Input {
	in := bare()
	in.Run.TicketID, in.Run.PipelineRunID, in.Run.ContinuationSummary = "TICKET", "PIPELINE", "The first attempt edited login.go."
	in.Run.Terms = run.Terms{Skills: []string{"fix-a-bug"}, CoAuthor: &run.GitIdentity{Name: "Ada Lovelace", Email: "ada@example.com"}}
	in.Agent = team.Agent{Role: "developer", Persona: "You make small changes.", SystemPrompt: "Answer in English.", ReportsTo: "Lead"}
	in.Workspace = team.Workspace{Brief: "We ship daily.", Skills: []team.Skill{{Name: "fix-a-bug", Description: "Test first."}, {Name: "unbound"}}}
	in.Team = []team.Agent{{Name: "Lead", Role: "tech lead"}, {Name: "QA", ReportsTo: "Lead"}}
	in.Repos = []Repo{{Path: "/work/app", Origin: true, Instructions: []agentsetup.Instruction{
		{Path: "AGENTS.md", Text: "Run make check."}, {Path: "web/CLAUDE.md", Folder: "web", Text: "No inline styles."},
	}}, {Path: "/work/docs"}}
	in.Sandboxed, in.Digest, in.Situation = true, "Ada said hello.", "A merge is unfinished."
	in.Memories = []team.Memory{{Text: "Staging is on port 6543.\nIt is behind a pooler.", Author: "ada"}}
	in.Recalled = []run.Message{{Seq: 2, Author: "ada", Text: "Logins use passkeys."}}
	in.History = []run.Message{{Seq: 8, Author: "grace", Text: "Who can look?"}, {Seq: 9, Author: "Lead", FromAgent: true, Text: "## Summary\nDev can."}}
	return in
}

func TestGolden(t *testing.T) {
	plan, subagent := bare(), bare()
	plan.Run.Mode, plan.Shell = run.PlanMode, false
	subagent.Run.Terms, subagent.Team = run.Terms{Ancestors: []string{"TOP", "PARENT"}, ReadOnly: true}, full().Team
	for name, in := range map[string]Input{"bare": bare(), "full": full(), "plan": plan, "subagent": subagent} {
		p, file := Build(in), filepath.Join("testdata", name+".golden")
		got := p.System + "\n\n======== opening ========\n\n" + p.Opening + "\n"
		if *update {
			if err := os.WriteFile(file, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if want, err := os.ReadFile(file); err != nil || got != string(want) {
			t.Errorf("the prompt differs from %s (%v); if that is meant, test with -update:\n%s", file, err, got)
		}
	}
}

// serverTools reads the Tool constants of package run from its source, so that a new one cannot be missed.
func serverTools(t *testing.T) (tools []string) {
	files, _ := filepath.Glob("../run/*.go")
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.ValueSpec); ok && len(spec.Values) == 1 && strings.HasPrefix(spec.Names[0].Name, "Tool") {
				if literal, ok := spec.Values[0].(*ast.BasicLit); ok && literal.Kind == token.STRING {
					tool, _ := strconv.Unquote(literal.Value)
					tools = append(tools, tool)
				}
			}
		}
	}
	if len(tools) == 0 {
		t.Fatal("package run declares no tools")
	}
	return tools
}

func TestEveryToolHasAPurpose(t *testing.T) {
	for _, tool := range serverTools(t) {
		if purposes[tool] == "" {
			t.Errorf("the catalogue does not say what %s is for", tool)
		}
	}
}

// anyInput is a full input for any mode, adapter and kind of run.
func anyInput(t *rapid.T) Input {
	in := full()
	r, either := &in.Run, func(label string) bool { return rapid.Bool().Draw(t, label) }
	r.Mode = rapid.SampledFrom(run.Modes()).Draw(t, "mode")
	r.Adapter = rapid.SampledFrom([]run.Adapter{run.Builtin, run.Claude, run.ACP}).Draw(t, "adapter")
	r.Terms.Ancestors = make([]string, rapid.IntRange(0, run.MaxDepth).Draw(t, "depth"))
	r.Terms.ReadOnly, r.Terms.Pipeline, in.Sandboxed = r.Subagent() && either("reader"), either("pipeline"), either("sandboxed")
	in.Shell = in.Sandboxed || !r.ReadOnly()
	r.Remotes = []run.Remote{{PullRequests: either("forge")}}
	if either("schema") {
		r.Terms.OutputSchema = []byte(`{}`)
	}
	if either("no skills") {
		r.Terms.Skills = nil
	}
	if either("compact") {
		r.Compaction, r.Terms.ReadOnly, r.Terms.Skills, r.Terms.OutputSchema, r.Mode = true, true, nil, nil, run.Chat
	}
	if either("no ticket") {
		r.TicketID = ""
	}
	if either("long history") {
		huge := run.Message{Text: strings.Repeat("x", WindowCharacters)}
		in.History = append(in.History, huge, huge)
	}
	return in
}

func TestNamesOnlyToolsThatTheRunHas(t *testing.T) {
	// A tool's name is in backticks, or has an underscore. Which file tools there are is up to the adapter.
	named := regexp.MustCompile("`([^`]+)`|\\b([a-z]+_[a-z_]+|bash)\\b")
	rapid.Check(t, func(t *rapid.T) {
		in := anyInput(t)
		p := Build(in)
		text := p.System + p.Opening
		for _, match := range named.FindAllStringSubmatch(text, -1) {
			if tool := match[1] + match[2]; !in.Run.Has(tool) {
				t.Fatalf("the prompt names %s, and the run has only %v", tool, in.Run.ServerTools())
			}
		}
		for _, tool := range in.Run.ServerTools() {
			if !strings.Contains(p.System, "- `"+tool+"` "+purposes[tool]) {
				t.Fatalf("the catalogue lacks %s", tool)
			}
		}
		if !in.Shell && strings.Contains(text, "Commands run") || in.Run.ReadOnly() && strings.Contains(text, "commit message") {
			t.Fatalf("the prompt speaks of what the run cannot do:\n%s", text)
		}
	})
}

func TestSystemIsTheSameBetweenRuns(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		first := anyInput(t)
		next, text := first, rapid.StringN(1, 20, -1).Draw(t, "text")
		r := &next.Run
		r.ID, r.ChainID, r.MessageID, r.PipelineRunID, r.RequestedBy, r.Task, r.ContinuationSummary = text, text, text, text, text, text, text
		r.WakeReason, r.Attempt, r.Turn, r.Hops = run.WakeRecovery, 2, 7, 3
		next.Memories, next.Recalled, next.History, next.Task, next.Digest, next.Situation = nil, nil, nil, nil, text, text
		if a, b := Build(first), Build(next); a.System != b.System || a.Opening == b.Opening {
			t.Fatalf("only the opening may differ:\n%v\n%v", a, b)
		}
	})
}

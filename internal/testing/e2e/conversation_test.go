package e2e

import (
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/embedding/embeddingtest"
)

const conversationScript = `
scenes:
  - {when: SERVE, steps: [{text: "@Dev RETURN"}]}
  - {when: RETURN, steps: [{text: "@Lead SERVE"}]}
  - {when: DAWDLE, steps: [{text: Dawdling here., hold: dawdle}]}
  - {when: LINGER, steps: [{text: Lingering here., hold: linger}]}
  - {when: HURRY, steps: [{text: Hurried.}]}
  - when: SNOOP
    steps:
      - calls:
          - {name: search_memory, arguments: {query: vault combination}}
          - {name: get_messages, arguments: {query: vault combination}}
          - {name: get_skill, arguments: {name: vault}}
          - {name: search_memory, arguments: {query: vault combination, workspaceId: other}}
          - {name: get_messages, arguments: {workspace: other, spaceId: vault}}
          - {name: remember, arguments: {text: Planted., workspaceId: other}}
          - {name: remember, arguments: {text: Planted at home.}}
      - text: "@Keeper open up"
`

const twoWorkspaces = `
workspaces:
  - name: default
    skills: [{name: tidy, description: Tidy up., body: Sort the imports.}]
    agents: [{name: Dev, skills: [tidy]}, {name: Lead}]
  - name: other
    skills: [{name: vault, description: Open the vault., body: The vault combination is 31-41-59.}]
    agents: [{name: Keeper, skills: [vault]}]
`

func TestConversation(t *testing.T) {
	t.Parallel()
	embeddings := httptest.NewServer(embeddingtest.New([]string{"automobile", "car"}))
	t.Cleanup(embeddings.Close)
	w := newWorld(t, setup{script: conversationScript, serverKey: true, serverEnv: []string{
		"DISPATCH_EMBEDDING_MODEL=test", "DISPATCH_EMBEDDING_URL=" + embeddings.URL,
	}})
	w.dispatch("apply", "-f", w.write("team.yaml", twoWorkspaces))
	together(w, map[string]func(*world){
		"hop limit": hopLimit, "chat": chatSteers, "acting user": anotherUserWaits, "old facts": oldFactsSurface, "workspaces": toolsKeepToTheirWorkspace,
	})
}

func (w *world) runsIn(space string) []run.Log {
	logs, err := client.Get[[]run.Log](w.context(), w.api, "runs?limit=100&space="+space)
	w.check(err)
	return logs
}

func (w *world) post(request run.Request) automation.Receipt {
	w.t.Helper()
	receipt, err := client.Post[automation.Receipt](w.context(), w.api, "messages", api.Submission{Request: request, Steer: true})
	w.check(err)
	return receipt
}

// hopLimit has two agents call each other without end. Each reply must be there to read once it is announced.
func hopLimit(w *world) {
	space := w.post(run.Request{Prompt: "@Lead SERVE"}).SpaceID
	var announced []string
	w.eventually("the incident", func() bool {
		stopped := len(get[[]automation.Incident](w, "incidents")) > 0
		announced = nil
		w.check(w.api.Feed(w.context(), "", client.Stream{Away: func() {}}, func(n automation.DomainEvent) {
			if n.Type == automation.MessageReceived && n.SpaceID == space {
				announced = append(announced, n.MessageID)
			}
		}))
		messages := get[[]run.Message](w, "spaces", space, "messages")
		for _, id := range announced {
			if !slices.ContainsFunc(messages, func(m run.Message) bool { return m.ID == id }) {
				w.t.Fatalf("the reply %s was announced before it was stored", id)
			}
		}
		w.wait(w.newestIn(space).ID)
		return stopped
	})
	w.contains(w.dispatch("incidents"), "20 times with no human between")
	logs := w.runsIn(space)
	if len(logs) != automation.MaxHops+1 || len(announced) != len(logs) {
		w.t.Fatalf("there were %d runs and %d replies", len(logs), len(announced))
	}
	if last := logs[0]; last.Hops != automation.MaxHops || last.AgentName != "Lead" || last.RequestedBy != "Dev" || last.ActingUserID != run.Owner {
		w.t.Errorf("the last run is %+v", last)
	}
}

func chatSteers(w *world) {
	c := w.console("chat", "--space", "talk", "--agent", "Dev")
	c.on("> ", "DAWDLE\n")
	c.on("Dawdling", "HURRY\n")
	c.on("Dev gets the message", "")
	w.model.Release("dawdle")
	c.on("Hurried.", "")
	c.on("> ", "/todo buy milk\n")
	c.on("1. buy milk", "/skill:nope\n")
	c.on("Not sent: unknown skill", "@Lead HURRY\n")
	c.on("Lead on", "")
	c.on("Hurried.", "")
	c.on("> ", "")
	w.post(run.Request{Space: "talk", Prompt: "HURRY"}) // an idle chat wakes for what others send
	c.on("Hurried.", "")
	c.on("> ", "\x04")
	c.exits(0)
	if logs := w.runsIn("talk"); len(logs) != 3 {
		w.t.Errorf("four messages, one of them a steer, made %d runs", len(logs))
	}
}

func anotherUserWaits(w *world) {
	first := w.post(run.Request{Space: "users", Prompt: "LINGER"})
	w.held("LINGER")
	theirs := w.post(run.Request{Space: "users", Prompt: "HURRY", ActingUserID: "grace"})
	mine := w.post(run.Request{Space: "users", Prompt: "HURRY"})
	if len(theirs.Runs) != 1 || len(theirs.Steered)+len(mine.Runs) > 0 || mine.Steered[0].ID != first.Runs[0].ID {
		w.t.Fatalf("another user's message gave %+v, and the same user's %+v", theirs, mine)
	}
	w.model.Release("linger")
	w.wait(theirs.Runs[0].ID)
}

// oldFactsSurface pushes two facts out of the window, and asks for one by its words and for the other by its meaning.
func oldFactsSurface(w *world) {
	filler := strings.Repeat("lorem ipsum ", 3000)
	first := w.post(run.Request{Space: "old", Prompt: "Staging listens on port 6543."}).Runs[0]
	for _, text := range []string{"The automobile stands behind the bakery.", filler, filler} {
		w.post(run.Request{Space: "old", Prompt: text})
	}
	w.wait(first.ID)
	w.wait(w.newestIn("old").ID)
	w.dispatch("memory", "add", "Our automobile is green.")
	w.eventually("the embeddings", func() bool { return strings.Contains(w.dispatch("memory", "search", "car"), "green") })

	asked := w.wait(w.post(run.Request{Space: "old", Prompt: "@Lead which port has staging, and where is my car?"}).Runs[0].ID)
	recalled, window, _ := strings.Cut(get[run.Prompt](w, "runs", asked.ID, "prompt").Opening, "# Conversation so far")
	w.mentions("what was recalled", recalled, "port 6543", "behind the bakery", "Our automobile is green.")
	if strings.Contains(window, "6543") || !strings.Contains(window, "Earlier messages are left out") {
		w.t.Errorf("the window still reaches the facts:\n%s", run.Clip(window, 1000))
	}
}

func toolsKeepToTheirWorkspace(w *world) {
	const secret = "The vault combination is 31-41-59."
	w.dispatch("--workspace", "other", "memory", "add", secret)
	w.wait(w.post(run.Request{Workspace: "other", Space: "vault", Prompt: secret}).Runs[0].ID)

	l := w.wait(w.post(run.Request{Space: "vault", Prompt: "SNOOP for the vault combination"}).Runs[0].ID)
	last := w.lastExchange(l.ID)
	var refused []bool
	for _, result := range last.ToolResults {
		refused = append(refused, result.IsError)
	}
	if fmt.Sprint(refused) != "[false false true true true true false]" || strings.Contains(string(last.Body), "31-41-59") {
		w.t.Errorf("the other workspace was within reach: %+v", last.ToolResults)
	}
	other := w.dispatch("--workspace", "other", "memory", "ls") + w.dispatch("--workspace", "other", "feed")
	if strings.Contains(other, "Planted") || len(w.runsIn(l.SpaceID)) != 1 || strings.Count(other, "AgentRunCompleted") != 1 {
		w.t.Errorf("the other workspace was changed:\n%s", other)
	}
}

// claudeCompacts has an outside agent summarise what the built-in one said.
func claudeCompacts(d desk) {
	agentsPath(d.t, "claude")
	d.run("CASE-env", "--space", "long")
	summary := d.run("/compact", "--space", "long", "--adapter", "claude")
	d.delivered(summary)
	next := d.dispatch("prompt", d.run("Go on", "--space", "long", "--adapter", "builtin").ID)
	if d.mentions("the next prompt", next, "<summary>\nIt was about the wake."); summary.CostMicros == 0 || strings.Contains(next, "CASE-env") {
		d.t.Errorf("the summary cost %d, and the next prompt is:\n%s", summary.CostMicros, next)
	}
}

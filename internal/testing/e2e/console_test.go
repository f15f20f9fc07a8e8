package e2e

import (
	_ "embed"
	"net/http"
	"strings"
	"testing"
)

//go:embed testdata/console.yaml
var consoleScript string

const consoleTeam = `
workspaces:
  - name: default
    monthlyBudget: 500
    repos: [{name: shop, location: %q}]
    agents:
      - {name: Dev, role: backend developer, monthlyBudget: 5}
      - {name: Billing, role: payments, monthlyBudget: 0.17}
      - {name: Release, role: release manager}
      - {name: Architect, role: plans the larger changes}
      - {name: Reviewer, role: code reviewer}
  - {name: other, agents: [{name: Dev}]}
`

// dashboard is a console that watches a team with a run in every state.
type dashboard struct {
	tab
	done, push, question, plan, empty, failed string
}

func newDashboard(t *testing.T) dashboard {
	elsewhere := mock(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("an agent's text loaded %s", r.URL) })
	w := newWorld(t, setup{script: strings.ReplaceAll(consoleScript, "ELSEWHERE", elsewhere)})
	w.repo = w.newRepo("shop", map[string]string{"webhook.go": "package shop\n\n// Deliver sends an event.\nfunc Deliver(send func() error) error {\n\treturn send()\n}\n"})
	w.applyTeam(consoleTeam, w.repo)
	d := dashboard{tab: w.newTab()}
	d.open(w.dispatch("ui"))
	d.sees(".first-run", "This workspace has shop")

	d.done = w.submit("Retry failed webhooks with backoff", "--space", "webhooks")
	d.plan = w.submit("Plan guest checkout", "--space", "guest-checkout", "--agent", "Architect", "--mode", "plan")
	d.empty = w.submit("Plan the search index", "--space", "search", "--agent", "Architect", "--mode", "plan")
	d.failed = w.submit("Upgrade the image library", "--space", "images", "--budget", "0.25")
	for _, id := range []string{d.done, d.plan, d.empty, d.failed} {
		w.wait(id)
	}
	w.submit("/goal Make the checkout tests pass --budget 10", "--space", "checkout")
	// No terminal is attached: these two wait only because the console is open.
	d.push = w.submit("Publish the release branch", "--space", "release", "--agent", "Release")
	w.asked(d.push)
	d.question = w.submit("Move invoices to the new tax rules", "--space", "tax", "--agent", "Billing")
	w.asked(d.question)
	w.held("Make the checkout tests pass")
	return d
}

func TestConsole(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	for _, step := range []struct {
		name  string
		check func(dashboard)
	}{
		{"conversation", dashboard.conversation}, {"tickets", dashboard.tickets}, {"every page on every screen", dashboard.screens}, {"Firefox", dashboard.inFirefox},
		{"what needs me", dashboard.needs},
		{"an approval", dashboard.approval}, {"a run", dashboard.runPage}, {"bulk retry", dashboard.bulkRetry}, {"goals", dashboard.goals}, {"a proposal", dashboard.proposal},
		{"a new run", dashboard.newRun}, {"a second tab", dashboard.secondTab}, {"markup stays text", dashboard.markup},
		{"a long transcript", dashboard.longTranscript}, {"the Temporal UI", dashboard.temporalUI}, {"guards", dashboard.guards},
	} {
		t.Run(step.name, func(t *testing.T) {
			sub := d
			sub.world = d.in(t)
			step.check(sub)
		})
	}
	d.controlAcrossRestart()
	d.member()
}

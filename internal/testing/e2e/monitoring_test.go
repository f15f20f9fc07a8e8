package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

// probe gets a path outside the API.
func (w *world) probe(token, path string) (status int, answer string) {
	w.t.Helper()
	announced, _ := w.home.Server()
	return w.exchange(token, http.MethodGet, announced.URL+path, "")
}

func TestMonitoring(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{serverEnv: []string{"DISPATCH_LOG_FORMAT=json"}, script: `
scenes:
  - when: CASE-ask
    steps: [{calls: [{name: ask_user, arguments: {question: Which}}]}]
  - when: CASE-hang
    steps: [{text: Wait for it., hold: never}]
  - when: CASE-work
    steps: [{text: Done., usage: {input: 700, output: 30}}]
`})
	asking := w.submit("CASE-ask", "--approvals", "wait")
	w.asked(asking)
	w.signal(syscall.SIGTERM)
	w.start()
	w.submit("CASE-work", "--space", w.log(asking).SpaceID) // it waits its turn
	done := w.run("CASE-work")
	file, err := os.ReadFile(w.home.Path("metrics-token"))
	w.check(err)
	reader := strings.TrimSpace(string(file))
	_, scrape := w.probe(reader, "/metrics")
	w.mentions("the metrics", scrape, `dispatch_tokens_total{kind="input"} 700`+"\n", `dispatch_tokens_total{kind="output"} 30`+"\n",
		`dispatch_run_phase_seconds_count{phase="agent"} 1`)
	w.expect(w.run("CASE-hang", "--silence", "1s"), run.Errored, run.Stalled, run.SilentRun)

	_, scrape = w.probe(reader, "/metrics")
	for _, line := range []string{
		`runs_accepted_total 3`, `runs_closed_total{family="none",outcome="delivered"} 1`, `runs_closed_total{family="silentRun",outcome="failed"} 1`,
		`runs_open{status="pending"} 1`, `runs_open{status="running"} 1`, `watchdog_firings_total 1`, `reattachments_total 1`, `approvals_waiting 1`,
		`run_phase_seconds_count{phase="provision"} 2`, `run_phase_seconds_count{phase="save"} 2`, `dependency_up{dependency="temporal"} 1`,
	} {
		w.mentions("the metrics", scrape, "\ndispatch_"+line+"\n")
	}
	if zero := regexp.MustCompile(`(?m)^dispatch_(queue_age|spend|disk|pool_claims_total\{hit="false)\S* 0$`).FindString(scrape); zero != "" {
		t.Error(zero)
	}
	if strings.Contains(scrape, done.ID) || strings.Contains(scrape, done.SpaceID) {
		t.Error("a label holds an id")
	}

	t.Run("who may call what", func(t *testing.T) {
		w := w.in(t)
		owner, err := w.home.Token()
		w.check(err)
		for token, want := range map[string]int{"": 401, "wrong": 401, w.dispatch("users", "add", "bob"): 403, owner: 200, reader: 200} {
			if status, _ := w.probe(token, "/metrics"); status != want {
				t.Errorf("/metrics with %q: got %d, want %d", token, status, want)
			}
		}
		if status, _ := w.probe(reader, "/v1/status"); status != http.StatusUnauthorized {
			t.Errorf("the metrics token got %d from the API", status)
		}
		for _, path := range []string{"/healthz", "/readyz"} {
			if status, answer := w.probe("", path); status != http.StatusOK || answer != "" {
				t.Errorf("%s: %d %q", path, status, answer)
			}
		}
	})

	t.Run("the rules, the dashboard and the manual name real metrics", func(t *testing.T) {
		for _, name := range []string{"deploy/monitoring/alerts.yml", "deploy/monitoring/dashboard.json", "docs/operations.md"} {
			text, err := os.ReadFile(filepath.Join(testenv.Root(), name))
			w.in(t).check(err)
			metrics := regexp.MustCompile(`\b(dispatch|temporal|go|process)_\w+`).FindAllString(string(text), -1)
			if len(metrics) == 0 {
				t.Errorf("%s names no metric", name)
			}
			for _, metric := range metrics {
				if !regexp.MustCompile(`(?m)^(# TYPE )?` + metric + `[ {]`).MatchString(scrape) {
					t.Errorf("%s names %s, which is not served", name, metric)
				}
			}
		}
	})

	t.Run("promtool accepts the rules and the dashboard's queries", func(t *testing.T) {
		w := w.in(t)
		promtool, dir := testenv.Tool(t, "promtool"), filepath.Join(testenv.Root(), "deploy", "monitoring")
		var dashboard struct {
			Panels []struct{ Targets []struct{ Expr string } }
		}
		text, err := os.ReadFile(filepath.Join(dir, "dashboard.json"))
		w.check(err)
		w.check(json.Unmarshal(text, &dashboard))
		rules := "groups:\n- name: dashboard\n  rules:\n"
		for _, panel := range dashboard.Panels {
			for _, target := range panel.Targets {
				rules += "  - record: query\n    expr: |\n      " + strings.ReplaceAll(target.Expr, "$__rate_interval", "5m") + "\n"
			}
		}
		w.must(w.command(promtool, "check", "rules", "--lint=none", filepath.Join(dir, "alerts.yml"), w.write("queries.yml", rules)))
		w.must(w.command(promtool, "check", "config", "--syntax-only", filepath.Join(dir, "..", "compose", "prometheus.yml")))
	})

	t.Run("the log follows a run, without the SDK's noise", func(t *testing.T) {
		var turns []string
		for line := range strings.Lines(w.serverLog()) {
			var entry struct{ Msg, Run string }
			if err := json.Unmarshal([]byte(line), &entry); err != nil || strings.Contains(line, "context canceled") || strings.HasSuffix(entry.Msg, " Worker") {
				t.Errorf("the log has %s", line)
			}
			if entry.Run == done.ID && strings.HasPrefix(entry.Msg, "run ") {
				turns = append(turns, entry.Msg)
			}
		}
		if !slices.Equal(turns, []string{"run accepted", "run launched", "run closed"}) {
			t.Errorf("the log says of the run: %q", turns)
		}
	})
}

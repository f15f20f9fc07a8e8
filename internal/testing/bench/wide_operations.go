//go:build linux

package main

import (
	"crypto/rand"
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"strings"

	"go.temporal.io/api/workflowservice/v1"

	"github.com/dispatch/dispatch/internal/temporal/contract"
	pipeline "github.com/dispatch/dispatch/starter"
)

// operation is one thing that a user does, through one interface.
type operation struct {
	through, name string
	repeatable    bool
	do            func(*scene)
}

// operations are timed in this order, so those that change the run's space or the repo come last.
// In them, RUN and SPACE stand for the scene's, STEP for the middle step of that run, and FILE for a new file.
var operations = []operation{
	reads("ls"),
	reads("show RUN"),
	reads("events RUN"),
	reads("steps RUN"),
	reads("tree RUN"),
	reads("prompt RUN"),
	reads("diff RUN"),
	reads("diff RUN --step STEP"),
	reads("compare RUN"),
	reads("space ls"),
	reads("space messages SPACE"),
	reads("memory search anything"),
	reads("agents"),
	reads("approvals"),
	reads("models"),
	reads("hosts"),
	reads("goal ls"),
	reads("trigger ls"),
	reads("feed"),
	reads("costs"),
	reads("df"),
	reads("export"),
	reads("policy explain git push"),
	reads("record RUN -o FILE"),
	gets("API", "runs", "runs"),
	gets("API", "runs?status=not-delivered", "runs?status=not-delivered"),
	gets("API", "runs/RUN", "runs/RUN"),
	gets("API", "runs/RUN/events", "runs/RUN/events"),
	gets("API", "runs/RUN/diff", "runs/RUN/diff"),
	gets("console", "the overview", "viewer", "agents", "approvals", "goals", "spaces", "runs?status=running&limit=200", "runs?status=pending&limit=200", "runs?since=7d&limit=200"),
	gets("console", "a run", "runs/RUN", "runs/RUN/events", "runs/RUN/lineage", "runs/RUN/steps"),
	gets("console", "a run's review", "runs/RUN/work", "runs/RUN/diff"),
	gets("console", "a space", "spaces/SPACE", "spaces/SPACE/messages", "runs?space=SPACE"),
	gets("console", "the costs", "costs?by=day", "costs?by=agent", "budget"),
	{"Temporal", "query a run's status", true, queryStatus},
	{"Temporal", "find a run's workflow", true, findWorkflow},
	{"Temporal", "run, to its result", false, runThroughTemporal},
	{"API", "run, to its result", false, func(s *scene) { s.await(s.submitAs(modelKey, s.shortTask())) }},
	changes("run PROMPT"),
	changes("run --space SPACE PROMPT"),
	changes("run --attempts 2 PROMPT"),
	changes("fork RUN --step STEP PROMPT"),
	changes("replay RUN"),
	changes("bisect RUN --check CHECK"),
	changes("memory add PROMPT"),
	changes("ticket new PROMPT"),
	changes("followup add SPACE PROMPT --in 1h"),
	changes("fetch RUN"),
	changes("sync RUN"),
	changes("land RUN"),
	changes("space rm SPACE --force"),
}

// fill replaces the placeholders in a route, or in one argument of a command.
func (s *scene) fill(text string) string {
	return strings.NewReplacer(
		"RUN", s.run.ID,
		"SPACE", s.run.SpaceID,
		"STEP", strconv.Itoa(s.size.steps/2+1),
		"FILE", filepath.Join(s.dir, rand.Text()),
		"PROMPT", forkTask,
		"CHECK", "test ! -e added",
	).Replace(text)
}

// changes is a command of the CLI that is run once.
func changes(command string) operation {
	return operation{through: "CLI", name: command, do: func(s *scene) {
		args := strings.Fields(command)
		for i, arg := range args {
			args[i] = s.fill(arg)
		}
		output(s.dispatch(s.repo, args...))
	}}
}

// reads is a command of the CLI that can be repeated.
func reads(command string) operation {
	op := changes(command)
	op.repeatable = true
	return op
}

// gets reads routes of the API, one after the other.
func gets(through, name string, routes ...string) operation {
	return operation{through: through, name: name, repeatable: true, do: func(s *scene) {
		for _, route := range routes {
			if err := s.api.Download(s.ctx, s.fill(route), io.Discard); err != nil {
				check(fmt.Errorf("get %s: %w", route, err))
			}
		}
	}}
}

func queryStatus(s *scene) {
	var status pipeline.Status
	check(must(s.cluster.QueryWorkflow(s.ctx, s.run.WorkflowID, "", pipeline.QueryStatus)).Get(&status))
}

func findWorkflow(s *scene) {
	query := fmt.Sprintf("%s = '%s'", contract.AttributeRun, s.run.ID)
	found := must(s.cluster.ListWorkflow(s.ctx, &workflowservice.ListWorkflowExecutionsRequest{Query: query}))
	if len(found.GetExecutions()) != 1 {
		check(fmt.Errorf("%d workflows match %s", len(found.GetExecutions()), query))
	}
}

func runThroughTemporal(s *scene) {
	check(must(pipeline.Start(s.ctx, s.cluster, rand.Text(), s.shortTask())).Get(s.ctx, nil))
}

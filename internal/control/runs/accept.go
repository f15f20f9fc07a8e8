package runs

import (
	"cmp"
	"context"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/control/roster"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/directive"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/schema"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

// intake is a message on its way in.
type intake struct {
	request run.Request
	caller  Caller
	// only, if set, is the start of the one run that the message must make.
	only *run.Run
	// steer lets the message go to the space's live run.
	steer   bool
	receipt automation.Receipt
}

// Send takes in a person's message: it carries out its command, or hands it to each agent that it is for.
// With steer it goes to the live run if agent, mode and acting user are the same; otherwise it waits its turn.
// Once Send returns, the runs happen whatever crashes.
func (s *Service) Send(ctx context.Context, request run.Request, caller Caller, steer bool) (automation.Receipt, error) {
	in := &intake{request: request, caller: caller, steer: steer}
	err := s.takeIn(ctx, in)
	return in.receipt, err
}

// Accept is Send for a message that must make exactly one run.
func (s *Service) Accept(ctx context.Context, request run.Request, caller Caller) (run.Run, error) {
	r := NewRun(uuid.NewString(), run.WakeUserMessage)
	err := s.takeIn(ctx, &intake{request: request, caller: caller, only: &r})
	return r, err
}

func (s *Service) takeIn(ctx context.Context, in *intake) error {
	if err := in.request.Validate(); err != nil {
		return err
	}
	if _, err := schema.Compile(in.request.OutputSchema); err != nil {
		return err
	}
	return s.DB.Write(ctx, func(tx *store.Tx) error {
		user, err := spaceUserOf(ctx, tx.Reader, in.request, in.caller)
		if err != nil {
			return err
		}
		space, err := FindOrAddSpace(ctx, tx, in.request, user)
		if err != nil {
			return err
		}
		in.receipt = automation.Receipt{SpaceID: space.ID, SpaceName: space.Name}
		return LockSpace(ctx, tx, space.ID, func(tx SpaceTx) error { return s.route(ctx, tx, in) })
	})
}

// route answers a command that needs no agent, and hands any other message to those that it is for.
func (s *Service) route(ctx context.Context, tx SpaceTx, in *intake) error {
	if err := s.Automation.CheckTicket(ctx, tx, in.request.TicketID); err != nil {
		return err
	}
	m, d, err := ReadMessage(tx.Workspace, in.caller.Name, in.request.Prompt)
	if err != nil {
		return err
	}
	switch {
	case d.Kind == directive.Plan:
		in.request.Mode = run.PlanMode
	case d.Kind == directive.Compact && in.request.Space == "":
		return run.Invalidf("/compact needs the space whose conversation it summarises: name that with --space, or use --continue")
	case d.Kind == directive.Compact:
		in.caller.Automatic = true // a model that is chosen for the summary is not the space's from then on
	}
	tx.Space.Mode = cmp.Or(in.request.Mode, tx.Space.Mode) // even with a message that makes no run
	in.receipt.Note, err = tx.obey(ctx, d)
	switch {
	case err != nil:
		return err
	case in.receipt.Note != "" && in.only != nil:
		return run.Invalidf("this /%s makes no run: send it with `dispatch send`", d.Kind)
	case in.receipt.Note != "":
		return nil
	}
	agents, err := tx.Addressees(ctx, in.request)
	switch {
	case err != nil:
		return err
	case d.IsGoal() && (in.only != nil || len(agents) > 1):
		return run.Invalidf("/%s is a series of runs by one agent: send it to one, with `dispatch run` or POST /v1/messages", d.Kind)
	case in.only != nil || d.Kind == directive.Compact:
		agents = agents[:1]
	}
	for _, agent := range agents {
		if err := s.hand(ctx, tx, in, agent, m, d); err != nil {
			return err
		}
		m.Unlisted = true // the conversation shows the message once
	}
	return nil
}

// hand gives a message to one agent: as a goal, as a word to its live run, or as a new run.
func (s *Service) hand(ctx context.Context, tx SpaceTx, in *intake, agent team.Agent, m run.Message, d directive.Directive) error {
	r := cmp.Or(in.only, new(NewRun(uuid.NewString(), run.WakeUserMessage)))
	if err := s.Configure(ctx, tx, r, agent, in.request, in.caller); err != nil {
		return err
	}
	live, busy, err := holder(ctx, tx.Reader, tx.Space.ID)
	switch {
	case err != nil:
		return err
	case d.IsGoal():
		goal, err := s.Automation.BeginGoal(ctx, tx, *r, m, d, in.caller)
		in.receipt.Goal = &goal
		return err
	case d.Kind == directive.Compact:
		m = compacting(r, m.Author, d.Text)
	case in.steer && busy && standsInFor(live, *r):
		m.ID, in.receipt.Steered = uuid.NewString(), append(in.receipt.Steered, live.Log)
		return tx.queue(ctx, live, m)
	}
	err = s.Start(ctx, tx, r, m, in.caller)
	in.receipt.Runs = append(in.receipt.Runs, r.Log)
	return err
}

// standsInFor reports whether a live run can take the message that would otherwise start r.
func standsInFor(live, r run.Run) bool {
	if r.Terms.Ceiling.BudgetID != "" { // the message has a budget of its own, which the live run would ignore
		return false
	}
	return live.AgentID == r.AgentID && live.Mode == r.Mode && live.ActingUserID == r.ActingUserID && live.StoppedBy == "" && !live.Compaction
}

// Addressees is the agent that a request names, or else those that it mentions, or else the space's default one.
func (tx SpaceTx) Addressees(ctx context.Context, request run.Request) ([]team.Agent, error) {
	if request.Agent != "" {
		agent, err := FindAgent(ctx, tx.Reader, tx.Workspace.ID, request.Agent)
		if err == nil && tx.Space.Turns == 0 {
			tx.Space.AgentID = agent.ID
		}
		return []team.Agent{agent}, err
	}
	agents, err := tx.Mentioned(ctx, request.Prompt)
	if err != nil || len(agents) > 0 {
		return agents, err
	}
	agent, err := tx.Agent(ctx, tx.Workspace.ID, tx.Space.AgentID)
	if err == nil && agent.Retired {
		agent, err = tx.Agent(ctx, tx.Workspace.ID, tx.Workspace.DefaultAgentID)
	}
	return []team.Agent{agent}, err
}

// Mentioned returns the workspace's agents that a text mentions as @name.
func (tx SpaceTx) Mentioned(ctx context.Context, text string) (mentioned []team.Agent, err error) {
	agents, err := roster.Agents(ctx, tx.Reader, tx.Workspace.ID)
	names, byName := make([]string, len(agents)), map[string]team.Agent{}
	for i, agent := range agents {
		names[i], byName[agent.Name] = agent.Name, agent
	}
	for _, name := range directive.Mentions(text, names) {
		mentioned = append(mentioned, byName[name])
	}
	return mentioned, err
}

package runs

import (
	"context"
	"reflect"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/control/roster"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/directive"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/schema"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

// intake is one message while it is being accepted.
type intake struct {
	request run.Request
	caller  Caller
	// single is set if the message must make exactly one run. It has that run's ids, and is filled in on the way.
	single *run.Run
	// maySteer lets the message go to the space's live run, in place of a new one.
	maySteer bool

	// from is set for a fork.
	from *source
	// message and command are the request's prompt, once it has been parsed.
	message run.Message
	command directive.Directive
	// receipt collects what became of the message.
	receipt automation.Receipt
}

// Send accepts a person's message: it carries out the message's command, or hands it to each agent that it is for.
// With steer, the message goes to the space's live run if that has the same agent, mode and acting user. Otherwise
// it makes a run that waits its turn. Once Send has returned, those runs will happen, even if the server crashes.
func (s *Service) Send(ctx context.Context, request run.Request, caller Caller, steer bool) (automation.Receipt, error) {
	in := &intake{request: request, caller: caller, maySteer: steer}
	err := s.takeIn(ctx, in)
	return in.receipt, err
}

// Accept is Send for a message that must make exactly one run. It returns that run.
func (s *Service) Accept(ctx context.Context, request run.Request, caller Caller) (run.Run, error) {
	r := NewRun(uuid.NewString(), run.WakeUserMessage)
	err := s.takeIn(ctx, &intake{request: request, caller: caller, single: &r})
	return r, err
}

// takeIn validates a message, finds or makes its space, and routes it there, all in one transaction.
func (s *Service) takeIn(ctx context.Context, in *intake) error {
	if err := in.request.Validate(); err != nil {
		return err
	}
	if err := in.prepare(ctx, s.DB.Reader); err != nil {
		return err
	}
	return s.DB.Write(ctx, func(tx *store.Tx) error {
		_, err := s.routeToSpace(ctx, tx, in, FindOrAddSpace)
		return err
	})
}

// spaceFunc returns the space for a request, which it may have made.
type spaceFunc func(context.Context, *store.Tx, run.Request, SpaceUser) (run.Space, error)

// routeToSpace routes a message in the space that spaceOf gives it or, if it is a fork, in a new one. It returns that space.
func (s *Service) routeToSpace(ctx context.Context, tx *store.Tx, in *intake, spaceOf spaceFunc) (run.Space, error) {
	user, err := spaceUserOf(ctx, tx.Reader, in.request, in.caller)
	if err != nil {
		return run.Space{}, err
	}
	if in.from != nil {
		spaceOf = in.from.addSpace
	}
	space, err := spaceOf(ctx, tx, in.request, user)
	if err != nil {
		return run.Space{}, err
	}
	in.receipt = automation.Receipt{SpaceID: space.ID, SpaceName: space.Name}
	return space, LockSpace(ctx, tx, space.ID, func(tx SpaceTx) error { return s.route(ctx, tx, in) })
}

// prepare does what is too slow for the transaction. It checks the request's schema. If the request forks,
// it finds that step, and completes the request from that run.
func (in *intake) prepare(ctx context.Context, db store.Reader) (err error) {
	if _, err := schema.Compile(in.request.OutputSchema); err != nil {
		return err
	}
	if in.request.Fork == nil {
		return nil
	}
	if in.from, err = findSource(ctx, db, in.request, in.caller); err != nil {
		return err
	}
	return in.from.complete(ctx, db, &in.request)
}

// route answers a command that needs no agent, and hands any other message to the agents that it is for.
func (s *Service) route(ctx context.Context, tx SpaceTx, in *intake) error {
	if err := s.Automation.CheckTicket(ctx, tx, in.request.TicketID); err != nil {
		return err
	}
	if in.from != nil {
		if err := in.from.copyConversation(ctx, tx); err != nil {
			return err
		}
	}
	if err := in.parse(tx.Workspace); err != nil {
		return err
	}
	if err := tx.Attach(ctx, &in.message, in.request.Attachments); err != nil {
		return err
	}
	// The mode changes even if the message makes no run.
	if in.request.Mode != "" {
		tx.Space.Mode = in.request.Mode
	}

	answer, err := tx.answerCommand(ctx, in.command)
	if err != nil {
		return err
	}
	if answer != "" {
		in.receipt.Note = answer
		if in.single != nil {
			return run.Invalidf("this /%s makes no run: send it with `dispatch send`", in.command.Kind)
		}
		return nil
	}

	if err := tx.checkAddress(ctx, in); err != nil {
		return err
	}
	agents, err := tx.Addressees(ctx, in.request)
	if err != nil {
		return err
	}
	if in.command.IsGoal() && (in.single != nil || len(agents) > 1) {
		return run.Invalidf("/%s is a series of runs by one agent: send it to one, with `dispatch run` or POST /v1/messages", in.command.Kind)
	}
	if in.single != nil || in.command.Kind == directive.Compact {
		agents = agents[:1]
	}
	for _, agent := range agents {
		if err := s.handTo(ctx, tx, in, agent); err != nil {
			return err
		}
		// Each agent gets a copy of the message, and the conversation shows only the first.
		in.message.Unlisted = true
	}
	return nil
}

// checkAddress refuses a person's message that opens with an agent's mistyped name.
func (tx SpaceTx) checkAddress(ctx context.Context, in *intake) error {
	if in.request.Agent != "" || in.caller.Unattended || in.caller.Automatic {
		return nil
	}
	agents, err := roster.Agents(ctx, tx.Reader, tx.Workspace.ID)
	if err != nil {
		return err
	}
	var names []string
	for _, agent := range agents {
		names = append(names, agent.Name)
	}
	return directive.CheckAddress(in.request.Prompt, names)
}

// parse reads the command in the request's prompt, and applies what the command implies for the request.
func (in *intake) parse(workspace team.Workspace) error {
	var err error
	in.message, in.command, err = ReadMessage(workspace, in.caller.Name, in.request.Prompt)
	if err != nil {
		return err
	}
	switch in.command.Kind {
	case directive.Plan:
		in.request.Mode = run.PlanMode
	case directive.Compact:
		if in.request.Space == "" {
			return run.Invalidf("/compact needs the space whose conversation it summarises: name that with --space, or use --continue")
		}
		// A model that is chosen for the summary must not become the space's model.
		in.caller.Automatic = true
	}
	return nil
}

// handTo gives a message to one agent: as a goal, as a steering message for its live run, or as a new run.
func (s *Service) handTo(ctx context.Context, tx SpaceTx, in *intake, agent team.Agent) error {
	r := in.single
	if r == nil {
		r = new(NewRun(uuid.NewString(), run.WakeUserMessage))
	}
	if err := s.Configure(ctx, tx, r, agent, in.request, in.caller); err != nil {
		return err
	}
	if in.from != nil && len(in.receipt.Runs) == 0 {
		if err := in.from.mark(ctx, tx, r); err != nil {
			return err
		}
	}
	live, busy, err := holder(ctx, tx.Reader, tx.Space.ID)
	if err != nil {
		return err
	}

	message := in.message
	switch {
	case in.command.IsGoal():
		goal, err := s.Automation.BeginGoal(ctx, tx, *r, message, in.command, in.caller)
		if err != nil {
			return err
		}
		in.receipt.Goal = &goal
		in.receipt.Warnings, err = s.Warnings(ctx, tx.Reader, *r, true)
		return err
	case in.command.Kind == directive.Compact:
		message = makeCompaction(r, message.Author, in.command.Text)
	case in.maySteer && busy && canStandInFor(live, *r):
		message.ID = uuid.NewString()
		in.receipt.Steered = append(in.receipt.Steered, live.Log)
		return tx.queueMessage(ctx, live, message)
	}
	err = s.Start(ctx, tx, r, message, in.caller)
	in.receipt.Runs = append(in.receipt.Runs, r.Log)
	return err
}

// canStandInFor reports whether a live run can take the message that would otherwise start the wanted run.
func canStandInFor(live, wanted run.Run) bool {
	// The live run would ignore a budget that came with the message.
	if wanted.Terms.Ceiling.BudgetID != "" {
		return false
	}
	// So it would another check, or work to merge.
	otherCheck := wanted.Terms.Check != "" && wanted.Terms.Check != live.Terms.Check
	if otherCheck || (wanted.Terms.NoCheck && !live.Terms.NoCheck) || len(wanted.Terms.Absorb) > 0 {
		return false
	}
	// Nor can a sandbox that is running get new variables or ports.
	asked := wanted.Terms.Environment
	asked.Folder = live.Terms.Environment.Folder
	if asked.AddsToSandbox() && !reflect.DeepEqual(asked, live.Terms.Environment) {
		return false
	}
	if !live.May(run.OpTakeMessage) || live.Compaction {
		return false
	}
	return live.AgentID == wanted.AgentID && live.Mode == wanted.Mode && live.ActingUserID == wanted.ActingUserID
}

// Addressees returns the agents that a request is for: the one that it names, or else those that its prompt mentions,
// or else the space's default agent. An agent that is named before the space's first run becomes its default agent.
func (tx SpaceTx) Addressees(ctx context.Context, request run.Request) ([]team.Agent, error) {
	if request.Agent != "" {
		agent, err := FindAgent(ctx, tx.Reader, tx.Workspace.ID, request.Agent)
		if err != nil {
			return nil, err
		}
		if tx.Space.Turns == 0 {
			tx.Space.AgentID = agent.ID
		}
		return []team.Agent{agent}, nil
	}

	mentioned, err := tx.Mentioned(ctx, request.Prompt)
	if err != nil {
		return nil, err
	}
	if len(mentioned) > 0 {
		return mentioned, nil
	}

	agent, err := tx.defaultAgent(ctx)
	if err != nil {
		return nil, err
	}
	return []team.Agent{agent}, nil
}

// defaultAgent returns the space's default agent or, if that has been retired, the workspace's.
func (tx SpaceTx) defaultAgent(ctx context.Context) (team.Agent, error) {
	agent, err := tx.Agent(ctx, tx.Workspace.ID, tx.Space.AgentID)
	if err != nil {
		return agent, err
	}
	if agent.Retired {
		return tx.Agent(ctx, tx.Workspace.ID, tx.Workspace.DefaultAgentID)
	}
	return agent, nil
}

// Mentioned returns the workspace's agents that a text mentions as @name.
func (tx SpaceTx) Mentioned(ctx context.Context, text string) ([]team.Agent, error) {
	agents, err := roster.Agents(ctx, tx.Reader, tx.Workspace.ID)
	if err != nil {
		return nil, err
	}
	var names []string
	byName := map[string]team.Agent{}
	for _, agent := range agents {
		names = append(names, agent.Name)
		byName[agent.Name] = agent
	}
	var mentioned []team.Agent
	for _, name := range directive.Mentions(text, names) {
		mentioned = append(mentioned, byName[name])
	}
	return mentioned, nil
}

package lifecycle

import (
	"cmp"
	"context"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/directive"
	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/schema"
	"github.com/dispatch/dispatch/internal/store"
)

// delivery says how a message is to be taken in.
type delivery struct {
	// only, if set, is the start of the one run that the message must make.
	only *run.Run
	// steer lets the message go to the space's live run.
	steer bool
}

// Send takes in a person's message: it carries out its command, or hands it to each agent that it is for.
// With steer it goes to the live run if agent, mode and acting user are the same; otherwise it waits its turn.
// Once Send returns, the runs happen whatever crashes.
func (s *Service) Send(ctx context.Context, request run.Request, caller Caller, steer bool) (run.Receipt, error) {
	return s.send(ctx, request, caller, delivery{steer: steer})
}

// Accept is Send for a message that must make exactly one run.
func (s *Service) Accept(ctx context.Context, request run.Request, caller Caller) (run.Run, error) {
	r := fresh(uuid.NewString(), run.WakeUserMessage)
	_, err := s.send(ctx, request, caller, delivery{only: &r})
	return r, err
}

func fresh(id string, reason run.WakeReason) run.Run {
	return run.Run{Log: run.Log{ID: id, WorkflowID: run.WorkflowID(id), WakeReason: reason}}
}

func (s *Service) send(ctx context.Context, request run.Request, caller Caller, how delivery) (receipt run.Receipt, err error) {
	if err := request.Validate(); err != nil {
		return receipt, err
	}
	if _, err := schema.Compile(request.OutputSchema); err != nil {
		return receipt, err
	}
	err = s.DB.Write(ctx, func(tx *store.Tx) error {
		space, err := findOrAddSpace(ctx, tx, request)
		if err != nil {
			return err
		}
		receipt = run.Receipt{SpaceID: space.ID, SpaceName: space.Name}
		return lock(ctx, tx, space.ID, func(tx locked) error { return s.intake(ctx, tx, request, caller, how, &receipt) })
	})
	return receipt, err
}

func (s *Service) intake(ctx context.Context, tx locked, request run.Request, caller Caller, how delivery, receipt *run.Receipt) error {
	m, d, err := tx.read(request.Prompt, caller)
	if err != nil {
		return err
	}
	if d.Kind == directive.Plan {
		tx.space.Mode, request.Mode = run.PlanMode, run.PlanMode
	}
	if receipt.Note, err = tx.obey(ctx, d); err != nil || receipt.Note != "" {
		if err == nil && how.only != nil {
			err = run.Invalidf("/%s makes no run: send it with `dispatch send`", d.Kind)
		}
		return err
	}
	agents, err := tx.addressees(ctx, request)
	if err != nil {
		return err
	}
	for _, agent := range agents {
		r := cmp.Or(how.only, new(fresh(uuid.NewString(), run.WakeUserMessage)))
		if err := s.fill(ctx, tx, r, agent, request, caller); err != nil {
			return err
		}
		if d.Kind == directive.Goal || d.Kind == directive.Loop {
			if how.only != nil || len(agents) > 1 {
				return run.Invalidf("/%s is a series of runs by one agent: send it to one, with `dispatch run` or POST /v1/messages", d.Kind)
			}
			goal, err := s.beginGoal(ctx, tx, *r, m, d, caller)
			receipt.Goal = &goal
			return err
		}
		live, busy, err := holder(ctx, tx.Reader, tx.space.ID)
		switch {
		case err != nil:
		case how.steer && busy && live.AgentID == r.AgentID && live.Mode == r.Mode && live.ActingUserID == r.ActingUserID && live.StoppedBy == "":
			m.ID = uuid.NewString()
			receipt.Steered, err = append(receipt.Steered, live.Log), tx.queue(ctx, live, m)
		default:
			err = s.start(ctx, tx, r, m, caller)
			receipt.Runs = append(receipt.Runs, r.Log)
		}
		if err != nil || how.only != nil {
			return err
		}
		m.Unlisted = true // the conversation shows the message once
	}
	return nil
}

// addressees is the agent that a request names, or else those that it mentions, or else the space's default one.
func (tx locked) addressees(ctx context.Context, request run.Request) ([]run.Agent, error) {
	if request.Agent != "" {
		agent, err := FindAgent(ctx, tx.Reader, tx.workspace.ID, request.Agent)
		if err == nil && tx.space.Turns == 0 {
			tx.space.AgentID = agent.ID
		}
		return []run.Agent{agent}, err
	}
	agents, err := tx.mentioned(ctx, request.Prompt)
	if err != nil || len(agents) > 0 {
		return agents, err
	}
	agent, err := tx.Agent(ctx, tx.workspace.ID, tx.space.AgentID)
	if err == nil && agent.Retired {
		agent, err = tx.Agent(ctx, tx.workspace.ID, tx.workspace.DefaultAgentID)
	}
	return []run.Agent{agent}, err
}

func (tx locked) mentioned(ctx context.Context, text string) (mentioned []run.Agent, err error) {
	agents, err := Team(ctx, tx.Reader, tx.workspace.ID)
	names, byName := make([]string, len(agents)), map[string]run.Agent{}
	for i, agent := range agents {
		names[i], byName[agent.Name] = agent.Name, agent
	}
	for _, name := range directive.Mentions(text, names) {
		mentioned = append(mentioned, byName[name])
	}
	return mentioned, err
}

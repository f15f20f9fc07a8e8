package server

import (
	"context"
	"time"

	"github.com/dispatch/dispatch/internal/control/ledger"
	"github.com/dispatch/dispatch/internal/control/roster"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/core/teamfile"
)

func (s *server) exportTeam(ctx context.Context, _ *Request) (teamfile.Team, error) {
	return roster.Export(ctx, s.DB.Reader)
}

type applyTeamInput struct {
	Request
	DryRun bool `query:"dryRun" doc:"true changes nothing."`
	Body   teamfile.Team
}

func (s *server) applyTeam(ctx context.Context, in *applyTeamInput) ([]teamfile.Change, error) {
	return s.Intake.ApplyTeam(ctx, in.Body, in.DryRun)
}

func (s *server) listRepos(ctx context.Context, in *InWorkspace) ([]string, error) {
	workspace, err := s.findWorkspace(ctx, in.user, in.Workspace)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, repo := range workspace.Repos {
		names = append(names, repo.Name)
	}
	return names, nil
}

func (s *server) listAgents(ctx context.Context, in *InWorkspace) ([]team.Presence, error) {
	workspace, err := s.findWorkspace(ctx, in.user, in.Workspace)
	if err != nil {
		return nil, err
	}
	return roster.VisiblePresence(ctx, s.DB.Reader, s.view(in.user), workspace)
}

type costsInput struct {
	InWorkspace
	By    string `query:"by" doc:"What to sum by, as for the --by flag of dispatch costs. The default is agent."`
	Since string `query:"since" doc:"How far back, as in 90m, 12h or 7d."`
}

func (s *server) getCosts(ctx context.Context, in *costsInput) ([]run.Cost, error) {
	workspace, err := s.findWorkspace(ctx, in.user, in.Workspace)
	if err != nil {
		return nil, err
	}
	query := ledger.CostQuery{WorkspaceID: workspace.ID, UserID: in.user.ID, GroupBy: in.By}
	if in.Since != "" {
		query.Since = new(run.Duration)
		if err := query.Since.UnmarshalText([]byte(in.Since)); err != nil {
			return nil, err
		}
	}
	return ledger.Costs(ctx, s.DB.Reader, query)
}

func (s *server) getBudget(ctx context.Context, in *InWorkspace) (team.Standing, error) {
	workspace, err := s.findWorkspace(ctx, in.user, in.Workspace)
	if err != nil {
		return team.Standing{}, err
	}
	return ledger.MonthlyStanding(ctx, s.DB.Reader, workspace, time.Now())
}

func (s *server) listIncidents(ctx context.Context, in *InWorkspace) ([]automation.Incident, error) {
	workspace, err := s.findWorkspace(ctx, in.user, in.Workspace)
	if err != nil {
		return nil, err
	}
	return s.Automations.Incidents(ctx, s.view(in.user), workspace.ID)
}

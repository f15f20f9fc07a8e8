package runs

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/core/catalog"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// Warnings returns a configured run's warnings, and adds what about its models will not work as its request may expect.
// budgeted is set if the run is known to have a budget that its terms do not show.
func (s *Service) Warnings(ctx context.Context, db store.Reader, r run.Run, budgeted bool) ([]string, error) {
	var models []run.Model
	if !r.ModelUnconfirmed {
		models = append(models, r.Model)
	}
	for _, fallback := range r.Fallbacks {
		if _, model := fallback.Split(); !slices.Contains(models, model) {
			models = append(models, model)
		}
	}

	warnings := slices.Clone(r.Warnings)
	warn := func(warning string) {
		if warning != "" && !slices.Contains(warnings, warning) {
			warnings = append(warnings, warning)
		}
	}
	for _, model := range models {
		entry := s.Catalog.Lookup(model)
		if entry.Price == nil && !budgeted {
			var err error
			if budgeted, err = hasBudget(ctx, db, r); err != nil {
				return nil, err
			}
		}
		if entry.Price == nil && budgeted {
			rate := s.Catalog.Fallback()
			warn(fmt.Sprintf("%s has no known price. Unless its server states prices or costs, the budget is charged $%g for a million "+
				"tokens in and $%g for a million out. Add the price to prices.yaml in the data folder.", model, rate.Input, rate.Output))
		}
		if entry.Retired(time.Now()) {
			warn(fmt.Sprintf("%s was retired on %s. `dispatch models` lists others.", model, entry.Retires))
		}
		warn(effortWarning(model, entry, r.Effort))
	}
	return warnings, nil
}

func effortWarning(model run.Model, entry catalog.Entry, wanted run.Effort) string {
	switch used := entry.Effort(model, wanted); used {
	case wanted:
		return ""
	case "":
		return fmt.Sprintf("%s takes no level of effort, so it is not given one.", model)
	default:
		return fmt.Sprintf("%s has no effort %s, so it runs at %s.", model, wanted, used)
	}
}

// hasBudget reports whether a run's cost counts against any budget: its own, its agent's or its workspace's.
func hasBudget(ctx context.Context, db store.Reader, r run.Run) (bool, error) {
	if r.Terms.Ceiling.BudgetID != "" {
		return true, nil
	}
	workspace, err := db.Workspace(ctx, r.WorkspaceID)
	if err != nil {
		return false, err
	}
	agent, err := db.Agent(ctx, r.WorkspaceID, r.AgentID)
	if err != nil {
		return false, err
	}
	return workspace.MonthlyCents > 0 || agent.MonthlyCents > 0 || agent.BudgetPolicy != "", nil
}

// ConfirmModel settles the model of a run that had only a default, once its endpoint has been asked what it serves.
// It returns the run, and tells those who watch it, before the agent starts.
func (s *Service) ConfirmModel(ctx context.Context, r run.Run, model run.Model, why string) (run.Run, error) {
	r.Model = model
	r.ModelUnconfirmed = false
	err := s.DB.Write(ctx, func(tx *store.Tx) error {
		warnings, err := s.Warnings(ctx, tx.Reader, r, false)
		if err != nil {
			return err
		}
		events := []run.Event{run.Debug(run.CodeModel, "on %s, %s", model, why)}
		for _, warning := range warnings {
			if !slices.Contains(r.Warnings, warning) {
				events = append(events, run.Debug(run.CodeModel, "%s", warning))
			}
		}
		r, err = tx.UpdateRun(ctx, r.ID, func(r *run.Run) {
			r.Model = model
			r.ModelUnconfirmed = false
			r.Warnings = warnings
		})
		if err != nil {
			return err
		}
		return tx.Append(ctx, r.ID, events...)
	})
	if err != nil {
		return r, fmt.Errorf("record the run's model: %w", err)
	}
	return r, nil
}

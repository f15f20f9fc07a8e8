package teamfile

import (
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

func budgetFields(b *team.BudgetPolicy) fields {
	return fields{{"name", text(&b.Name)}, {"monthly", dollars(&b.MonthlyCents)}, {"softPercent", number(&b.SoftPercent)}, {"enforce", flag(&b.Enforce)}}
}

func dollars(cents *int64) binding {
	return scalar(func(written string) error {
		amount, err := strconv.ParseFloat(strings.TrimPrefix(written, "$"), 64)
		if err != nil {
			return run.Invalidf("%s is not a sum of dollars: write digits and perhaps a point, as in 1200 or 12.50", quoted(written))
		}
		*cents, err = run.Cents(amount)
		return err
	}, func() *yaml.Node {
		if *cents == 0 {
			return nil
		}
		return &yaml.Node{Kind: yaml.ScalarNode, Value: strconv.FormatFloat(float64(*cents)/100, 'f', -1, 64)}
	})
}

func flag(on *bool) binding {
	return scalar(func(written string) error {
		if yaml.Unmarshal([]byte(lower(written)), on) != nil {
			return run.Invalidf("%s is neither true nor false", quoted(written))
		}
		return nil
	}, func() *yaml.Node {
		if !*on {
			return nil
		}
		return &yaml.Node{Kind: yaml.ScalarNode, Value: "true"}
	})
}

func (c *checker) budgets(at place, w Workspace) {
	const maxCents = 1e9
	c.require(w.MonthlyCents >= 0 && w.MonthlyCents <= maxCents, at.key("monthlyBudget"), "a budget must be from 0 to 10000000 dollars")
	budgets := at.key("budgets")
	if !c.within(budgets, len(w.Budgets), MaxAgents) {
		return
	}
	names := namesOf(w.Budgets, func(b team.BudgetPolicy) string { return b.Name })
	c.distinct(budgets, "budget", namesOf(names, folded))
	for i, b := range w.Budgets {
		c.require(b.Name != "", budgets.index(i).key("name"), `the budget has no name: add "name: NAME"`)
		c.line(budgets.index(i).key("name"), b.Name)
		c.require(b.MonthlyCents >= 0 && b.MonthlyCents <= maxCents, budgets.index(i).key("monthly"), "a budget must be from 0 to 10000000 dollars")
		c.require(b.SoftPercent >= 0 && b.SoftPercent <= 100, budgets.index(i).key("softPercent"), "a percentage must be from 1 to 100")
	}
	for i, a := range w.Agents {
		agent := at.key("agents").index(i)
		c.require(a.MonthlyCents >= 0 && a.MonthlyCents <= maxCents, agent.key("monthlyBudget"), "a budget must be from 0 to 10000000 dollars")
		if a.BudgetPolicy != "" {
			c.among(agent.key("budget"), budgets, "budget", a.BudgetPolicy, names)
		}
	}
}

// What needs me, what is running, and who is idle.

import { get } from "../api.js";
import { chart } from "../chart.js";
import { draw, fill, h } from "../dom.js";
import { poll } from "../live.js";
import { needView, needs } from "../needs.js";
import { avatar, badge, heading, runPage, runRow, section, spend } from "../parts.js";
import { closed, dollars, standing, sum } from "../words.js";
import { newSpace } from "./spaces.js";

const week = 7 * 86400000;

const tile = ([label, value, tone = ""]) => h(".tile", h("span.sub", label), h(`strong.${tone}`, String(value)));

const agentRow = ({ name, role, state, run, budget, monthMicros }) =>
  h(
    "a.row.stop.agent",
    { href: run ? runPage(run.id) : "#/spaces" },
    avatar(name),
    h(
      ".what",
      h(".title", name),
      h(".sub", state === "idle" ? role : run.task),
      budget?.monthlyCents > 0 && spend(monthMicros, budget.monthlyCents),
    ),
    badge(standing(state)),
  );

export function overview({ root, signal }) {
  const [tiles, spent] = [h(".tiles"), h(".card")];
  const waiting = section("Needs you", "Nothing waits for you.", needView, "cards");
  const working = section("Running", "Nothing is running.", runRow);
  const ended = section("Latest", "No run has ended this week. Open a space, or try dispatch run.", runRow);
  const team = section("Agents", "There are no agents.", agentRow);
  fill(
    root,
    heading("Overview", newSpace()),
    tiles,
    h(".columns", h(".stack", waiting, ended), h(".stack", working, team, h("section", h("h2", "Cost by day"), spent))),
  );

  return poll(
    signal,
    async () => {
      const [approvals, runs, running, pending, goals, incidents, agents, costs] = await Promise.all([
        get("approvals"),
        get("runs", { since: "7d", limit: 200 }),
        get("runs", { status: "running", limit: 200 }),
        get("runs", { status: "pending", limit: 200 }),
        get("goals"),
        get("incidents"),
        get("agents"),
        get("costs", { by: "day", since: "13d" }),
      ]);
      const needed = needs({
        approvals,
        runs,
        goals,
        incidents: incidents.filter(({ time }) => Date.now() - new Date(time) < week),
      });
      waiting.show(needed);
      working.show([...running, ...pending]);
      ended.show(runs.filter(closed).slice(0, 6));
      team.show(agents);
      draw(spent, costs, () => chart(costs, 14));
      const figures = [
        ["Needs you", needed.length, needed.length ? "warn" : ""],
        ["Running", running.length],
        ["Idle agents", `${agents.filter(({ state }) => state === "idle").length} of ${agents.length}`],
        ["Spent in 14 days", dollars(sum(costs, "costMicros"))],
      ];
      draw(tiles, figures, () => figures.map(tile));
    },
    3000,
  );
}

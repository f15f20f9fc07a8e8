// What needs me, what is running, and who is idle.

import { get } from "../api.js";
import { chart } from "../chart.js";
import { draw, fill, h } from "../dom.js";
import { watchInbox } from "../inbox.js";
import { keepFresh } from "../live.js";
import { needView } from "../needs.js";
import { avatar, badge, heading, runPage, runRow, section, spend } from "../parts.js";
import { closed, dollars, standing, sum } from "../words.js";
import { newSpace } from "./spaces.js";

const tile = (label) => h(".tile", h("span.sub", label), h("strong", "…"));
const showTile = (element, value, warn) =>
  Object.assign(element.lastChild, { textContent: value, className: warn ? "warn" : "" });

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
  const tiles = ["Needs you", "Running", "Idle agents", "Spent in 14 days"].map(tile);
  const spent = h(".card");
  const waiting = section("Needs you", "Nothing waits for you.", needView, "cards");
  const working = section("Running", "Nothing is running.", runRow);
  const ended = section("Latest", "No run has ended this week. Open a space, or try dispatch run.", runRow);
  const team = section("Agents", "There are no agents.", agentRow);
  fill(
    root,
    heading("Overview", newSpace()),
    h(".tiles", tiles),
    h(".columns", h(".stack", waiting, ended), h(".stack", working, team, h("section", h("h2", "Cost by day"), spent))),
  );

  watchInbox(signal, ({ needed, runs }) => {
    waiting.show(needed);
    ended.show(runs.filter(closed).slice(0, 6));
    showTile(tiles[0], needed.length, needed.length > 0);
  });
  return keepFresh(signal, async () => {
    const [running, pending, agents, costs] = await Promise.all([
      get("runs", { status: "running", limit: 200 }),
      get("runs", { status: "pending", limit: 200 }),
      get("agents"),
      get("costs", { by: "day", since: "13d" }),
    ]);
    working.show([...running, ...pending]);
    team.show(agents);
    draw(spent, costs, () => chart(costs, 14));
    showTile(tiles[1], running.length + pending.length);
    showTile(tiles[2], `${agents.filter(({ state }) => state === "idle").length} of ${agents.length}`);
    showTile(tiles[3], dollars(sum(costs, "costMicros")));
  });
}

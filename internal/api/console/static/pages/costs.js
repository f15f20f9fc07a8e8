// Costs by day, agent, model and space.

import { get } from "../api.js";
import { chart } from "../chart.js";
import { draw, fill, h } from "../dom.js";
import { keepFresh } from "../live.js";
import { heading, section, select } from "../components.js";
import { count, dollars, listed, plural, sum } from "../format.js";

const periods = [["month", "This month"], ...["7", "30", "90"].map((days) => [days, `Last ${days} days`])];
const maxRows = 20;

/** Puts the groups that do not fit into one last row, so that the rows add up to the total. */
function withRest(groups) {
  if (groups.length <= maxRows) return groups;
  const rest = groups.slice(maxRows - 1);
  const totals = ["calls", "inputTokens", "outputTokens", "costMicros"].map((name) => [name, sum(rest, name)]);
  return [...groups.slice(0, maxRows - 1), { group: plural(rest.length, "other"), ...Object.fromEntries(totals) }];
}

const row = ({ group, calls, inputTokens, outputTokens, costMicros, most }) =>
  h(
    ".row",
    h(
      ".what",
      h(".title", group),
      h("progress.accent", { value: costMicros, max: most || 1, "aria-hidden": "true" }),
      h(".sub", listed(plural(calls, "call"), `${count(inputTokens + outputTokens)} tokens`)),
    ),
    h(".figures", dollars(costMicros)),
  );

/** Shows how near the workspace is to its monthly ceiling, if it has one. */
function ceilingCard({ budget, monthMicros, lifecycle }) {
  if (!budget?.monthlyCents) return null;
  const ceilingMicros = budget.monthlyCents * 10000;
  const reached = lifecycle === "paused";
  return h(
    reached ? ".callout.bad" : ".callout.quiet",
    h("strong", `${dollars(monthMicros)} of the workspace's ceiling of ${dollars(ceilingMicros)} this month`),
    reached && h("p", "No run can call a model until the next month, or until the owner raises the ceiling in the team file."),
  );
}

export function costs({ root, query, signal }) {
  const days = periods.some(([value]) => value === query.get("days")) ? query.get("days") : "30";
  // The server counts whole days in UTC, from the one that long ago. Without "since" it counts this month.
  const since = days !== "month" && `${days}d`;
  const daysShown = () => (since ? Number(days) + 1 : new Date().getUTCDate());
  const period = select(
    { "aria-label": "Period", onchange: () => location.assign(`#/costs?days=${period.value}`) },
    periods,
    days,
  );
  const daily = h(".card.tall");
  const ceiling = h("div");
  const groups = ["agent", "model", "space"].map((by) => [by, section(`By ${by}`, "Nothing was spent.", row)]);
  fill(
    root,
    heading("Costs", period),
    ceiling,
    daily,
    h(
      ".board",
      groups.map(([, element]) => element),
    ),
  );
  return keepFresh(
    signal,
    async () => {
      draw(daily, await get("costs", { by: "day", since }), (all) => [
        h(
          ".tile",
          h("span.sub", `${plural(sum(all, "calls"), "model call")}, by day in UTC`),
          h("strong", dollars(sum(all, "costMicros"))),
        ),
        chart(all, daysShown()),
      ]);
      draw(ceiling, await get("budget"), ceilingCard);
      for (const [by, element] of groups) {
        const all = await get("costs", { by, since });
        element.show(withRest(all).map((group) => ({ ...group, most: all[0].costMicros })));
      }
    },
    { rest: 10000 },
  );
}

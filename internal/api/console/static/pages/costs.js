// Costs by day, agent, model and space.

import { get } from "../api.js";
import { chart } from "../chart.js";
import { draw, fill, h } from "../dom.js";
import { keepFresh } from "../live.js";
import { heading, section, select } from "../components.js";
import { count, dollars, listed, plural, sum } from "../format.js";

const periods = ["7", "30", "90"];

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
    reached && h("p", "No run can call a model until the next month, or until the ceiling is raised."),
  );
}

export function costs({ root, query, signal }) {
  const days = periods.includes(query.get("days")) ? query.get("days") : "30";
  const since = `${days - 1}d`;
  const period = select(
    { "aria-label": "Period", onchange: () => location.assign(`#/costs?days=${period.value}`) },
    periods.map((length) => [length, `Last ${length} days`]),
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
        chart(all, Number(days)),
      ]);
      draw(ceiling, await get("budget"), ceilingCard);
      for (const [by, element] of groups) {
        const all = await get("costs", { by, since });
        element.show(all.slice(0, 20).map((group) => ({ ...group, most: all[0].costMicros })));
      }
    },
    { rest: 10000 },
  );
}

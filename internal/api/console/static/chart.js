// A bar chart of cost by day.

import { h, svg } from "./dom.js";
import { dollars, plural, sum } from "./format.js";

const dayLength = 86400000;
const label = (day) => new Date(day).toLocaleDateString("en", { month: "short", day: "numeric", timeZone: "UTC" });

/** Rounds an amount up to a round number for the top of the scale. */
function ceiling(micros) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(micros, 10000)));
  return unit * [1, 2, 3, 4, 5, 6, 8, 10].find((step) => step * unit >= micros);
}

/** Draws one bar for each of the last `length` days in UTC, including days on which nothing was spent. */
export function chart(costs, length) {
  const days = Array.from({ length }, (_, i) => {
    const group = new Date(Date.now() - (length - 1 - i) * dayLength).toISOString().slice(0, 10);
    return costs.find((day) => day.group === group) ?? { group, calls: 0, costMicros: 0 };
  });
  const top = ceiling(Math.max(...days.map((day) => day.costMicros)));
  const percent = (fraction) => `${100 * fraction}%`;
  const bar = ({ group, calls, costMicros }, i) =>
    svg(
      "rect",
      {
        x: percent((i + 0.15) / length),
        width: percent(0.7 / length),
        y: percent(1 - costMicros / top),
        height: percent(costMicros / top),
        rx: 2,
      },
      svg("title", `${label(group)}: ${dollars(costMicros)}, ${plural(calls, "model call")}`),
    );
  return h(
    "figure.chart",
    h(
      ".scale",
      [1, 0.5, 0].map((fraction) => h("span", dollars(top * fraction))),
    ),
    svg(
      "svg",
      { role: "img", "aria-label": `${dollars(sum(days, "costMicros"))} over the last ${length} days` },
      [0, 0.5, 1].map((y) => svg("line", { x1: 0, x2: "100%", y1: percent(y), y2: percent(y) })),
      days.map(bar),
    ),
    h(
      ".days",
      [...new Set([0, length >> 1, length - 1])].map((i) => h("span", label(days[i].group))),
    ),
  );
}

// @ts-check
// Attempt sets, and the ranking of any runs with the diff between two of them.

import { emit, get, post, request } from "../api.js";
import { changes, diff } from "../diff.js";
import { draw, fill, h, list } from "../dom.js";
import { keepFresh } from "../live.js";
import {
  ago,
  badge,
  button,
  dialog,
  field,
  heading,
  prose,
  reviewPage,
  runPage,
  section,
  select,
  spendBar,
} from "../components.js";
import { closed, cost, dollars, listed, microsPerCent, outcomeLabel, plural, shortId, waitReason } from "../format.js";

/** @typedef {import("../types.js").Run} Run */

/**
 * @typedef {object} Entry One place in a ranking.
 * @property {number} rank
 * @property {string} outcome
 * @property {"passed" | "failed"} [check]
 * @property {number} costMicros
 * @property {number} ms
 * @property {number} filesChanged
 * @property {number} insertions
 * @property {number} deletions
 * @property {Run} run
 */

/**
 * @typedef {object} Ranking The response of GET /v1/runs/{run}/ranking.
 * @property {{id: string, task: string, runIds: string[], createdAt: string}} [set]
 * @property {boolean} done
 * @property {number} spentMicros
 * @property {number} [budgetMicros]
 * @property {Entry[]} entries
 */

/** Returns the address of the page that ranks a run with others, or with the rest of its set. @param {string} id @param {string[]} [others] */
export const comparePage = (id, others = []) => `#/compare/${id}${others.length ? `?with=${others.join(",")}` : ""}`;

/** @param {Ranking} ranking */
const spend = ({ spentMicros, budgetMicros }) => dollars(spentMicros) + (budgetMicros ? ` of ${dollars(budgetMicros)}` : "");

/** Says how far a set has come. @param {Ranking} ranking @returns {import("../format.js").Label} */
function progressLabel({ done, entries }) {
  if (!done) return [`${entries.filter(({ run }) => closed(run)).length} of ${entries.length} ended`, "live"];
  const delivered = entries.filter(({ run }) => run.delivered).length;
  return [`${delivered} of ${entries.length} delivered`, delivered ? "good" : "hollow"];
}

/** @param {Ranking} ranking */
const setRow = (ranking) =>
  h(
    "a.row.stop",
    { href: comparePage(ranking.set.runIds[0]) },
    h(".state", badge(progressLabel(ranking))),
    h(".what", h(".title", ranking.set.task), h(".sub", listed(...new Set(ranking.entries.map(({ run }) => run.model))))),
    h(".figures", h("span", spend(ranking)), h("span.sub", ago(ranking.set.createdAt))),
  );

/** Lets the user choose among the latest runs, and opens their ranking. */
async function askForRuns() {
  /** @type {Run[]} */
  const all = await get("runs", { limit: 50 });
  const latest = all.filter((run) => !run.spawnedBy && !run.nextRunId);
  const choice = (/** @type {Run} */ run) =>
    h(
      "label.row",
      h("input", { type: "checkbox", name: run.id }),
      h(".what", h(".title", run.task), h(".sub", listed(run.spaceName, run.outcome))),
    );
  dialog(
    "Compare runs",
    h(".rows.choices", { "data-empty": "There are no runs yet." }, latest.map(choice)),
    "Compare",
    async (chosen) => {
      const [first, ...others] = Object.keys(chosen);
      if (!others.length) throw new Error("Choose two runs or more.");
      location.assign(comparePage(first, others));
    },
  );
}

/** Shows the latest attempt sets. @param {{root: HTMLElement, signal: AbortSignal}} page */
export function attemptSets({ root, signal }) {
  const sets = section("Attempt sets", "None yet. Give a new run several attempts or models, and they are ranked here.", setRow);
  fill(root, heading("Compare", button("Compare any runs", askForRuns)), sets);
  return keepFresh(signal, async () => sets.show(await get("attempts")));
}

/** Keeps tenths of a second, since time can decide a rank. @param {number} ms */
const timeAtWork = (ms) =>
  ms < 60000 ? `${(ms / 1000).toFixed(1)}s` : `${Math.floor(ms / 60000)}m ${Math.floor(ms / 1000) % 60}s`;

/** Takes the commonest marks of Markdown out of an excerpt. @param {string} text */
const withoutMarks = (text) => text.replace(/^#+ |\*\*|`+/gm, "");

/** @param {Entry} entry */
function entryRow(entry) {
  const { run, filesChanged } = entry;
  const size = filesChanged
    ? [
        changes(entry.insertions, entry.deletions),
        h("div", h("a.sub", { href: reviewPage(run.id) }, `Review ${plural(filesChanged, "file")}`)),
      ]
    : closed(run)
      ? "no change"
      : "–";
  const note = run.waitingFor ? `Waits for ${waitReason(run)}` : run.summary;
  return h(
    "tr",
    h("td.rank", String(entry.rank)),
    h(
      "td.which",
      h("a.stop", { href: runPage(run.id) }, run.spaceName),
      h(".sub", listed(shortId(run.id), run.model)),
      note && h(".sub.excerpt", run.delivered ? withoutMarks(note) : prose(note)),
    ),
    h("td", badge(outcomeLabel(entry))),
    h("td", entry.check ? badge([entry.check, entry.check === "passed" ? "good" : "bad"]) : h("span.sub", "no check")),
    h("td.figure", cost(entry)),
    h("td.figure", timeAtWork(entry.ms)),
    h("td.figure", size),
  );
}

/** @param {Ranking} ranking */
const summary = (ranking) => [
  h("h1", ranking.set?.task ?? `${plural(ranking.entries.length, "run")} compared`),
  h(
    ".byline",
    badge(progressLabel(ranking)),
    h("span", `${spend(ranking)} spent`),
    ranking.budgetMicros && spendBar(ranking.spentMicros, ranking.budgetMicros / microsPerCent),
  ),
];

/** Says what to do with the best run, once all have ended. @param {Ranking} ranking */
function advice({ done, entries: [best] }) {
  if (!done) return "Not all have ended, so the order may change.";
  if (!best.run.delivered) return "None has delivered. The page of each run says why, and offers a remedy.";
  return best.filesChanged
    ? [h("a", { href: reviewPage(best.run.id) }, "Review the best"), " to land it, or to open a pull request."]
    : null;
}

/**
 * Makes the section with the diff between two runs. Call its show(entries) whenever the ranking has been read.
 * Until the user chooses, the two are the best that have saved work.
 */
function diffBetween() {
  const pickers = h(".pair");
  const patch = h(".between");
  const element = h("section.stack", h("h2", "From one run's work to another's"), pickers, patch);
  /** @type {string[] | undefined} */
  let chosen;
  /** @type {string | undefined} */
  let shown;

  /** @param {string} from @param {string} to */
  async function load(from, to) {
    const wanted = `runs/${from}/diff-to/${to}`;
    if (shown === wanted) return;
    shown = wanted;
    fill(patch, h("p.empty", "Loading…"));
    try {
      const text = await (await request(wanted)).text();
      if (shown === wanted) fill(patch, text ? diff(text) : h("p.empty", "The two have the same files."));
    } catch (error) {
      if (shown !== wanted) return;
      shown = undefined; // The next refresh tries again.
      fill(patch, h("p.empty", prose(error.message)));
    }
  }

  /** @param {Entry[]} entries */
  const show = (entries) => {
    const saved = entries.filter(({ run }) => closed(run) && run.repos);
    const options = saved.map(({ rank, run }) => [run.id, `${rank}. ${run.spaceName}`]);
    const ids = options.map(([id]) => id);
    if (ids.length < 2) {
      shown = undefined;
      draw(pickers, [], () => "");
      fill(patch, h("p.empty", "A diff needs two runs that have ended and saved their work."));
      return;
    }
    const [from, to] = chosen?.every((id) => ids.includes(id)) ? chosen : ids;
    const onchange = () => {
      chosen = [...pickers.querySelectorAll("select")].map(({ value }) => value);
      load(chosen[0], chosen[1]);
    };
    draw(pickers, options, () => [
      field("From", select({ name: "from", onchange }, options, from)),
      field("To", select({ name: "to", onchange }, options, to)),
    ]);
    load(from, to);
  };
  return Object.assign(element, { show });
}

const measures = ["cost", "time", "size"].map((measure) => [measure, `By check, then ${measure}`]);

/**
 * Shows the ranking of a run's attempt set, or of that run and those in the query's "with".
 * @param {import("../types.js").Page} page
 */
export async function compare({ root, id, query, enter, retitle, signal }) {
  const by = select({ "aria-label": "Order", onchange: () => emit("acted") }, measures, query.get("by") ?? "cost");
  /** @returns {Promise<Ranking>} */
  const read = () => get(`runs/${id}/ranking`, { with: query.get("with"), by: by.value });
  const { set, entries } = await read();
  if (signal.aborted) return;
  enter(entries[0].run.workspaceId);
  retitle(set?.task ?? "Compare");

  const askToStop = () =>
    dialog(
      "Stop these runs?",
      h("p", "Those that are still at work are ended, and their work so far is saved."),
      "Stop the runs",
      () => post(`attempts/${set.id}/stop`),
    );
  const stop = button("Stop all", askToStop, "danger");
  stop.hidden = true;
  const title = h(".what");
  const rows = h("tbody");
  const next = h("p.sub");
  const between = diffBetween();
  const columns = [
    ["#", "Run", "Outcome", "Check"].map((name) => h("th", name)),
    ["Cost", "Time", "Size"].map((name) => h("th.figure", name)),
  ];
  fill(
    root,
    h("header.heading.ranked", title, h(".actions", by, stop)),
    h(".rows", h("table.ranking", h("thead", h("tr", columns)), rows)),
    next,
    between,
  );

  await keepFresh(signal, async () => {
    const ranking = await read();
    stop.hidden = !set || ranking.done;
    draw(title, ranking, summary);
    list(rows, ranking.entries, entryRow);
    draw(next, ranking, advice);
    between.show(ranking.entries);
  });
}

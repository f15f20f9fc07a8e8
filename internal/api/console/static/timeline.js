// A run's steps, beside its transcript: what each changed, and the ways back to it.

import { get, post } from "./api.js";
import { changes } from "./diff.js";
import { fill, h, list } from "./dom.js";
import { button, dialog, field, prose, runPage } from "./components.js";
import { download } from "./download.js";
import { checkbox } from "./fields.js";
import { showLastGoodStep, showStep } from "./fork.js";
import { closed, dollars, listed, plural } from "./format.js";

/**
 * @typedef {object} Step
 * @property {number} step
 * @property {string} tool
 * @property {string} input
 * @property {number} filesChanged
 * @property {number} insertions
 * @property {number} deletions
 * @property {number} costMicros
 * @property {boolean} [failed]
 * @property {string} [head]
 * @property {string} [noCheckpoint]
 * @typedef {{id: string, status: string, model: string, workspaceId: string, replayOf?: string}} Run
 */

/** How many steps are drawn at first, and added each time that earlier ones are asked for. */
const pageSize = 100;

/**
 * Makes the list of a run's steps. Call the element's refresh(run) to fill or update it.
 * @returns {HTMLElement & {refresh: (run: Run) => Promise<void>}}
 */
export function timeline() {
  /** @type {Step[]} */
  let steps = [];
  /** @type {Run} */
  let run;
  let shown = pageSize;
  const total = h("span.total");
  const rows = h(".rows.steps");
  const earlier = button("↑ Earlier steps", () => show((shown += pageSize)), "more");
  const element = h(
    "section",
    { hidden: true },
    h("h2", "Steps", total, h("span.total", "· pick one to fork from it")),
    earlier,
    rows,
  );

  /** @param {number} count */
  function show(count) {
    element.hidden = !steps.length;
    earlier.hidden = steps.length <= count;
    total.textContent = steps.length;
    list(rows, steps.slice(-count), (step) => stepRow(step, () => showStep(run, step)));
  }

  element.refresh = async (now) => {
    const isFinal = run && closed(run);
    run = now;
    if (isFinal || run.eventsExpired) return;
    steps = await get(`runs/${run.id}/steps`);
    show(shown);
  };
  return element;
}

/** @param {Step} step @param {() => Promise<void>} pick */
function stepRow(step, pick) {
  const row = button(
    [
      h("span.sub", String(step.step)),
      h(".what", h(".title", step.failed && "✗ ", h("strong", step.tool), " ", step.input), h(".sub", summary(step))),
      step.insertions + step.deletions > 0 && changes(step.insertions, step.deletions),
    ],
    pick,
    "row",
  );
  row.title = "See what this step changed, or fork from it";
  return row;
}

/** @param {Step} step */
const summary = (step) =>
  listed(
    step.noCheckpoint ? "no checkpoint" : step.filesChanged > 0 && plural(step.filesChanged, "file"),
    step.head && `HEAD ${step.head.slice(0, 7)}`,
    dollars(step.costMicros),
  );

/** Makes the buttons that fork, replay and bisect a run that has ended. @param {Run} run */
export const rewindButtons = (run) =>
  closed(run) && [
    button("Fork", () => showLastGoodStep(run)),
    button("Replay", () => askToReplay(run)),
    button("Bisect", () => askToBisect(run)),
  ];

/** @param {Run} run */
function askToReplay(run) {
  const save = () => download(`${run.id.slice(0, 8)}.recording`, `runs/${run.id}/recording`);
  const content = [
    h("p", "The agent runs again against the recorded replies, for $0. Its tools really run, and nothing leaves the sandbox."),
    field("Ask the real model from step", h("input", { name: "liveFrom", type: "number", min: 1, placeholder: "Never" })),
    checkbox("Let the tools reach the allow-list", "network"),
    h("p", button("Save the recording", save)),
  ];
  dialog("Replay this run", content, "Start the replay", async ({ liveFrom, network }) => {
    location.assign(
      runPage((await post(`runs/${run.id}/replays`, { liveFrom: Number(liveFrom), network: Boolean(network) })).id),
    );
  });
}

/** @param {Run} run */
export function askToBisect(run) {
  const content = [
    h("p", "Finds the first step after which a command fails. It calls no model."),
    field("Check", h("input", { name: "check", placeholder: "The repo's own, from .dispatch.yaml" })),
  ];
  dialog("Bisect this run", content, "Find the step", async ({ check }) => {
    const progress = h("div", { role: "status" });
    const started = await post(`runs/${run.id}/bisections`, { check });
    dialog("Bisection", progress);
    followBisection(run, started.id, progress).catch((error) => fill(progress, h("p.problem", prose(error.message))));
  });
}

/** Draws a bisection until it is done, or its dialog is closed. @param {Run} run @param {string} id @param {HTMLElement} element */
async function followBisection(run, id, element) {
  while (element.isConnected) {
    const { probes = [], done, firstBad, problem } = await get(`runs/${run.id}/bisections/${id}`);
    const output = probes.find(({ step }) => step === firstBad)?.output;
    fill(
      element,
      probes.map(({ step, passed }) => h("p", `After step ${step}, the check ${passed ? "passes" : "fails"}.`)),
      h("p", h("strong", !done ? "Checking…" : problem ? `Nothing was found: ${problem}.` : `Step ${firstBad} broke it.`)),
      output && h("pre.output", output),
    );
    if (done) return;
    await new Promise((resolve) => setTimeout(resolve, 500));
  }
}

/** Says whether a replay that has ended reproduces its original. @param {Run} run */
export async function comparison(run) {
  if (!run.replayOf || !closed(run)) return null;
  const { compared, divergence, heldBack, cutShort } = await get(`runs/${run.id}/comparison`);
  return h(
    `.callout.${divergence ? "warn" : "accent"}`,
    h(
      "strong",
      divergence ? `The replay diverged at step ${divergence.step}` : `The replay reproduced ${plural(compared, "step")}`,
    ),
    divergence && h("p.plain", divergence.reason),
    cutShort && h("p.plain", `These steps were cut short in the original, and are not compared: ${cutShort.join(", ")}.`),
    heldBack && h("p.plain", `These steps were kept from the network or an upstream: ${heldBack.join(", ")}.`),
  );
}

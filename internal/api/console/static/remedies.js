// @ts-check
// What to do about a run that did not deliver: advice, and the controls that follow it.

import { post } from "./api.js";
import { h } from "./dom.js";
import { button, dialog, prose, runPage, spacePage } from "./components.js";
import { dollarsField, limitsOf, memoryField, modelField, silenceField } from "./fields.js";
import { showLastGoodStep } from "./fork.js";
import { askToRefresh } from "./space-controls.js";
import { askToBisect } from "./timeline.js";

/** @typedef {import("./types.js").Run} Run */
/** @typedef {"budget" | "silence" | "memory" | "model"} Setting */

/** Asks how a retry should differ, and starts it. @param {Run} run @param {Setting} [wanted] the field to start in */
export function askToRetry(run, wanted) {
  const { budgetCents, silence } = run.suggestedLimits ?? {};
  const focus = (/** @type {Setting} */ setting) => ({ autofocus: setting === wanted, required: setting === wanted });
  const content = [
    h("p.sub", "The task starts again in the same space, from the files as this run left them. An empty field stays as it was."),
    h(
      ".pair",
      modelField(run.model, focus("model")),
      dollarsField("New budget in dollars", "As before", { value: budgetCents && budgetCents / 100, ...focus("budget") }),
    ),
    h(".pair", silenceField({ value: silence, ...focus("silence") }), memoryField(run.limits?.memory, focus("memory"))),
  ];
  /** @param {import("./types.js").Fields} fields */
  async function retry(fields) {
    const started = await post(`runs/${run.id}/retry`, { model: fields.model.trim(), ...limitsOf(fields) });
    if (location.hash.startsWith(runPage(run.id))) location.assign(runPage(started.id));
  }
  dialog("Retry this run", content, "Retry now", retry, { draftKey: `Retry ${run.id}` });
}

/** Moves to the box in which the next message is written. @param {Run} run */
function reply(run) {
  /** @type {HTMLElement | null} */
  const box = document.querySelector(".composer textarea");
  if (box) box.focus();
  else location.assign(spacePage(run.spaceId));
}

/** Each control's label, and what it does. @satisfies {Record<string, [string, (run: Run) => unknown]>} */
const controls = {
  budget: ["Raise the budget", (run) => askToRetry(run, "budget")],
  silence: ["Allow more time", (run) => askToRetry(run, "silence")],
  memory: ["Allow more memory", (run) => askToRetry(run, "memory")],
  model: ["Try another model", (run) => askToRetry(run, "model")],
  retry: ["Retry", (run) => askToRetry(run)],
  fork: ["Fork from the last good step", showLastGoodStep],
  bisect: ["Find the step that broke it", askToBisect],
  reply: ["Reply", reply],
  refresh: ["Refresh the space", (run) => askToRefresh(run.spaceId)],
  chat: [
    "Switch to chat mode",
    (run) => post(`spaces/${run.spaceId}/mode`, "chat").then(() => location.assign(spacePage(run.spaceId))),
  ],
};

/** @typedef {[advice: string, ...controls: (keyof typeof controls)[]]} Remedy The first control is the likeliest to help. */

/** @type {Remedy} */
const keyRemedy = [
  "Choose a model that the Models page lists. A new key is for the owner to store, with `dispatch credentials set`; then retry.",
  "model",
  "retry",
];

/** @type {Record<string, Remedy>} */
const byCode = {
  checkFailed: [
    "The work is saved. Have the agent try again, or go back to before the check broke.",
    "retry",
    "bisect",
    "fork",
    "model",
  ],
  gaveUp: ["What it did is saved. Give it what it lacks, or let another model try.", "reply", "model", "fork"],
  limit: [
    "It can go on with more memory. The limits on processes, disk and output are settings of the server, which the owner can raise.",
    "memory",
    "retry",
    "fork",
  ],
  monthlyBudget: [
    "Retry next month, or once the owner has raised the monthly budget in the team file and applied that with `dispatch apply`.",
    "retry",
  ],
  keyMissing: keyRemedy,
  keyRejected: keyRemedy,
  repoFile: ["Mend the file and commit it. Then refresh the space, and retry.", "refresh", "retry"],
  diskFull: ["What it wrote is still in its space. Fork from before that, and then delete the space.", "fork"],
  saveFailed: [
    "The work is still in the space, and the next run saves it once the cause is gone. The owner can look for that with `dispatch doctor`.",
    "retry",
  ],
};

/** @type {Record<string, Remedy>} */
const byFamily = {
  budgetExceeded: ["The work so far is saved, and a retry goes on from it.", "budget", "model", "fork"],
  silentRun: [
    "The end of the transcript shows where it hung. If that step is only slow, give it longer.",
    "silence",
    "fork",
    "model",
  ],
  processLost: ["Its machine may have restarted, or run out of memory. A retry goes on from the saved work.", "retry", "fork"],
  transientUpstream: [
    "The provider is limiting requests, or is down. Retry later, or with another provider's model.",
    "retry",
    "model",
  ],
  sandboxInfrastructure: ["Retry once the cause is gone. The owner can look for that with `dispatch doctor`.", "retry"],
  unknown: ["The end of the transcript has the details.", "retry", "model", "fork"],
};

/** @param {Run} run @returns {Remedy} */
function remedyOf(run) {
  if (run.stoppedBy) return ["Its work so far is saved.", "reply", "retry", "fork"];
  if (Object.hasOwn(byCode, run.errorCode)) return byCode[run.errorCode];
  if (run.status === "error") return byFamily[run.errorFamily] ?? byFamily.unknown;
  if (run.errorFamily || !run.deniedActions)
    return ["Ask again in other words, or let another model try.", "reply", "model", "retry"];
  if (run.mode !== "chat") return [`Nothing may change in ${run.mode} mode.`, "chat", "reply"];
  return [
    "Retry with the console open, to approve what it asks for. A rule that denies is for the owner to change, with `dispatch policy set`.",
    "retry",
    "reply",
  ];
}

/** Links to whatever has already taken a run's task on, if something has. @param {Run} run */
function handledBy(run) {
  if (run.retriedAs) return h("a", { href: runPage(run.retriedAs) }, "It was retried: see that run");
  if (run.nextRunId) return h("a", { href: runPage(run.nextRunId) }, "It was started again by itself: see that run");
  if (run.spawnedBy) return h("a", { href: runPage(run.spawnedBy) }, "It is a subagent, and its parent was told: see that run");
  if (run.goalId) return h("a", { href: "#/goals" }, "It is part of a goal: see what follows");
  if (run.replayOf) return h("a", { href: runPage(run.replayOf) }, "It is a replay: see whether the original ended here too");
  return null;
}

/** Makes the buttons of a run's remedy, or only the first few. @param {Run} run @param {number} [most] */
export function remedyButtons(run, most) {
  if (handledBy(run)) return [];
  const [, ...names] = remedyOf(run);
  return names
    .slice(0, most)
    .map((name, i) => button(controls[name][0], () => controls[name][1](run), i === 0 && !most ? "primary" : ""));
}

/** Shows what to do about a run that ended without delivering. @param {Run} run */
export function remedyView(run) {
  const handled = handledBy(run);
  return handled ? h("p", handled) : [h("p.sub", prose(remedyOf(run)[0])), h(".actions.remedies", remedyButtons(run))];
}

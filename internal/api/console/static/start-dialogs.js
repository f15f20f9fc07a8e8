// The dialogs that start a run or open a space.

import { get, post, scope } from "./api.js";
import { attachmentTray } from "./attachments.js";
import { h } from "./dom.js";
import { button, dialog, field, select, spacePage, toast } from "./components.js";
import { environmentFields, environmentOf } from "./environment.js";
import { describeNewGoal } from "./format.js";
import { comparePage } from "./pages/compare.js";

const modes = ["chat", "plan", "review", "orchestrate"].map((mode) => [mode, mode]);
const modeField = () => field("Mode", select({ name: "mode" }, modes));

/** Makes the form field "repo". It suggests the workspace's linked repos or, if there are none, those of the latest spaces. */
export async function repoField() {
  const linked = await get("repos");
  const used = linked.length ? [] : (await get("spaces")).flatMap(({ repos = [] }) => repos.map(({ location }) => location));
  const placeholder = linked.length ? "All linked repos" : "A path on the server, or a git URL";
  const options = [...new Set([...linked, ...used])].map((value) => h("option", { value }));
  return [
    field("Repo", h("input", { name: "repo", list: "repos", placeholder, value: used[0] })),
    h("datalist", { id: "repos" }, options),
  ];
}

/** Turns the value of the repo field into the fields of a request that say where to work: workspace and repos. */
export const requestScope = (repo) => ({ ...scope, repos: repo.trim() ? [repo.trim()] : [] });

const efforts = [["", "The agent's own"], ...["none", "minimal", "low", "medium", "high", "xhigh", "max"].map((level) => [level, level])];

/** Makes the form fields "model", "effort" and "fallbacks". The suggested models come later, since a slow server may have to be asked. */
function modelFields() {
  const suggestions = h("datalist", { id: "models" });
  get("models").then(
    ({ models }) => suggestions.append(...models.filter(({ credential }) => !credential).map(({ model }) => h("option", { value: model }))),
    () => {}, // The fields work without suggestions.
  );
  return [
    h(
      ".pair",
      field("Model", h("input", { name: "model", list: "models", placeholder: "The agent's own, or several" })),
      field("Effort", select({ name: "effort" }, efforts)),
    ),
    field("Fallbacks", h("input", { name: "fallbacks", list: "models", placeholder: "The agent's own, or models, clouds and credentials" })),
    suggestions,
  ];
}

/** Makes the form fields "attempts" and "budget". */
const attemptsFields = () =>
  h(
    ".pair",
    field("Attempts for each model", h("input", { name: "attempts", type: "number", min: 1, placeholder: "1" })),
    field("Budget for all, in dollars", h("input", { name: "budget", type: "number", min: 0.01, step: 0.01, placeholder: "The repo's own" })),
  );

/** Splits a list that has spaces or commas between its items. @param {string} text */
const words = (text) => text.split(/[\s,]+/).filter(Boolean);

/** Sends a task as a message, and opens its space. @param {object} request */
async function startRun(request) {
  const { spaceId, goal, runs = [], warnings = [] } = await post("messages", { request });
  const notes = [goal && describeNewGoal(goal), ...warnings, ...runs.flatMap((run) => run.warnings ?? [])].filter(Boolean);
  if (notes.length) toast(notes.join(" "));
  location.assign(spacePage(spaceId));
}

/** Starts an attempt set, and opens its ranking. @param {object} request */
async function startAttempts(request) {
  const { set, entries } = await post("attempts", { request });
  const warnings = new Set(entries.flatMap(({ run }) => run.warnings ?? []));
  if (warnings.size) toast([...warnings].join(" "));
  location.assign(comparePage(set.runIds[0]));
}

async function askForRun() {
  const agents = await get("agents");
  const names = agents.map(({ name }) => [name, name]);
  const task = field("Task", h("textarea", { name: "prompt", rows: 4, required: true }));
  const tray = attachmentTray();
  tray.takeFrom(task);
  const fields = [
    task,
    h(".attach", tray.picker, tray.chips),
    await repoField(),
    h(".pair", field("Agent", select({ name: "agent" }, names, agents.find((agent) => agent.default)?.name)), modeField()),
    modelFields(),
    field("Check", h("input", { name: "check", placeholder: "The repo's own, or a command that the work must pass" })),
    attemptsFields(),
    environmentFields(),
  ];
  dialog("New run", fields, "Start the run", ({ repo, model, check, fallbacks, attempts, budget, env, secrets, forward, ...rest }) => {
    const request = {
      ...requestScope(repo),
      ...rest,
      ...environmentOf({ env, secrets, forward }),
      check: check.trim(),
      fallbacks: words(fallbacks),
      budgetCents: Math.round(budget * 100),
    };
    const models = words(model);
    return tray.sendWith((attachments) =>
      models.length > 1 || attempts > 1
        ? startAttempts({ ...request, attachments, models, attempts: Number(attempts) })
        : startRun({ ...request, attachments, model: models[0] }),
    );
  });
}

async function askForSpace() {
  const fields = [field("Name", h("input", { name: "name", required: true })), await repoField(), modeField()];
  dialog("New space", fields, "Open the space", async ({ name, repo, mode }) => {
    location.assign(spacePage((await post("spaces", { ...requestScope(repo), space: name.trim(), mode })).id));
  });
}

export const newRun = () => button("New run", askForRun, "primary");
export const newSpace = () => button("New space", askForSpace, "primary");

// The dialogs that start a run or open a space.

import { get, post, scope } from "./api.js";
import { attachmentTray } from "./attachments.js";
import { h } from "./dom.js";
import { button, dialog, field, select, spacePage, toast } from "./components.js";
import { environmentFields, environmentOf } from "./environment.js";
import { describeNewGoal } from "./format.js";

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
      field("Model", h("input", { name: "model", list: "models", placeholder: "The agent's own" })),
      field("Effort", select({ name: "effort" }, efforts)),
    ),
    field("Fallbacks", h("input", { name: "fallbacks", list: "models", placeholder: "The agent's own, or models, clouds and credentials" })),
    suggestions,
  ];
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
    environmentFields(),
  ];
  dialog("New run", fields, "Start the run", async ({ repo, model, check, fallbacks, env, secrets, forward, ...rest }) => {
    const request = { ...requestScope(repo), ...rest, check: check.trim(), model: model.trim(), fallbacks: fallbacks.split(/[\s,]+/).filter(Boolean) };
    const send = (attachments) => post("messages", { request: { ...request, ...environmentOf({ env, secrets, forward }), attachments } });
    const { spaceId, goal, runs = [], warnings = [] } = await tray.sendWith(send);
    const notes = [goal && describeNewGoal(goal), ...warnings, ...runs.flatMap((run) => run.warnings ?? [])].filter(Boolean);
    if (notes.length) toast(notes.join(" "));
    location.assign(spacePage(spaceId));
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

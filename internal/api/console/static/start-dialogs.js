// The dialogs that start a run or open a space.

import { get, post, scope } from "./api.js";
import { h } from "./dom.js";
import { button, dialog, field, select, spacePage, toast } from "./components.js";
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

async function askForRun() {
  const agents = await get("agents");
  const names = agents.map(({ name }) => [name, name]);
  const fields = [
    field("Task", h("textarea", { name: "prompt", rows: 4, required: true })),
    await repoField(),
    h(".pair", field("Agent", select({ name: "agent" }, names, agents.find((agent) => agent.default)?.name)), modeField()),
    field("Model", h("input", { name: "model", placeholder: "The agent's own, or PROVIDER/MODEL" })),
  ];
  dialog("New run", fields, "Start the run", async ({ repo, model, ...rest }) => {
    const { spaceId, goal } = await post("messages", { request: { ...requestScope(repo), ...rest, model: model.trim() } });
    if (goal) toast(describeNewGoal(goal));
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

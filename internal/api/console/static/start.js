// The forms that start work: a run, or a space to talk in.

import { get, post, scope } from "./api.js";
import { h } from "./dom.js";
import { button, dialog, field, select, spacePage, toast } from "./parts.js";
import { goalBegun } from "./words.js";

const modes = ["chat", "plan", "review", "orchestrate"].map((mode) => [mode, mode]);
const modeField = () => field("Mode", select({ name: "mode" }, modes));

/** repoField is a form's field "repo". Where no repo is linked, it offers those of the latest spaces. */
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

/** place turns a form's repo into the part of a request that says where to work. */
export const place = (repo) => ({ ...scope, repos: repo.trim() ? [repo.trim()] : [] });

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
    const { spaceId, goal } = await post("messages", { request: { ...place(repo), ...rest, model: model.trim() } });
    if (goal) toast(goalBegun(goal));
    location.assign(spacePage(spaceId));
  });
}

async function askForSpace() {
  const fields = [field("Name", h("input", { name: "name", required: true })), await repoField(), modeField()];
  dialog("New space", fields, "Open the space", async ({ name, repo, mode }) => {
    location.assign(spacePage((await post("spaces", { ...place(repo), space: name.trim(), mode })).id));
  });
}

export const newRun = () => button("New run", askForRun, "primary");
export const newSpace = () => button("New space", askForSpace, "primary");

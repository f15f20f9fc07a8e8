// The dialog that opens a space, and the field that names a repo.

import { get, post, scope } from "./api.js";
import { h } from "./dom.js";
import { button, dialog, field, select, spacePage } from "./components.js";
import { modes } from "./fields.js";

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

async function askForSpace() {
  const fields = [
    field("Name", h("input", { name: "name", required: true })),
    await repoField(),
    field("Mode", select({ name: "mode" }, modes)),
  ];
  dialog("New space", fields, "Open the space", async ({ name, repo, mode }) => {
    location.assign(spacePage((await post("spaces", { ...requestScope(repo), space: name.trim(), mode })).id));
  });
}

export const newSpace = () => button("New space", askForSpace, "primary");

// The list of spaces, and the making of one.

import { get, post, scope } from "../api.js";
import { fill, h } from "../dom.js";
import { keepFresh } from "../live.js";
import { ago, button, dialog, field, heading, section, select, spacePage } from "../parts.js";
import { listed, plural } from "../words.js";

export const repoNames = (space) => space.repos?.map(({ name, location }) => name ?? location.split("/").pop()).join(", ");

const row = (space) =>
  h(
    "a.row.stop",
    { href: spacePage(space.id) },
    h(
      ".what",
      h(".title", space.name),
      h(".sub", listed(repoNames(space), `${space.mode} mode`, space.takeOver && `taken over by ${space.takeOver.by}`)),
    ),
    h(".figures", h("span", plural(space.messages, "message")), h("span.sub", ago(space.updatedAt))),
  );

/** repoField is a form's field "repo", and repos turns its value into those of a request. */
export const repoField = async () => [
  field(
    "Repo",
    h("input", { name: "repo", list: "repos", placeholder: "A linked repo, a path or a URL. Empty: all linked repos" }),
  ),
  h(
    "datalist",
    { id: "repos" },
    (await get("repos")).map((value) => h("option", { value })),
  ),
];
export const repos = (repo) => (repo.trim() ? [repo.trim()] : []);

export const newSpace = () =>
  button(
    "New space",
    async () => {
      const modes = ["chat", "plan", "review", "orchestrate"].map((mode) => [mode, mode]);
      const fields = [
        field("Name", h("input", { name: "name", required: true })),
        await repoField(),
        field("Mode", select({ name: "mode" }, modes)),
      ];
      dialog("New space", fields, "Open the space", async ({ name, repo, mode }) => {
        location.assign(spacePage((await post("spaces", { ...scope, space: name.trim(), repos: repos(repo), mode })).id));
      });
    },
    "primary",
  );

export function spaces({ root, signal }) {
  let loaded = [];
  const rows = section("", "No space yet. A space is one conversation, with its own worktrees.", row);
  const show = () => rows.show(loaded.filter(({ name }) => name.toLowerCase().includes(search.value.toLowerCase())));
  const search = h("input", { type: "search", placeholder: "Find", "aria-label": "Find a space", oninput: show });
  fill(root, heading("Spaces", newSpace()), h(".filters", search), rows);
  return keepFresh(signal, async () => {
    loaded = await get("spaces");
    show();
  });
}

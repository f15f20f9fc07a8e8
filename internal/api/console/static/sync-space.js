// @ts-check
// The dialog that rebases a space's work on newer commits.

import { get, post } from "./api.js";
import { h } from "./dom.js";
import { button, dialog, field, select, toast } from "./components.js";

/**
 * @typedef {object} Base
 * @property {string} name the repo's name in the space
 * @property {string} [branch]
 * @property {string} commit
 */

/**
 * @param {Base} base
 * @returns {HTMLElement}
 */
const describe = ({ name, branch, commit }) =>
  h("p.sub", `${name} is based on `, h("code", branch ? `${branch} at ${commit.slice(0, 12)}` : commit.slice(0, 12)));

/**
 * @param {string} path the route of the space
 * @param {import("./types.js").Fields} fields
 */
async function sync(path, { onto, repo }) {
  const { summary, run } = await post(`${path}/sync`, { onto: onto.trim(), repo });
  toast(run ? `${summary} ${run.agentName} resolves that now.` : summary, run ? "quiet" : "good");
}

/**
 * The button that asks whether to sync a space, and with which branch.
 * @param {string} path the route of the space
 * @returns {HTMLElement}
 */
export const syncSpaceButton = (path) =>
  button("Sync", async () => {
    /** @type {Base[]} */
    const bases = await get(`${path}/bases`);
    const repos = [["", "All"], ...bases.map(({ name }) => [name, name])];
    dialog(
      "Sync this space?",
      [
        h("p", "Its work is rebased on the newest commits of its branch. If they conflict, a run is started to resolve that."),
        bases.map(describe),
        bases.length > 1 && field("Repo", select({ name: "repo" }, repos)),
        field("Another branch, tag or commit (optional)", h("input", { name: "onto", autocomplete: "off" })),
      ],
      "Sync the space",
      (request) => sync(path, request),
    );
  });

// @ts-check
// Saves a response of the API as a file. A plain link cannot, since it would not carry the session.

import { request } from "./api.js";
import { h } from "./dom.js";
import { button } from "./components.js";
import { shortId } from "./format.js";

/** @param {string} name the file's @param {string} path the route @param {object} [query] */
export async function download(name, path, query) {
  const href = URL.createObjectURL(await (await request(path, query)).blob());
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/** @param {string} runId @param {number} edit the number of the manual edit, or 0 for the run's own work */
export const patchButton = (runId, edit) =>
  button("Download the patch", () => download(`${shortId(runId)}.patch`, `runs/${runId}/diff`, { edit }));

// What a save left out: each file or ref with its reason, and a button for each file that can be downloaded.

import { request } from "./api.js";
import { h } from "./dom.js";
import { button } from "./parts.js";

/**
 * @typedef {{path?: string, ref?: string, reason: string, detail?: string}} Omission
 * @typedef {{name: string, leftOut?: {items?: Omission[], more?: number}}} Work
 */

const reasons = {
  unreadable: "it could not be read",
  special: "git cannot store a pipe, a socket or a device",
  refused: "git does not accept it",
  damaged: "it is damaged or unsafe",
  secret: "it looks like a secret, and was never staged",
  too_large: "it is over 100 MiB, and was never staged",
  no_room: "the host's disk has no room for it, and it was never staged",
  token: "it holds a token that Dispatch gave to the agent",
  filter: "a git filter could not convert it",
};

/** @param {Omission} omission */
const isFile = ({ path, reason }) => path && !path.endsWith("/") && reason !== "special" && reason !== "damaged";

/**
 * @param {string} runId
 * @param {{repo: string, path: string, edit: number}} file
 */
async function download(runId, file) {
  const response = await request(`runs/${runId}/left-out`, file);
  const href = URL.createObjectURL(await response.blob());
  h("a", { href, download: file.path.split("/").pop() }).click();
  URL.revokeObjectURL(href);
}

/**
 * leftOut is a callout that names what works lack, or nothing if they lack nothing.
 * @param {string} runId
 * @param {Work[]} works
 * @param {number} edit the edit that works belong to, or 0
 */
export function leftOut(runId, works = [], edit = 0) {
  const rows = works.flatMap(({ name: repo, leftOut: { items = [], more } = {} }) => [
    ...items.map((omission) => {
      const { path, ref, reason, detail } = omission;
      return h(
        "li",
        works.length > 1 && `${repo}: `,
        h("code", path ?? ref),
        `: ${reasons[reason] ?? reason}${detail ? ` (${detail})` : ""} `,
        isFile(omission) && button("Download", () => download(runId, { repo, path, edit })),
      );
    }),
    ...(more ? [h("li", `and ${more} more`)] : []),
  ]);
  return rows.length > 0 && h(".callout.warn", h("strong", "Left out of the saved work"), h("ul", rows));
}

// Lists the files and refs that are missing from a run's saved work, with the reason for each and a button to download it.

import { h } from "./dom.js";
import { download } from "./download.js";
import { button } from "./components.js";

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
  token: "it holds a token or a secret that the agent was given",
  filter: "a git filter could not convert it",
};

/**
 * Reports whether the omission is a regular file, which can be downloaded.
 * @param {Omission} omission
 */
const isFile = ({ path, reason }) => path && !path.endsWith("/") && reason !== "special" && reason !== "damaged";

/**
 * Makes a warning that lists what was left out. It returns false if nothing was.
 * @param {string} runId
 * @param {Work[]} works the saved work of each repo
 * @param {number} edit the number of the manual edit that the work belongs to, or 0 for the run's own work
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
        isFile(omission) &&
          button("Download", () => download(path.split("/").pop(), `runs/${runId}/left-out`, { repo, path, edit })),
      );
    }),
    ...(more ? [h("li", `and ${more} more`)] : []),
  ]);
  return rows.length > 0 && h(".callout.warn", h("strong", "Left out of the saved work"), h("ul", rows));
}

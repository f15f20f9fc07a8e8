// @ts-check
// The slash commands with which a message can start.

import { get, scope } from "./api.js";

/** The commands that a space carries out, each with its description. */
export const spaceCommands = [
  ["/plan", "Plan first, and wait for approval"],
  ["/goal", "Work until it is done: --budget, --max, --days, --check"],
  ["/loop", "Refine it, pass after pass"],
  ["/todo", "Show the list, add to it, or: done N"],
  ["/compact", "Have the conversation summarised, and go on from the summary"],
];

/** Returns the command that a message starts with after any mentions, in lower case. A path such as /etc/hosts is none. @param {string} text */
const commandOf = (text) => text.match(/^\s*(?:@\S+\s+)*(\/[\p{L}\p{N}_:?-]*)(?:\s|$)/u)?.[1].toLowerCase();

/** @param {string} text */
export const isSpaceCommand = (text) => spaceCommands.some(([word]) => word === commandOf(text));

/**
 * Refuses a message that starts with an unknown command, which an agent would get as plain text, at a cost.
 * As on the command line, a message that starts with a space is never refused.
 * @param {string} text
 */
export async function checkCommand(text) {
  const command = commandOf(text);
  // The server itself refuses an unknown /skill:NAME.
  if (!command || text.startsWith(" ") || isSpaceCommand(text) || command.startsWith("/skill:")) return;
  /** @type {import("./types.js").Viewer} */
  const { workspaces } = await get("viewer");
  const skills = workspaces.find(({ id }) => id === scope.workspace)?.skills ?? [];
  const known = [...spaceCommands.map(([word]) => word), ...skills.map(({ name }) => `/${name.toLowerCase()}`)];
  if (known.includes(command)) return;
  throw new Error(
    `There is no command ${command.slice(0, 40)}, so nothing was sent. Use ${known.slice(0, 12).join(", ")}. ` +
      "To send it as it is, as for one of the repo's own commands, put a space before it.",
  );
}

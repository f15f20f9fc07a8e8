// @ts-check
// Arranges a file's lines as the rows of a unified or a side-by-side view, and adds the lines that its patch leaves out.

import { shorten } from "../patch.js";

/**
 * @typedef {import("../patch.js").Line} Line
 * @typedef {import("../patch.js").PatchFile} PatchFile
 * @typedef {{from: number, to: number, heading?: string}} Gap Unchanged lines that are not shown. `to` is Infinity if the file's length is unknown.
 * @typedef {{gap?: Gap, cells?: (Line | undefined)[]}} Row A gap, or one line, or the two lines that stand side by side.
 */

/** How many unchanged lines git puts around a change. */
export const contextLines = 3;

/** The number, in the new file, of the line that comes after this one. @param {Line} [line] */
const nextAfter = (line) => (line ? line.after + (line.kind === "removed" ? 0 : 1) : 1);
/** @param {Line} [line] */
const nextBefore = (line) => (line ? line.before + (line.kind === "added" ? 0 : 1) : 1);

/** The version of the file by whose numbers a line goes. @param {Line} line */
export const sideOf = (line) => (line.kind === "removed" ? "before" : "after");

/**
 * @param {PatchFile} file
 * @param {boolean} sideBySide
 * @param {number} [length] the number of lines in the new file, if that is known
 * @returns {{rows: Row[], partners: Map<Line, Line>}} the rows, and for each changed line the one that it replaces or is replaced by
 */
export function arrange(file, sideBySide, length = Infinity) {
  const { lines } = file;
  const rows = [];
  const partners = new Map();
  let index = 0;
  const take = (/** @type {Line["kind"]} */ kind) => {
    const start = index;
    while (lines[index]?.kind === kind) index++;
    return lines.slice(start, index);
  };
  while (index < lines.length) {
    const line = lines[index];
    const from = nextAfter(lines[index - 1]);
    if (line.after > from) rows.push({ gap: { from, to: line.after - 1, heading: line.hunk?.replace(/^@@.*?@@ ?/, "") } });
    if (line.kind === "same") {
      rows.push({ cells: sideBySide ? [line, line] : [line] });
      index++;
      continue;
    }
    const removed = take("removed");
    const added = take("added");
    if (removed.length === added.length) removed.forEach((old, i) => partners.set(old, added[i]).set(added[i], old));
    if (sideBySide) for (let i = 0; i < Math.max(removed.length, added.length); i++) rows.push({ cells: [removed[i], added[i]] });
    else for (const changed of [...removed, ...added]) rows.push({ cells: [changed] });
  }
  // A patch that ends with less than the usual context has reached the end of the file.
  const mayGoOn = length < Infinity || lines.slice(-contextLines).every(({ kind }) => kind === "same");
  const from = nextAfter(lines.at(-1));
  if (lines.length && mayGoOn && !file.dropped && from <= length) rows.push({ gap: { from, to: length } });
  return { rows, partners };
}

/**
 * Adds unchanged lines to a file.
 * @param {PatchFile} file
 * @param {string[]} content all lines of the new file
 * @param {number[][]} ranges pairs of a first and a last line
 */
export function reveal(file, content, ranges) {
  const differs = (/** @type {Line} */ line) => line.kind !== "removed" && shorten(content[line.after - 1] ?? "") !== line.text;
  if (file.lines.some(differs))
    throw new Error("The saved file differs from the one in this diff, so its other lines cannot be shown.");
  /** @type {Line[]} */
  const merged = [];
  /** @type {(previous: Line | undefined, end: number) => void} */
  const fillUpTo = (previous, end) => {
    const shift = nextBefore(previous) - nextAfter(previous);
    for (let after = nextAfter(previous); after <= end; after++) {
      if (ranges.some(([from, to]) => from <= after && after <= to))
        merged.push({ kind: "same", text: shorten(content[after - 1]), before: after + shift, after });
    }
  };
  file.lines.forEach((line, i) => {
    fillUpTo(file.lines[i - 1], line.after - 1);
    merged.push(line);
  });
  if (!file.dropped) fillUpTo(file.lines.at(-1), content.length);
  file.lines = merged;
}

/**
 * Finds the part of a line that differs from its partner. If that is most of the line, there is none.
 * @param {string} text
 * @param {string} other
 * @returns {number[] | undefined} its start and its end
 */
export function changedPart(text, other) {
  const shortest = Math.min(text.length, other.length);
  const inWord = (/** @type {number} */ position) =>
    /^[\w\ud800-\udfff]{2}$/.test(text.slice(Math.max(0, position - 1), position + 1));
  let start = 0;
  while (start < shortest && text[start] === other[start]) start++;
  let end = text.length;
  while (text.length - end < shortest - start && text[end - 1] === other[end - 1 - text.length + other.length]) end--;
  while (inWord(start)) start--;
  while (inWord(end)) end++;
  return end > start && end - start < 0.7 * text.trim().length ? [start, end] : undefined;
}

// Shows a git patch, with one collapsible section for each file.

import { fill, h } from "./dom.js";
import { highlight } from "./highlight.js";
import { describeFile, parsePatch } from "./patch.js";
import { button } from "./components.js";
import { count } from "./format.js";

/** How many files, or lines of one file, are drawn at a time. */
const pageSize = 500;

/** Draws the first page of items, and a button that draws the next. */
function paged(items, render, noun) {
  const more = button(
    `Show more of ${count(items.length - pageSize)} ${noun}`,
    () => more.replaceWith(...paged(items.slice(pageSize), render, noun)),
    "more",
  );
  return [...items.slice(0, pageSize).flatMap(render).filter(Boolean), ...(items.length > pageSize ? [more] : [])];
}

/** Shows the counts of added and removed lines. */
export const changes = (added, removed) =>
  h("span.changes", h("span.good", `+${count(added)}`), h("span.bad", `−${count(removed)}`));

/** @param {import("./patch.js").PatchFile} file @param {boolean} open */
function fileView(file, open) {
  const language = file.path.split(/[./]/).pop();
  const row = (kind, before, after, code) =>
    h(`.line.${kind}`, h("span.number", before), h("span.number", after), h("code", code));
  const remark = (text) => row("hunk", "", "", text);
  const line = ({ kind, text, before, after, hunk, noNewline }) => [
    hunk && remark(hunk),
    row(kind, kind !== "added" && before, kind !== "removed" && after, highlight(text, language)),
    noNewline && remark("\\ No newline at end of file"),
  ];
  const body = h(".lines");
  const dropped = file.dropped > 0 && remark(`${count(file.dropped)} more lines are too many for this page.`);
  const ontoggle = () => body.firstChild || fill(body, paged(file.lines, line, "lines"), dropped);
  return h(
    "details.file",
    { open, ontoggle },
    h("summary.stop", h("code", file.path), h("span.sub", describeFile(file)), changes(file.added, file.removed)),
    body,
  );
}

/** Shows a patch. The first files start open, up to three pages of lines. The others are drawn when the user opens them. */
export function diff(patch) {
  const files = parsePatch(patch);
  let lines = 0;
  const view = (file) => {
    lines += Math.min(pageSize, file.lines.length);
    return fileView(file, lines <= 3 * pageSize);
  };
  return files.length ? h(".diff", paged(files, view, "files")) : h("p.empty", "No files changed.");
}

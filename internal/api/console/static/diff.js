// Shows a git patch, with one collapsible section for each file.

import { fill, h } from "./dom.js";
import { highlight } from "./highlight.js";
import { button } from "./components.js";
import { count } from "./format.js";

/** How many files, or lines of one file, are drawn at a time. */
const pageSize = 500;
const kinds = { "+": "added", "-": "removed", " ": "same" };

/**
 * Finds a file's new path in its "diff --git" line. A path may contain spaces or " b/", so the line is ambiguous.
 * Unless the file was renamed, the same path appears twice, and the first pattern uses that to split the line correctly.
 */
const nameIn = (line) => line.match(/^diff --git "?a\/(.*?)"? "?b\/\1"?$/)?.[1] ?? line.replace(/^.* "?b\/|"$/g, "");

/** Splits a patch into files. Each line gets its kind, and its line numbers before and after the change. */
function parse(patch) {
  const files = [];
  let file, before, after;
  for (const line of patch.split("\n")) {
    const hunk = line.match(/^@@ -(\d+)\S* \+(\d+)/);
    const kind = kinds[line[0]];
    if (line.startsWith("diff --git ")) {
      file = { name: nameIn(line), note: "", lines: [], added: 0, removed: 0, same: 0 };
      files.push(file);
    } else if (hunk) {
      before = Number(hunk[1]);
      after = Number(hunk[2]);
      file.lines.push({ kind: "hunk", text: line });
    } else if (file?.lines.length && kind) {
      file[kind]++;
      file.lines.push({ kind, text: line.slice(1), before: kind !== "added" && before++, after: kind !== "removed" && after++ });
    } else if (file?.lines.length && line) {
      file.lines.push({ kind: "hunk", text: line });
    } else if (/^(new file|deleted file|new mode|rename from|Binary files|GIT binary)/.test(line)) {
      file.note += ` ${line.replace(/(file) mode .*|(binary) (patch|files .*)/i, "$1$2")}`;
    }
  }
  return files;
}

/** Draws the first page of items, and a button that draws the next. */
function paged(items, render, noun) {
  const more = button(
    `Show more of ${count(items.length - pageSize)} ${noun}`,
    () => more.replaceWith(...paged(items.slice(pageSize), render, noun)),
    "more",
  );
  return [...items.slice(0, pageSize).map(render), ...(items.length > pageSize ? [more] : [])];
}

/** Shows the counts of added and removed lines. */
export const changes = (added, removed) =>
  h("span.changes", h("span.good", `+${count(added)}`), h("span.bad", `−${count(removed)}`));

function fileView(file, open) {
  const language = file.name.split(/[./]/).pop();
  const line = ({ kind, text, before, after }) =>
    h(
      `.line.${kind}`,
      h("span.number", before),
      h("span.number", after),
      h("code", kind === "hunk" ? text : highlight(text, language)),
    );
  const body = h(".lines");
  const ontoggle = () => body.firstChild || fill(body, paged(file.lines, line, "lines"));
  return h(
    "details.file",
    { open, ontoggle },
    h("summary.stop", h("code", file.name), h("span.sub", file.note), changes(file.added, file.removed)),
    body,
  );
}

/** Shows a patch. The first files start open, up to three pages of lines. The others are drawn when the user opens them. */
export function diff(patch) {
  const files = parse(patch);
  let lines = 0;
  const view = (file) => {
    lines += Math.min(pageSize, file.lines.length);
    return fileView(file, lines <= 3 * pageSize);
  };
  return files.length ? h(".diff", paged(files, view, "files")) : h("p.empty", "No files changed.");
}

// @ts-check
// The list of a review's files, by folder, with a box that filters it.

import { changes } from "../diff.js";
import { fill, h } from "../dom.js";
import { count, escapeInvisible, plural, sum } from "../format.js";

/** @typedef {import("./file-view.js").FileView} FileView */

const letters = {
  added: ["A", "good"],
  deleted: ["D", "bad"],
  renamed: ["R", "live"],
  modified: ["M", "warn"],
  unchanged: ["·", "quiet"],
};

/** @param {FileView} view */
const folderOf = ({ file }) => file.path.slice(0, file.path.lastIndexOf("/") + 1);

/** Puts the files of each folder together, in the order in which the list shows them. @param {FileView[]} views */
export const byFolder = (views) => [...Map.groupBy(views, folderOf)].sort(([a], [b]) => (a < b ? -1 : 1));

/**
 * Makes the list. Its filter hides a file in the diff too. Call the element's mark() when the draft has changed.
 * @param {FileView[]} views
 * @param {import("./draft.js").Draft} draft
 * @param {boolean} open whether the list starts unfolded
 * @returns {HTMLElement & {mark: () => void}}
 */
export function fileList(views, draft, open) {
  /** @type {Map<FileView, HTMLElement>} */
  const entries = new Map();
  const entry = (/** @type {FileView} */ view) => {
    const { path, status, added, removed } = view.file;
    const [letter, tone] = letters[status];
    const element = h(
      "button.entry",
      { type: "button", tabindex: -1, title: `${path} (${status})`, onclick: () => view.show() },
      h(`span.status.${tone}`, letter),
      h("span.title.what", escapeInvisible(path.slice(folderOf(view).length))),
      h("span.remarks"),
      added + removed > 0 && changes(added, removed),
    );
    entries.set(view, element);
    return element;
  };
  const folders = byFolder(views).map(([folder, inside]) => {
    const element = h(".folder", folder && h(".sub.title", { title: folder }, escapeInvisible(folder)), inside.map(entry));
    element.style.containIntrinsicHeight = `auto ${26 * (inside.length + 1)}px`;
    return element;
  });
  const shown = () => [...entries.values()].filter((element) => !element.hidden);

  function filter() {
    const wanted = search.value.trim().toLowerCase();
    for (const [view, element] of entries) {
      element.hidden = view.element.hidden = !view.file.path.toLowerCase().includes(wanted);
      element.tabIndex = -1;
    }
    for (const folder of folders) folder.hidden = !folder.querySelector(".entry:not([hidden])");
    const [first] = shown();
    first?.setAttribute("tabindex", "0");
    none.hidden = Boolean(first);
  }

  /** The list is one stop for Tab, and the arrow keys move in it. @param {KeyboardEvent} event */
  function onkeydown(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Enter" && event.target === search) shown()[0]?.click();
    else if (step) shown()[shown().findIndex((row) => row === event.target) + step]?.focus();
    else return;
    event.preventDefault();
  }

  const search = h("input", { type: "search", placeholder: "Filter files", "aria-label": "Filter files", oninput: filter });
  const none = h("p.empty", "No file matches.");
  const progress = h("span.sub");
  const changed = views.map(({ file }) => file).filter(({ status }) => status !== "unchanged");
  const element = h(
    "details.file-list.card",
    { open, onkeydown },
    h("summary", h("strong", plural(changed.length, "file")), changes(sum(changed, "added"), sum(changed, "removed")), progress),
    search,
    h(".entries", folders, none),
  );
  const mark = () => {
    const comments = Map.groupBy(draft.written, ({ path }) => path);
    for (const [view, row] of entries) {
      const remarks = String(view.findings.length + (comments.get(view.file.path)?.length ?? 0) || "");
      if (row.children[2].textContent !== remarks) fill(row.children[2], remarks);
      row.classList.toggle("viewed", draft.isViewed(view.file));
    }
    const viewed = changed.filter((file) => draft.isViewed(file)).length;
    progress.textContent = viewed ? `${count(viewed)} viewed` : "";
  };
  filter();
  mark();
  return Object.assign(element, { mark });
}

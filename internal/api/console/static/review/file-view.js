// @ts-check
// One file of a review: its lines, with the comments and findings that stand on them.

import { changes } from "../diff.js";
import { fill, h } from "../dom.js";
import { highlight } from "../highlight.js";
import { describeFile } from "../patch.js";
import { button } from "../components.js";
import { count, escapeInvisible, plural } from "../format.js";
import { commentCard, findingCard, store } from "./comments.js";
import { arrange, changedPart, contextLines, reveal, sideOf } from "./rows.js";

/**
 * @typedef {import("../patch.js").Line} Line
 * @typedef {import("./comments.js").Finding} Finding
 * @typedef {import("./draft.js").Comment} Comment
 *
 * @typedef {object} Review What the files of one review share.
 * @property {import("./draft.js").Draft} draft
 * @property {() => boolean} sideBySide
 * @property {(path: string) => Promise<string>} [readFile] reads a whole file; a live run has none
 */

/** How many rows are drawn at first, and how many more each time that the user asks. */
const firstRows = 500;
const moreRows = 2000;
/** How many hidden lines one click reveals. */
const revealStep = 40;
/** A row's height in pixels, from which that of a file is estimated until it is drawn. */
const rowHeight = 19.4;

export class FileView {
  /** @type {HTMLElement} */
  element;
  #toggle;
  #body = h(".lines", { onkeydown: (/** @type {KeyboardEvent} */ event) => this.#moveFocus(event) });
  #review;
  #limit = firstRows;
  #isDrawn = false;
  /** @type {string[] | undefined} All lines of the new file, once they have been read. */
  #content;
  /** @type {Map<HTMLElement, Line>} The line of each button that is drawn. */
  #buttons = new Map();
  /** @type {Line | undefined} Where a selection of several lines began. */
  #anchor;
  /** @type {Comment | undefined} The comment that a click with Shift extends. */
  #latest;

  /** @param {import("../patch.js").PatchFile} file @param {Finding[]} findings @param {Review} review */
  constructor(file, findings, review) {
    this.file = file;
    this.findings = findings;
    this.#review = review;
    const isViewed = review.draft.isViewed(file);
    const viewed = h("input", { type: "checkbox", checked: isViewed, onchange: () => this.#markViewed(viewed.checked) });
    this.#toggle = h(
      "button.fold.stop",
      { type: "button", onclick: () => this.#setOpen(Boolean(this.#body.hidden)) },
      h("code", escapeInvisible(file.path)),
      " ",
      h("span.sub", escapeInvisible(describeFile(file))),
    );
    // This is no details element, since a summary may not hold other controls.
    this.element = h(
      ".file",
      h(
        ".file-head",
        this.#toggle,
        file.added + file.removed > 0 && changes(file.added, file.removed),
        button("Comment", () => this.#addComment({}), "ghost"),
        h("label.sub", viewed, "Viewed"),
      ),
      this.#body,
    );
    this.#setOpen(!isViewed || findings.length > 0);
    this.#body.style.minHeight = `${Math.min(firstRows, file.lines.length) * rowHeight}px`;
    this.element.style.containIntrinsicHeight = `auto ${this.#body.hidden ? 36 : parseInt(this.#body.style.minHeight) + 36}px`;
    this.element.addEventListener("click", () => this.drawOnce(), { once: true });
  }

  /** Draws the lines, if they are not there yet. The page calls it as the file comes near the screen. */
  drawOnce() {
    if (this.#isDrawn) return;
    this.#draw();
    if (!this.#review.readFile) return;
    const ranges = this.findings
      .filter((finding) => finding.line && !this.#lineAt("after", finding.line))
      .map(({ line }) => [line - contextLines, line + contextLines]);
    // If the file cannot be read, those findings stay at its top, with their line numbers.
    if (ranges.length && !this.file.binary) this.#reveal(ranges).catch(() => {});
  }

  /** Has the lines drawn anew, the next time that drawOnce is called. */
  invalidate() {
    this.#isDrawn = false;
  }

  /** Opens the file, and scrolls to it or to its first finding. */
  show() {
    this.#setOpen(true);
    this.drawOnce();
    this.element.scrollIntoView();
    (this.#findingCards()[0] ?? this.#toggle).focus();
  }

  /** @param {boolean} isOpen */
  #setOpen(isOpen) {
    this.#body.hidden = !isOpen;
    this.#toggle.setAttribute("aria-expanded", String(isOpen));
  }

  #findingCards() {
    return /** @type {HTMLElement[]} */ ([...this.#body.querySelectorAll(".finding")]);
  }

  /** @param {boolean} isViewed */
  #markViewed(isViewed) {
    store(() => this.#review.draft.setViewed(this.file, isViewed));
    this.#setOpen(!isViewed);
    this.element.scrollIntoView({ block: "nearest" });
  }

  /** @param {"before" | "after"} side @param {number} number */
  #lineAt(side, number) {
    const otherSide = side === "after" ? "removed" : "added";
    return this.file.lines.find((line) => line[side] === number && line.kind !== otherSide);
  }

  /** Makes the cards of findings and comments, by the line that each stands on. Those with no line have the key undefined. */
  #cards() {
    const { draft } = this.#review;
    const cards = [];
    for (const finding of this.findings) {
      const line = this.#lineAt("after", finding.line);
      const place = line ? this.#placeOf(line, line) : {};
      const title = !line && finding.line ? `Line ${finding.line}: ${finding.title}` : finding.title;
      cards.push({ line, card: findingCard({ ...finding, title }, (text) => this.#addComment(place, text)) });
    }
    for (const comment of draft.saved.comments.filter(({ path }) => path === this.file.path)) {
      const found = comment.side && this.#lineAt(comment.side, comment.to);
      const line = found && found.text === comment.quote.at(-1) ? found : undefined;
      const leave = (/** @type {boolean} */ removed) => {
        if (removed) this.#draw();
        this.#focusLine(line);
      };
      cards.push({ line, card: commentCard(comment, draft, leave, !line) });
    }
    return Map.groupBy(cards, ({ line }) => line);
  }

  #draw() {
    const { file } = this;
    // A file that is all new, or all gone, has nothing to put on the other side.
    const sideBySide = this.#review.sideBySide() && ["modified", "renamed"].includes(file.status);
    const { rows, partners } = arrange(file, sideBySide, this.#content?.length);
    const cards = this.#cards();
    const cardsOn = (/** @type {Line | undefined} */ line) => cards.get(line)?.map(({ card }) => card);
    this.#buttons.clear();
    const drawRow = (/** @type {import("./rows.js").Row} */ { gap, cells }) => {
      if (gap) return this.#gap(gap);
      const row = cells.map((line, column) => this.#cell(line, partners.get(line), sideBySide ? column : undefined));
      return [sideBySide ? h(".sides", row) : row, [...new Set(cells)].filter(Boolean).map(cardsOn)];
    };
    const showMore = () => {
      const next = rows.slice(this.#limit).find(({ cells }) => cells);
      this.#limit += moreRows;
      this.#draw();
      this.#focusLine(next?.cells.find(Boolean));
    };
    const rest = rows.slice(this.#limit);
    fill(
      this.#body,
      cardsOn(undefined),
      rows.slice(0, this.#limit).map(drawRow),
      rest.length > 0 && button(`Show more of ${plural(rest.length, "line")}`, showMore, "gap"),
      rest.filter(({ cells }) => cells?.some((line) => line && cards.has(line))).map(drawRow),
      file.dropped > 0 &&
        h(
          "p.sub.aside",
          `${count(file.dropped)} more lines are too many for this page. The patch, on the run's Diff tab, has them all.`,
        ),
    );
    this.#buttons.keys().next().value?.setAttribute("tabindex", "0");
    this.#body.style.minHeight = "";
    this.#isDrawn = true;
  }

  /** @param {Line | undefined} line @param {Line | undefined} partner @param {number} [column] 0 or 1, in a side-by-side view */
  #cell(line, partner, column) {
    if (!line) return h(".line.blank");
    const before = line.kind !== "added" && String(line.before);
    const after = line.kind !== "removed" && String(line.after);
    const numbers = [before, after].filter((_, i) => column === undefined || column === i);
    const gutter = h(
      "button.gutter",
      {
        type: "button",
        tabindex: -1,
        "data-column": column,
        title: `Comment on ${after ? `line ${after}` : `removed line ${before}`}`,
        onclick: (/** @type {MouseEvent} */ event) => store(() => this.#pick(line, event)),
      },
      numbers.map((number) => [h("span.number", number), " "]),
    );
    this.#buttons.set(gutter, line);
    const text = visible(line);
    const code = h("code", highlight(text, this.file.path.split(/[./]/).pop()));
    const part = partner && changedPart(text, visible(partner));
    if (part) markPart(code, part[0], part[1]);
    if (line.noNewline) code.append(h("span.sub", " (no newline at the end)"));
    return h(`.line.${line.kind}`, gutter, code);
  }

  /** @param {import("./rows.js").Gap} gap */
  #gap({ from, to, heading }) {
    const size = to === Infinity ? "More lines" : plural(to - from + 1, "unchanged line");
    const label = [`⋯ ${size}`, heading && h("code", escapeInvisible(heading))];
    if (!this.#review.readFile) return to !== Infinity && h(".gap", label);
    const below = [from, Math.min(to, from + revealStep - 1)];
    const above = [Math.max(from, to - revealStep + 1), to];
    const ranges = from === 1 ? [above] : to >= (this.#content?.length ?? Infinity) ? [below] : [below, above];
    const expand = async () => {
      await this.#reveal(ranges);
      this.#focusLine(this.#lineAt("after", ranges[0][0]) ?? this.file.lines.at(-1));
    };
    return button(label, expand, "gap");
  }

  /** @param {number[][]} ranges */
  async #reveal(ranges) {
    this.#content ??= (await this.#review.readFile(this.file.path)).replace(/\n$/, "").split("\n");
    const before = this.file.lines.length;
    reveal(this.file, this.#content, ranges);
    this.#limit += this.file.lines.length - before;
    const focused = this.#findingCards().findIndex((card) => card === document.activeElement);
    this.#draw();
    this.#findingCards()[focused]?.focus();
  }

  /** Says where a comment on the lines from one to another stands. Their order does not matter. @param {Line} one @param {Line} other @returns {Partial<Comment>} */
  #placeOf(one, other) {
    const { lines } = this.file;
    const [start, end] = [lines.indexOf(one), lines.indexOf(other)].sort((a, b) => a - b);
    const selected = lines.slice(start, end + 1);
    const side = selected.every((line) => sideOf(line) === "before") ? "before" : "after";
    const quoted = selected.filter((line) => sideOf(line) === side);
    return { side, from: quoted[0][side], to: quoted.at(-1)[side], quote: quoted.map(({ text }) => text) };
  }

  /** Starts a comment on a line, or on the selection that ends there. @param {Line} line @param {MouseEvent} event */
  #pick(line, event) {
    const extended = event.shiftKey && this.#review.draft.saved.comments.find(({ id }) => id === this.#latest?.id);
    const start = extended?.side && this.#lineAt(extended.side, extended.from);
    if (start) this.#openComment({ ...extended, ...this.#placeOf(start, line) });
    else this.#addComment(this.#placeOf((event.detail === 0 && this.#anchor) || line, line));
    this.#anchor = undefined;
  }

  /** Opens a new comment, or the empty one that is in that place already. @param {Partial<Comment>} place */
  #addComment(place, text = "") {
    const { path } = this.file;
    const isBlank = (/** @type {Comment} */ other) =>
      other.path === path && other.side === place.side && other.to === place.to && !other.text;
    const id = this.#review.draft.saved.comments.find(isBlank)?.id ?? crypto.randomUUID();
    this.#openComment({ id, path, text, ...place });
  }

  /** @param {Comment} comment */
  #openComment(comment) {
    this.#review.draft.put(comment);
    this.#latest = comment;
    this.#setOpen(true);
    this.#draw();
    this.#body.querySelector(`[data-comment="${comment.id}"]`).querySelector("textarea").focus();
  }

  /** @param {Line} [line] without one, the file's heading gets the focus */
  #focusLine(line) {
    const [gutter] = [...this.#buttons].findLast(([, drawn]) => drawn === line) ?? [];
    if (gutter) this.#focus(gutter);
    else this.#toggle.focus();
  }

  /** Only one line of a file is a stop for Tab: the one that last had the focus. @param {HTMLElement} gutter */
  #focus(gutter) {
    this.#body.querySelector(".gutter[tabindex='0']")?.setAttribute("tabindex", "-1");
    gutter.setAttribute("tabindex", "0");
    gutter.focus();
  }

  /** The arrow keys move from line to line, and with Shift they select. @param {KeyboardEvent} event */
  #moveFocus(event) {
    const from = /** @type {HTMLElement} */ (event.target);
    if (!this.#buttons.has(from) || !event.key.startsWith("Arrow") || event.altKey || event.metaKey) return;
    event.preventDefault();
    const column = [...this.#buttons.keys()].filter((gutter) => gutter.dataset.column === from.dataset.column);
    /** @type {(number: number) => HTMLElement | undefined} */
    const across = (number) => from.closest(".sides")?.querySelector(`[data-column="${number}"]`);
    const position = column.indexOf(from);
    const to = { ArrowUp: column[position - 1], ArrowDown: column[position + 1], ArrowLeft: across(0), ArrowRight: across(1) }[
      event.key
    ];
    if (!to) return;
    this.#anchor = event.shiftKey ? (this.#anchor ?? this.#buttons.get(from)) : undefined;
    const ends = [column.findIndex((gutter) => this.#buttons.get(gutter) === this.#anchor), column.indexOf(to)];
    for (const line of this.#body.querySelectorAll(".selected")) line.classList.remove("selected");
    if (!ends.includes(-1))
      for (const gutter of column.slice(Math.min(...ends), Math.max(...ends) + 1)) gutter.parentElement.classList.add("selected");
    this.#focus(to);
  }
}

/** Returns a line's text with nothing hidden in it. A carriage return at its end is shown only if the line has changed. @param {Line} line */
const visible = ({ text, kind }) => escapeInvisible(text.replace(/\r$/, kind === "same" ? "" : "^M"));

/** Marks a range of the characters in an element. @param {HTMLElement} element @param {number} start @param {number} end */
function markPart(element, start, end) {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const nodes = [];
  while (walker.nextNode()) nodes.push(/** @type {Text} */ (walker.currentNode));
  let offset = 0;
  for (const node of nodes) {
    const [from, to] = [Math.max(0, start - offset), Math.max(0, end - offset)];
    offset += node.length;
    const marked = node.data.slice(from, to);
    if (marked) node.replaceWith(node.data.slice(0, from), h("mark", marked), node.data.slice(to));
  }
}

// A run's live transcript. All blocks are kept in memory, but only a window of them is in the DOM, so long runs stay fast.

import { blockView } from "./blocks.js";
import { h, list, stickToEnd } from "./dom.js";
import { BlockList } from "./block-list.js";
import { follow } from "./live.js";
import { button, toast } from "./components.js";
import { count, plural } from "./format.js";

const windowSize = 200;

/** Joins all the strings and numbers in a value. JSON would escape quotes and backslashes, which could then not be found. */
const textOf = (value) => (value && typeof value === "object" ? Object.values(value).map(textOf).join(" ") : String(value ?? ""));

export class Transcript {
  #blockList = new BlockList();
  #scroller;
  #search = "";
  /** The index of the block at which the window is pinned, or null while the window follows the end. */
  #pinnedStart = null;
  /** The index of the first block that is drawn. */
  #start = 0;
  #drawScheduled = false;

  #rows = h(".blocks");
  #earlier = button("", () => this.#move(Math.max(0, this.#start - windowSize / 2)), "more");
  #later = button("", () => this.#move(this.#start + windowSize / 2), "more");
  #total = h("span.sub.events");

  element = h(".transcript", this.#earlier, this.#rows, this.#later);
  tools = h(
    ".tools",
    this.#total,
    h("input", {
      type: "search",
      placeholder: "Find",
      "aria-label": "Find in the transcript",
      oninput: ({ target }) => this.#find(target.value),
    }),
    button("Start", () => this.#jump(0, 0)),
    button("End", () => this.#jump(null, 1)),
  );

  /**
   * @param {AbortSignal} signal stops following the run
   * @param {string} runId
   * @param {HTMLElement} scroller the ancestor that scrolls the transcript
   */
  constructor(signal, runId, scroller) {
    this.#scroller = scroller;
    this.#earlier.hidden = this.#later.hidden = true;
    follow(signal, runId, (events) => this.#addEvents(events)).catch((error) => toast(error.message, "bad"));
  }

  /** Adds events, and draws at most ten times a second. */
  #addEvents(events) {
    for (const event of events) this.#blockList.add(event);
    if (this.#drawScheduled) return;
    this.#drawScheduled = true;
    setTimeout(() => {
      this.#drawScheduled = false;
      const { scrollHeight, scrollTop, clientHeight } = this.#scroller;
      // If the user has scrolled up, pin the window so that new blocks do not move it. Unpin it once they are back at the end.
      if (scrollHeight - scrollTop > 2 * clientHeight) this.#pinnedStart ??= this.#start;
      else if (this.#later.hidden) this.#pinnedStart = null;
      stickToEnd(this.#scroller, () => this.#draw());
    }, 100);
  }

  #find(text) {
    this.#search = text.toLowerCase();
    this.#jump(null, 1);
  }

  /** Pins the window at a block, or unpins it for null, and scrolls to a fraction of its height. */
  #jump(first, fraction) {
    this.#pinnedStart = first;
    this.#draw();
    this.#scroller.scrollTop = fraction * this.#scroller.scrollHeight;
  }

  /** Moves the window to start at another block, without moving what the user is reading on the screen. */
  #move(first) {
    const anchor = first < this.#start ? this.#rows.firstChild : this.#rows.lastChild;
    const top = anchor.getBoundingClientRect().top;
    this.#pinnedStart = first + windowSize >= this.#matchingBlocks().length ? null : first;
    this.#draw();
    this.#scroller.scrollTop += anchor.getBoundingClientRect().top - top;
  }

  #matchingBlocks() {
    const matches = (block) => textOf([block.name, block.arguments, block.text]).toLowerCase().includes(this.#search);
    return this.#blockList.blocks.filter((block) => !block.void && (!this.#search || matches(block)));
  }

  #draw() {
    const blocks = this.#matchingBlocks();
    this.#start = this.#pinnedStart ?? Math.max(0, blocks.length - windowSize);
    const after = blocks.length - this.#start - windowSize;
    list(this.#rows, blocks.slice(this.#start, this.#start + windowSize), blockView, (block) => `${block.seq} ${block.version}`);
    Object.assign(this.#earlier, { hidden: this.#start === 0, textContent: `↑ ${count(this.#start)} earlier` });
    Object.assign(this.#later, { hidden: after <= 0, textContent: `↓ ${count(after)} later` });
    this.#total.textContent = this.#search ? `${count(blocks.length)} found` : plural(this.#blockList.events, "event");
  }
}

// A run's live transcript. All of it is in memory, and a window of it in the page.

import { blockView } from "./blocks.js";
import { h, list, stickToEnd } from "./dom.js";
import { Fold } from "./fold.js";
import { follow } from "./live.js";
import { button, toast } from "./parts.js";
import { count, plural } from "./words.js";

const windowSize = 200;

export class Transcript {
  #fold = new Fold();
  #scroller;
  #search = "";
  /** #first is where the window starts, or null while it follows the end. */
  #first = null;
  #start = 0;
  #due = false;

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

  /** The scroller is the ancestor that scrolls it. */
  constructor(signal, runId, scroller) {
    this.#scroller = scroller;
    this.#earlier.hidden = this.#later.hidden = true;
    follow(signal, runId, (events) => this.#take(events)).catch((error) => toast(error.message, "bad"));
  }

  #take(events) {
    for (const event of events) this.#fold.add(event);
    if (this.#due) return;
    this.#due = true;
    setTimeout(() => {
      this.#due = false;
      const { scrollHeight, scrollTop, clientHeight } = this.#scroller;
      // The window stays where it is for a reader who has scrolled up, until they are back at the end.
      if (scrollHeight - scrollTop > 2 * clientHeight) this.#first ??= this.#start;
      else if (this.#later.hidden) this.#first = null;
      stickToEnd(this.#scroller, () => this.#draw());
    }, 100);
  }

  #find(text) {
    this.#search = text.toLowerCase();
    this.#jump(null, 1);
  }

  #jump(first, fraction) {
    this.#first = first;
    this.#draw();
    this.#scroller.scrollTop = fraction * this.#scroller.scrollHeight;
  }

  /** #move keeps the block that the reader is at in its place on the screen. */
  #move(first) {
    const anchor = first < this.#start ? this.#rows.firstChild : this.#rows.lastChild;
    const top = anchor.getBoundingClientRect().top;
    this.#first = first + windowSize >= this.#shown().length ? null : first;
    this.#draw();
    this.#scroller.scrollTop += anchor.getBoundingClientRect().top - top;
  }

  #shown() {
    const matches = (block) =>
      `${block.name ?? ""} ${JSON.stringify(block.arguments) ?? ""} ${block.text}`.toLowerCase().includes(this.#search);
    return this.#fold.blocks.filter((block) => !block.void && (!this.#search || matches(block)));
  }

  #draw() {
    const blocks = this.#shown();
    this.#start = this.#first ?? Math.max(0, blocks.length - windowSize);
    const after = blocks.length - this.#start - windowSize;
    list(this.#rows, blocks.slice(this.#start, this.#start + windowSize), blockView, (block) => `${block.seq} ${block.version}`);
    Object.assign(this.#earlier, { hidden: this.#start === 0, textContent: `↑ ${count(this.#start)} earlier` });
    Object.assign(this.#later, { hidden: after <= 0, textContent: `↓ ${count(after)} later` });
    this.#total.textContent = this.#search ? `${count(blocks.length)} found` : plural(this.#fold.events, "event");
  }
}

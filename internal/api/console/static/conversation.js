// @ts-check
// A space's conversation: its messages, and how each run ended.

import { get } from "./api.js";
import { attached } from "./attachments.js";
import { changes } from "./diff.js";
import { h, list } from "./dom.js";
import { markdown } from "./markdown.js";
import { ago, avatar, badge, button, reviewPage, runPage } from "./components.js";
import { closed, cost, listed, outcomeLabel, sum } from "./format.js";
import { result } from "./pages/run-facts.js";

/**
 * @typedef {import("./types.js").Run} Run
 * @typedef {{seq: number, author: string, text: string, time: string, fromAgent?: boolean, chainId?: string, attachments?: {name: string}[]}} Message
 * @typedef {{message?: Message, run?: Run, hasNewWork?: boolean}} Item It has a message or a run.
 */

/** How many messages the server sends at a time. */
const pageSize = 100;

/** @param {string} author @param {unknown} meta @param {unknown} body */
export const entry = (author, meta, body) =>
  h("article.message", avatar(author), h(".what", h(".byline", h("strong", author), meta), body));

/** Agents write Markdown. What a person has written is shown as it was typed. @param {Message} message */
const messageView = ({ author, fromAgent, chainId, text, time, attachments }) =>
  entry(
    author,
    [h("span.sub", ago(time)), fromAgent && chainId && h("a.sub", { href: runPage(chainId) }, "see the run")],
    [fromAgent ? markdown(text) : h("p.plain", text), attached(attachments)],
  );

/** Identifies a run's saved work, which is all that its space has by then. @param {Run} run */
const workOf = ({ repos = [] }) =>
  repos
    .filter(({ base, head }) => base !== head)
    .map(({ head }) => head)
    .join();

/** @param {Item} item */
function outcomeView({ run, hasNewWork }) {
  const added = sum(run.repos ?? [], "insertions");
  const removed = sum(run.repos ?? [], "deletions");
  return h(
    ".outcome.verdict",
    h(
      ".byline",
      badge(outcomeLabel(run)),
      h("a.sub", { href: runPage(run.id) }, listed(`${run.agentName}'s run`, run.verification, cost(run))),
      hasNewWork && changes(added, removed),
      hasNewWork && h("a", { href: reviewPage(run.id) }, "Review the work"),
    ),
    result(run),
  );
}

/**
 * Puts each run that has ended among the messages: after all that were written by then, and after its own.
 * @param {Message[]} messages the oldest first
 * @param {Run[]} runs
 * @param {boolean} isWhole false if earlier messages are not shown, so that the runs among them are left out too
 * @returns {Item[]}
 */
function interleave(messages, runs, isWhole) {
  const lastOfChain = new Map(messages.map(({ chainId }, i) => [chainId, i]));
  const times = messages.map(({ time }) => Date.parse(time));
  const ended = runs
    .filter((run) => closed(run) && !run.spawnedBy && !run.nextRunId)
    .sort((a, b) => Date.parse(a.endedAt) - Date.parse(b.endedAt));
  const outcomes = ended.map((run, i) => ({
    run,
    hasNewWork: workOf(run) !== "" && (i === 0 || workOf(run) !== workOf(ended[i - 1])),
  }));
  const after = Map.groupBy(outcomes, ({ run }) => {
    const end = Date.parse(run.endedAt);
    return Math.max(
      times.findLastIndex((time) => time <= end),
      lastOfChain.get(run.chainId) ?? -1,
    );
  });
  const runsAfter = (/** @type {number} */ i) => after.get(i) ?? [];
  return [...(isWhole ? runsAfter(-1) : []), ...messages.flatMap((message, i) => [{ message }, ...runsAfter(i)])];
}

export class Conversation {
  #path;
  /** The oldest first, with no gap. @type {Message[]} */
  #messages = [];
  /** @type {Run[]} */
  #runs = [];
  #rows = h("div");
  #earlier = button("↑ Earlier messages", () => this.#readEarlier(), "more");
  #onEarlier;

  element = h("div", this.#earlier, this.#rows);

  /** @param {string} spaceId @param {() => void} onEarlier called when earlier messages are shown, whose runs are then wanted too */
  constructor(spaceId, onEarlier) {
    this.#path = `spaces/${spaceId}/messages`;
    this.#onEarlier = onEarlier;
    this.#earlier.hidden = true;
  }

  /** How many of the latest runs are enough for the messages that have been read. */
  get runsWanted() {
    return Math.min(10000, this.#messages.length + pageSize);
  }

  /** Reads all the messages that have come since the last time, however many pages they fill. */
  async read() {
    const newestKnown = this.#messages.at(-1)?.seq;
    let page = await this.#readPage();
    let arrived = page;
    while (page.length === pageSize && newestKnown !== undefined && page[0].seq > newestKnown) {
      page = await this.#readPage(page[0].seq);
      arrived = [...page, ...arrived];
    }
    if (newestKnown === undefined) this.#earlier.hidden = page.length < pageSize;
    this.#messages = [...this.#messages.filter(({ seq }) => seq < arrived[0]?.seq), ...arrived];
  }

  /** @param {Run[]} runs those of the space */
  show(runs) {
    this.#runs = runs;
    const items = interleave(this.#messages, runs, Boolean(this.#earlier.hidden));
    list(this.#rows, items, (item) => (item.message ? messageView(item.message) : outcomeView(item)));
  }

  /** @param {number} [before] @returns {Promise<Message[]>} */
  async #readPage(before) {
    /** @type {Message[]} */
    const page = await get(this.#path, { before });
    return page.sort((a, b) => a.seq - b.seq);
  }

  async #readEarlier() {
    const page = await this.#readPage(this.#messages[0].seq);
    this.#earlier.hidden = page.length < pageSize;
    this.#messages = [...page, ...this.#messages];
    this.show(this.#runs);
    this.#onEarlier();
  }
}

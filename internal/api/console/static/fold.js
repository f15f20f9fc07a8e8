// Folds a run's events into the blocks that a person reads, in constant time for each.

export class Fold {
  /** A block's version rises with every change to it. */
  blocks = [];
  events = 0;
  #calls = new Map();
  #replies = new Map();

  add(event) {
    this.events++;
    if (event.void) return;
    switch (event.type) {
      case "text":
      case "thinking":
        return this.#speak(event);
      case "toolCall":
        return this.#calls.set(event.id, this.#open(event));
      case "toolResult":
        return this.#answer(event);
      case "usage":
        return;
    }
    for (const block of this.#replies.get(event.voids) ?? []) this.#change(block, { void: true });
    this.#open(event);
  }

  #open(event) {
    const block = { text: "", ...event, version: 0 };
    this.blocks.push(block);
    return block;
  }

  #change(block, fields) {
    Object.assign(block, fields, { version: block.version + 1 });
  }

  #speak(event) {
    const last = this.blocks.at(-1);
    if (last?.type === event.type && last.reply === event.reply)
      return this.#change(last, { text: last.text + (event.text ?? "") });
    const block = this.#open(event);
    if (!event.reply) return;
    if (!this.#replies.has(event.reply)) this.#replies.set(event.reply, []);
    this.#replies.get(event.reply).push(block);
  }

  #answer({ id, text = "", partial, isError, time }) {
    const call = this.#calls.get(id);
    if (!call) return;
    this.#change(call, partial ? { text: call.text + text } : { text: text || call.text, isError, endedAt: time });
  }
}

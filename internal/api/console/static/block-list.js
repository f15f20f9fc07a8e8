// Merges a run's events into the blocks of its transcript. Streamed pieces of text join into one block, and a tool's result
// joins its call. Adding an event takes constant time, however long the transcript is.

export class BlockList {
  /** Each block has a version, which goes up whenever the block changes, so that only changed blocks are drawn again. */
  blocks = [];
  /** The number of events so far. */
  events = 0;
  /** The blocks of tool calls, by call id. */
  #calls = new Map();
  /** The text blocks of each model reply, by reply id. */
  #replies = new Map();

  add(event) {
    this.events++;
    if (event.void) return;
    switch (event.type) {
      case "text":
      case "thinking":
        return this.#addText(event);
      case "toolCall":
        return this.#calls.set(event.id, this.#addBlock(event));
      case "toolResult":
        return this.#addToolResult(event);
      case "usage":
        return;
    }
    // An event can void an earlier reply of the model, whose blocks are then hidden.
    for (const block of this.#replies.get(event.voids) ?? []) this.#update(block, { void: true });
    this.#addBlock(event);
  }

  #addBlock(event) {
    const block = { text: "", ...event, version: 0 };
    this.blocks.push(block);
    return block;
  }

  #update(block, fields) {
    Object.assign(block, fields, { version: block.version + 1 });
  }

  #addText(event) {
    const last = this.blocks.at(-1);
    if (last?.type === event.type && last.reply === event.reply)
      return this.#update(last, { text: last.text + (event.text ?? "") });
    const block = this.#addBlock(event);
    if (!event.reply) return;
    if (!this.#replies.has(event.reply)) this.#replies.set(event.reply, []);
    this.#replies.get(event.reply).push(block);
  }

  #addToolResult({ id, text = "", partial, isError, time }) {
    const call = this.#calls.get(id);
    if (!call) return;
    this.#update(call, partial ? { text: call.text + text } : { text: text || call.text, isError, endedAt: time });
  }
}

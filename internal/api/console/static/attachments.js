// The files that go with a message. They can be chosen, pasted or dropped.

import { request } from "./api.js";
import { fill, h } from "./dom.js";
import { button, toast } from "./components.js";

const maxFiles = 10;
const maxMebibytes = 32;

/**
 * @typedef {object} AttachmentTray
 * @property {HTMLElement} chips lists the files
 * @property {HTMLElement} picker the button that chooses files
 * @property {(target: HTMLElement) => void} takeFrom accepts the files that are pasted into an element, or dropped on it
 * @property {<T>(send: (ids: string[]) => Promise<T>) => Promise<T>} sendWith uploads the files, and forgets them once send has succeeded
 */

/** The files of messages that have not been sent, by the key of their draft. They last until the page is reloaded. @type {Map<string, File[]>} */
const unsent = new Map();

/** @param {string} draftKey @returns {AttachmentTray} */
export function attachmentTray(draftKey) {
  /** @type {File[]} */
  let files = [];
  /** The ids of the files that are uploaded. A second try sends the same ones, so that the server can tell it is a repeat. @type {WeakMap<File, string>} */
  const ids = new WeakMap();
  const chips = h(".chips");
  const input = h("input", { type: "file", multiple: true, hidden: true, onchange: () => add(input.files) });

  /** @param {File[]} now */
  function show(now) {
    files = now;
    unsent.set(draftKey, now);
    const remove = (file) =>
      h("button", { type: "button", "aria-label": `Remove ${file.name}`, onclick: () => forget([file]) }, "×");
    fill(
      chips,
      files.map((file) => h("span.chip", file.name, remove(file))),
    );
  }

  /** @param {File[]} gone */
  const forget = (gone) => show(files.filter((file) => !gone.includes(file)));

  /** @param {FileList} offered */
  function add(offered) {
    for (const file of offered) {
      if (file.size > maxMebibytes * 2 ** 20)
        toast(`${file.name} is over the limit of ${maxMebibytes} MiB, and is not attached.`, "bad");
      else if (files.length === maxFiles) toast(`A message takes ${maxFiles} files, so ${file.name} is not attached.`, "bad");
      else show([...files, file]);
    }
    input.value = "";
  }

  /** @param {File} file @returns {Promise<string>} */
  async function upload(file) {
    if (!ids.has(file)) {
      const headers = { "Content-Type": "application/octet-stream" };
      const response = await request(
        "attachments",
        { name: file.name },
        { method: "PUT", body: await file.arrayBuffer(), headers },
      );
      ids.set(file, (await response.json()).id);
    }
    return ids.get(file);
  }

  /** @param {Event} event @param {DataTransfer} data */
  function take(event, data) {
    if (!data.files.length) return;
    event.preventDefault();
    add(data.files);
  }

  show(unsent.get(draftKey) ?? []);
  return {
    chips,
    picker: h(
      "span",
      input,
      button("Attach", () => input.click()),
    ),
    takeFrom(target) {
      // A copy from a spreadsheet or a document holds a picture of the text too. The text is what is meant.
      target.addEventListener(
        "paste",
        (event) => event.clipboardData.types.includes("text/rtf") || take(event, event.clipboardData),
      );
      target.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
      target.addEventListener("drop", (event) => take(event, event.dataTransfer));
    },
    async sendWith(send) {
      const sent = files;
      const result = await send(await Promise.all(sent.map(upload)));
      forget(sent);
      return result;
    },
  };
}

/**
 * Names the files of a message that has been sent.
 * @param {{name: string}[]} [attachments]
 */
export const attached = (attachments) =>
  attachments &&
  h(
    ".chips",
    attachments.map(({ name }) => h("span.chip", name)),
  );

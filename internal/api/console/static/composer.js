// The box in which a message is written, with completion of mentions and commands.

import { attachmentTray } from "./attachments.js";
import { checkCommand } from "./commands.js";
import { fill, h } from "./dom.js";
import { storeDraft } from "./drafts.js";
import { action } from "./components.js";

/**
 * Makes the form for writing a message.
 * @param {object} options
 * @param {string} options.label the placeholder
 * @param {string} options.verb the label of the button
 * @param {string} options.draftKey the key under which unsent text survives a reload
 * @param {(text: string, attachments: string[]) => Promise<void>} options.send
 * @param {(before: string) => string[][]} [options.suggest] gets the text before the caret, and returns [word, description] pairs
 */
export function composer({ label, verb, draftKey, send, suggest = () => [] }) {
  let options = [];
  let chosen = 0;
  const tray = attachmentTray(draftKey);
  const menu = h(".menu", { id: "completions", role: "listbox", "aria-label": "Completions" });
  const box = h("textarea", {
    rows: 1,
    placeholder: label,
    "aria-label": label,
    "aria-autocomplete": "list",
    "aria-controls": menu.id,
    oninput,
    onkeydown,
    onblur: () => offer([]),
  });
  box.value = sessionStorage.getItem(draftKey) ?? "";
  const before = () => box.value.slice(0, box.selectionStart);
  const typed = () => before().split(/\s/).pop();

  function offer(offered, index = 0) {
    options = offered;
    chosen = index;
    fill(
      menu,
      options.map(([word, description], i) =>
        h(
          ".option",
          { id: `option-${i}`, role: "option", "aria-selected": String(i === chosen), onmousedown: action(() => complete(word)) },
          h("strong", word),
          h("span.sub", description),
        ),
      ),
    );
    box.setAttribute("aria-activedescendant", menu.children[chosen]?.id ?? "");
    menu.children[chosen]?.scrollIntoView({ block: "nearest" });
  }

  function complete(word) {
    box.setRangeText(`${word} `, box.selectionStart - typed().length, box.selectionStart, "end");
    oninput();
  }

  function oninput() {
    storeDraft(draftKey, box.value);
    const start = typed().toLowerCase();
    offer(start ? suggest(before()).filter(([word]) => word.toLowerCase().startsWith(start)) : []);
  }

  function onkeydown(event) {
    if (event.isComposing || event.shiftKey) return;
    const step = { ArrowDown: 1, ArrowUp: options.length - 1 }[event.key];
    if (options.length && step !== undefined) offer(options, (chosen + step) % options.length);
    else if (options.length && ["Enter", "Tab"].includes(event.key)) complete(options[chosen][0]);
    else if (options.length && event.key === "Escape") offer([]);
    else if (event.key === "Enter") form.requestSubmit();
    else return;
    event.preventDefault();
  }

  // The text is cleared only after the server has accepted it. Anything that was typed in the meantime stays.
  const onsubmit = action(async () => {
    const text = box.value;
    if (!text.trim()) return;
    await checkCommand(text);
    await tray.sendWith((attachments) => send(text, attachments));
    if (box.value.startsWith(text)) box.value = box.value.slice(text.length);
    oninput();
  });
  const form = h("form.composer", { onsubmit }, menu, tray.chips, box, tray.picker, h("button.primary", verb));
  tray.takeFrom(form);
  return form;
}

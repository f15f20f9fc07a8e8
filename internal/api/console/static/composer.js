// The box in which a message is written, with completion of mentions and commands.

import { fill, h } from "./dom.js";
import { action } from "./parts.js";

/** suggest is given the text before the caret, and returns [word, description] for each word that could stand there. */
export function composer({ label, verb, draftKey, send, suggest = () => [] }) {
  let [options, chosen] = [[], 0];
  const menu = h(".menu", { id: "completions", role: "listbox" });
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
    [options, chosen] = [offered, index];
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
    sessionStorage.setItem(draftKey, box.value);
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

  // The text leaves the box only once the server has it.
  const onsubmit = action(async () => {
    const text = box.value;
    if (!text.trim()) return;
    await send(text);
    if (box.value.startsWith(text)) box.value = box.value.slice(text.length);
    oninput();
  });
  const form = h("form.composer", { onsubmit }, menu, box, h("button.primary", verb));
  return form;
}
